//! Writes rules as text that parses back to the same rules.

use std::fmt::{self, Write};

use crate::rules::{HEADER, Rule, Rules};

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", HEADER.join(" "))?;
        self.iter().try_for_each(|rule| writeln!(f, "{rule}"))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (keyword, mut arguments) = self.words();
        f.write_str(keyword)?;
        arguments.try_for_each(|word| {
            f.write_char(' ')?;
            write_word(f, word)
        })
    }
}

fn write_word(f: &mut fmt::Formatter, word: &str) -> fmt::Result {
    if word.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"#".contains(&byte)) {
        return f.write_str(word);
    }
    f.write_char('"')?;
    word.chars().try_for_each(|character| match character {
        '"' | '\\' | '\n' | '\r' => write!(f, "{}", character.escape_default()),
        _ => f.write_char(character),
    })?;
    f.write_char('"')
}

//! Has a shell script find the bundle from its own path, since a shell has no shim.

use std::ops::Range;

use elfpatch_archive::path;
use memchr::memmem;

/// The second line of a script in `bin/`. It comes before the script can change its directory.
/// Where dash sources the script, `$0` is another file, and the record is not there.
const FIND_BUNDLE: &str = concat!(
    r#"elfpatch_prefix=$(PATH="/usr/bin:/bin:$PATH" readlink -f -- "${BASH_SOURCE:-$0}") && "#,
    r#"elfpatch_prefix=${elfpatch_prefix%/*/*} && [ -e "$elfpatch_prefix/elfpatch-bundle.json" ] || "#,
    r#"{ echo "this script cannot find its bundle; run it there, or source it from bash" >&2; "#,
    "return 1 2>/dev/null || exit 1; }\n",
);

/// What is open at a place in a script.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    SingleQuote,
    DoubleQuote,
    Backquote,
    Parenthesis,
    /// `${`.
    Brace,
    Comment,
    HereDocument,
}

/// What a script has left open so far.
#[derive(Default)]
struct Scanner {
    open: Vec<Open>,
    /// The here-document that is open, or that starts on the next line.
    document: Option<Document>,
}

struct Document {
    /// The line that ends it.
    end: Vec<u8>,
    /// Whether tabs may come before that line, as after `<<-`.
    strips_tabs: bool,
    /// Whether a variable is sure to be expanded as one word. In a command within it, quotes count again.
    expands: bool,
}

/// The script in `bin/`, with the bundle's directory at each of the ascending `places`. There is
/// none unless it is for sh or bash, and the quoting of each place is sure.
pub fn relocate(script: &[u8], places: &[Range<usize>]) -> Option<Vec<u8>> {
    let body = memchr::memchr(b'\n', script)? + 1;
    if !names_shell(&script[..body - 1]) || is_read_otherwise(script) {
        return None;
    }
    let mut relocated = script[..body].to_vec();
    if !script[body..].starts_with(FIND_BUNDLE.as_bytes()) {
        relocated.extend(FIND_BUNDLE.as_bytes());
    }
    let mut scanner = Scanner::default();
    let mut done = body;
    for place in places {
        let before = script.get(done..place.start)?;
        follow(&mut scanner, before, done == body)?;
        let variable = match scanner.open.last() {
            Some(Open::Backquote) => return None,
            Some(Open::HereDocument) if !scanner.document.as_ref()?.expands => return None,
            Some(Open::SingleQuote) => r#"'"${elfpatch_prefix}"'"#,
            Some(Open::DoubleQuote | Open::HereDocument) => "${elfpatch_prefix}",
            _ => r#""${elfpatch_prefix}""#,
        };
        relocated.extend(before);
        relocated.extend(variable.as_bytes());
        done = place.end;
    }
    relocated.extend(&script[done..]);
    Some(relocated)
}

fn names_shell(first_line: &[u8]) -> bool {
    let Some(command) = first_line.strip_prefix(b"#!") else { return false };
    let command = String::from_utf8_lossy(command);
    let mut words = command.split([' ', '\t']).map(path::file_name);
    let program = words.find(|word| !matches!(*word, "" | "env" | "-S"));
    matches!(program, Some("sh" | "bash" | "dash"))
}

/// Whether the script may hand itself to another interpreter, as Python's and Tcl's launchers do,
/// or have its text parsed twice.
fn is_read_otherwise(script: &[u8]) -> bool {
    script.split(|&byte| byte == b'\n').any(|line| {
        let has = |text: &str| memmem::find(line, text.as_bytes()).is_some();
        let stays_in_shell = has("exec -a ") || has("exec /bin/sh ") || has("exec sh ");
        has("eval ") || has("exec") && has("$0") && !stays_in_shell
    })
}

/// Reads on through `text`, and keeps `scanner` up to date. It fails at syntax that it cannot follow.
fn follow(scanner: &mut Scanner, mut text: &[u8], mut starts_word: bool) -> Option<()> {
    let Scanner { open, document } = scanner;
    while let [byte, ..] = *text {
        let mut length = 1;
        match (open.last(), text) {
            (None | Some(Open::Comment | Open::HereDocument), [b'\n', lines @ ..])
                if document.is_some() =>
            {
                *open = vec![Open::HereDocument];
                let line = lines.split(|&byte| byte == b'\n').next()?;
                if line.len() < lines.len() && document.as_ref()?.ends_at(line) {
                    open.clear();
                    *document = None;
                    length += line.len();
                }
            }
            (Some(Open::HereDocument), [b'`', ..] | [b'$', b'(', ..]) => {
                document.as_mut()?.expands = false
            }
            (Some(Open::HereDocument), _) => {}
            (Some(Open::SingleQuote), [b'\'', ..]) | (Some(Open::Comment), [b'\n', ..]) => {
                open.pop();
            }
            (Some(Open::SingleQuote | Open::Comment), _) => {}
            (_, [b'\\', ..]) => length = 2,
            (Some(Open::Backquote), [b'`', ..])
            | (Some(Open::DoubleQuote), [b'"', ..])
            | (Some(Open::Parenthesis), [b')', ..])
            | (Some(Open::Brace), [b'}', ..]) => {
                open.pop();
            }
            (Some(Open::Backquote), _) => {}
            (_, [b'`', ..]) => open.push(Open::Backquote),
            (_, [b'$', second @ (b'(' | b'{'), ..]) => {
                open.push(if *second == b'(' { Open::Parenthesis } else { Open::Brace });
                length = 2;
            }
            (Some(Open::DoubleQuote), _) => {}
            (_, [b'"', ..]) => open.push(Open::DoubleQuote),
            // Shells differ on whether this is a quote.
            (Some(Open::Brace), [b'\'', ..]) => return None,
            (Some(Open::Brace), _) => {}
            (_, [b'<', b'<', b'<', ..]) => length = 3,
            (None, [b'<', b'<', rest @ ..]) if document.is_none() => {
                *document = Some(Document::named_in(rest)?);
                length = 2;
            }
            // Nested here-documents and `$'...'` have quoting of their own.
            (_, [b'<', b'<', ..] | [b'$', b'\'', ..]) => return None,
            // Its patterns end in parentheses that close nothing.
            (Some(Open::Parenthesis), _) if starts_word && text.starts_with(b"case ") => {
                return None;
            }
            (_, [b'\'', ..]) => open.push(Open::SingleQuote),
            (_, [b'(', ..]) => open.push(Open::Parenthesis),
            (_, [b'#', ..]) if starts_word => open.push(Open::Comment),
            _ => {}
        }
        starts_word = b" \t\n;&|(".contains(&byte) || text.starts_with(b"$(");
        text = text.get(length..)?;
    }
    Some(())
}

impl Document {
    /// Reads the word that follows a `<<`, if it is a plain name, quoted or not.
    fn named_in(text: &[u8]) -> Option<Self> {
        let strips_tabs = text.starts_with(b"-");
        let text = text.strip_prefix(b"-").unwrap_or(text).trim_ascii_start();
        let word = &text[..text.iter().position(|byte| b" \t\n;&|<>".contains(byte))?];
        let end = Vec::from_iter(word.iter().copied().filter(|byte| !b"'\"\\".contains(byte)));
        let is_name = end.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        (is_name && !end.is_empty()).then_some(Self { expands: end == word, strips_tabs, end })
    }

    fn ends_at(&self, line: &[u8]) -> bool {
        let tabs = line.iter().take_while(|&&byte| self.strips_tabs && byte == b'\t').count();
        line[tabs..] == self.end
    }
}

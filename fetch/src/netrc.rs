//! Credentials from `.netrc`, which curl, pip and Bazel read too.

use std::path::PathBuf;

use elfpatch_archive::text;

use crate::listing::with_unix_lines;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

/// The login for a host in `$NETRC`, or else in `~/.netrc`.
pub(crate) fn login(host: &str) -> Result<Option<Login>, elfpatch_archive::Error> {
    let named = std::env::var_os("NETRC").filter(|path| !path.is_empty()).map(PathBuf::from);
    match named.or_else(|| Some(std::env::home_dir()?.join(".netrc"))) {
        Some(path) if path.exists() => Ok(find(&with_unix_lines(&text::read(&path)?), host)),
        _ => Ok(None),
    }
}

/// The first entry for the host, or else the default one.
pub(crate) fn find(text: &str, host: &str) -> Option<Login> {
    let mut entries = entries(text);
    let is_host = |name: &String| name.eq_ignore_ascii_case(host);
    let own = entries.iter().position(|(name, _)| name.as_ref().is_some_and(is_host));
    let chosen = own.or_else(|| entries.iter().position(|(name, _)| name.is_none()))?;
    Some(entries.swap_remove(chosen).1)
}

/// Each machine's name and login, in order. The default entry has no name.
pub(crate) fn entries(text: &str) -> Vec<(Option<String>, Login)> {
    let mut entries: Vec<(Option<String>, Login)> = Vec::new();
    let mut rest = text;
    while let Some(keyword) = next_word(&mut rest) {
        let mut value = || next_word(&mut rest).unwrap_or_default();
        match (keyword.to_ascii_lowercase().as_str(), entries.last_mut()) {
            ("machine", _) => entries.push((Some(value()), Login::default())),
            ("default", _) => entries.push((None, Login::default())),
            ("login" | "user", Some((_, login))) => login.user = value(),
            ("password", Some((_, login))) => login.password = value(),
            ("account", _) => _ = value(),
            ("macdef", _) => {
                // A macro ends at a blank line.
                let lines = rest.split_inclusive('\n').take_while(|line| !line.trim().is_empty());
                rest = &rest[lines.map(str::len).sum::<usize>()..];
            }
            (word, _) if word.starts_with('#') => {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..]
            }
            _ => {}
        }
    }
    entries
}

/// Takes a word off the front. Within double quotes, a backslash protects the next character.
fn next_word(rest: &mut &str) -> Option<String> {
    let text = rest.trim_start();
    let Some(quoted) = text.strip_prefix('"') else {
        let (word, after) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        *rest = after;
        return (!word.is_empty()).then(|| word.to_owned());
    };
    let mut characters = quoted.chars();
    let mut word = String::new();
    while let Some(character) = characters.next().filter(|&character| character != '"') {
        word.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    *rest = characters.as_str();
    Some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_found_among_comments_and_macros() {
        let text = "#machine a login no\r\ndefault login guest\r\nmacdef init\r\nmachine a login no\r\n\r\n\
            machine A\r\n  login me # password no\r\n  password \"p \\\"w\"\r\nmachine b password #1\r\n";
        let login = |host| find(text, host).map(|login| [login.user, login.password]).unwrap();
        assert_eq!(login("a"), ["me", "p \"w"]);
        assert_eq!(login("b"), ["", "#1"]);
        assert_eq!(login("c"), ["guest", ""]);
        assert_eq!(find("machine a login me", "b"), None);
    }
}

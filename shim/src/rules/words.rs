//! Cuts a rules file into lines and words.

use alloc::string::String;
use alloc::vec::Vec;

use super::Problem;

/// The lines of `text`, less a byte order mark. They end in LF, CRLF or CR.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    text.split(|&byte| byte == b'\n')
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
}

/// The words of a line, up to a word that starts with `#`.
pub(super) fn split(mut line: &[u8]) -> Result<Vec<String>, Problem> {
    let mut words = Vec::new();
    loop {
        line = line.trim_ascii_start();
        let (word, rest) = match line {
            [] | [b'#', ..] => return Ok(words),
            [b'"', rest @ ..] => quoted(rest)?,
            _ => bare(line),
        };
        if rest.first().is_some_and(|next| !next.is_ascii_whitespace()) {
            return Err(Problem::Quote);
        }
        words.push(String::from_utf8(word).map_err(|_| Problem::NotUtf8)?);
        line = rest;
    }
}

fn bare(line: &[u8]) -> (Vec<u8>, &[u8]) {
    let end = line.iter().position(|&byte| byte.is_ascii_whitespace() || byte == b'"');
    let (word, rest) = line.split_at(end.unwrap_or(line.len()));
    (word.into(), rest)
}

/// Reads from behind an opening quote to behind the closing one.
fn quoted(line: &[u8]) -> Result<(Vec<u8>, &[u8]), Problem> {
    let mut word = Vec::new();
    let mut bytes = line.iter();
    loop {
        word.push(match bytes.next().ok_or(Problem::Quote)? {
            b'"' => return Ok((word, bytes.as_slice())),
            b'\\' => match bytes.next() {
                Some(b'n') => b'\n',
                Some(b'r') => b'\r',
                Some(&byte @ (b'\\' | b'"')) => byte,
                _ => return Err(Problem::Escape),
            },
            &byte => byte,
        });
    }
}

//! Sources lists, in apt's one-line format (`.list`) and in its control format (`.sources`).

use std::path::Path;

use elfpatch_archive::text;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::control::{self, Paragraph};
use super::repository::{Keys, Repository, is_fingerprint};
use crate::error::Error;
use crate::listing::with_unix_lines;
use crate::secrets::{UNENCODED, has_unencoded_password};

/// What stands for the sources lists of this machine.
pub(super) const SYSTEM: &str = "system";

pub(super) const MAX_REPOSITORIES: usize = 100;

pub(super) const LINE_FORM: &str = "write it as `deb [signed-by=KEY] URL SUITE COMPONENT...`";
const SCHEMES: [&str; 4] = ["http:", "https:", "file:", "mirror+file:"];
/// What would end an option in a line.
const SPECIAL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b']');

/// Whether what a user gave is a line, and not the name of a file.
pub(super) fn is_line(given: &str) -> bool {
    let first = given.split([' ', '\t', '[']).find(|word| !word.is_empty()).unwrap_or_default();
    let has_type = matches!(first.to_ascii_lowercase().as_str(), "deb" | "deb-src");
    has_type || given.contains("://") || given.starts_with("file:")
}

/// A line or the name of a file, with its relative paths made to start at `dir`.
pub fn rebased(given: &str, dir: &Path) -> String {
    if given == SYSTEM {
        return given.to_owned();
    }
    if !is_line(given) {
        return dir.join(given).to_string_lossy().into_owned();
    }
    let Some((before, rest)) = given.split_once("signed-by=") else { return given.to_owned() };
    let quote = if rest.starts_with('"') { "\"" } else { "" };
    let rest = &rest[quote.len()..];
    let ends: &[char] = if quote.is_empty() { &[' ', '\t', ']'] } else { &['"'] };
    let (keys, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    let dir = utf8_percent_encode(&dir.to_string_lossy(), SPECIAL).to_string();
    let rebase = |key: &str| match is_fingerprint(key) {
        true => key.to_owned(),
        false => Path::new(&dir).join(key).to_string_lossy().into_owned(),
    };
    let keys = Vec::from_iter(keys.split(',').map(rebase)).join(",");
    format!("{before}signed-by={quote}{keys}{after}")
}

/// The repositories of a sources list in either format.
pub(super) fn read_file(path: &Path) -> Result<Vec<Repository>, Error> {
    let text = with_unix_lines(&text::read(path)?);
    let parsed = parse(&text, &path.with_file_name(""));
    parsed.map_err(|problem| Error::Index { path: path.into(), problem })
}

/// Relative paths of keys start at `dir`.
pub(super) fn parse(text: &str, dir: &Path) -> Result<Vec<Repository>, String> {
    let mut words = text.lines().filter_map(|line| line.split_whitespace().next());
    let first_word = words.find(|word| !word.starts_with('#')).unwrap_or_default();
    if !first_word.contains(':') || first_word.contains("://") {
        return parse_lines(text, dir);
    }
    let mut repositories = Vec::new();
    control::read(text.as_bytes(), |paragraph| {
        repositories.extend(parse_paragraph(&paragraph, dir)?);
        Ok(())
    })?;
    Ok(repositories)
}

pub(super) fn parse_lines(text: &str, dir: &Path) -> Result<Vec<Repository>, String> {
    let mut repositories = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let parsed = parse_line(line, dir).map_err(|problem| match text.contains('\n') {
            true => format!("line {number}: {problem}"),
            false => problem,
        });
        repositories.extend(parsed?);
    }
    Ok(repositories)
}

/// A comment, a blank line and a line for source packages give none.
fn parse_line(line: &str, dir: &Path) -> Result<Option<Repository>, String> {
    let with_comment = line;
    let line = line.split('#').next().unwrap_or_default().trim();
    let (kind, rest) = line.split_at(line.find([' ', '\t', '[']).unwrap_or(line.len()));
    match kind.to_ascii_lowercase().as_str() {
        "deb" => {}
        "deb-src" => return Ok(None),
        _ if line.is_empty() => return Ok(None),
        _ => return Err(format!("it does not start with `deb`; {LINE_FORM}")),
    }
    if line.contains("://") && has_unencoded_password(with_comment) {
        return Err(UNENCODED.into());
    }
    let (options, rest) = match rest.trim_start().strip_prefix('[') {
        Some(inner) => inner.split_once(']').ok_or("its options have no closing `]`")?,
        None => ("", rest),
    };
    let mut repository = Repository::default();
    for option in words(options) {
        let (name, value) = option
            .split_once('=')
            .ok_or("an option is not NAME=VALUE; put a path with spaces in double quotes")?;
        let value = percent_decode_str(value).decode_utf8_lossy();
        let list = || value.split(',').map(str::to_owned);
        let flag = || control::flag(&value).ok_or(format!("{name} must be yes or no"));
        match name.to_ascii_lowercase().as_str() {
            "arch" => repository.arches.extend(list()),
            "arch+" if !repository.arches.is_empty() => repository.arches.extend(list()),
            "arch-" => repository.excluded_arches.extend(list()),
            "signed-by" => repository.keys = Keys::parse(&value, dir),
            "trusted" => repository.is_trusted = flag()?,
            "check-valid-until" => repository.ignores_valid_until = !flag()?,
            // apt ignores the options that it does not know, too.
            _ => {}
        }
    }
    let [url, suite, components @ ..] = &words(rest)[..] else {
        return Err(format!("it needs a URL and a suite; {LINE_FORM}"));
    };
    repository.url = url.clone();
    repository.suite = suite.clone();
    repository.components = components.to_vec();
    checked(repository).map(Some)
}

/// Splits at white space outside double quotes, and drops the quotes.
fn words(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

/// One repository for each URI and suite.
fn parse_paragraph(paragraph: &Paragraph, dir: &Path) -> Result<Vec<Repository>, String> {
    if paragraph.flag("Enabled") == Some(false) {
        return Ok(Vec::new());
    }
    let required = |name| match paragraph.words(name) {
        words if words.is_empty() => Err(format!("this paragraph needs the field {name}")),
        words => Ok(words),
    };
    if !required("Types")?.iter().any(|kind| kind.eq_ignore_ascii_case("deb")) {
        return Ok(Vec::new());
    }
    let signed_by = paragraph.get("Signed-By").filter(|value| value.contains("-----BEGIN"));
    let signed_by = signed_by.unwrap_or_else(|| paragraph.words("Signed-By").join(","));
    let mut arches = paragraph.words("Architectures");
    if !arches.is_empty() {
        arches.extend(paragraph.words("Architectures-Add"));
    }
    let common = Repository {
        components: paragraph.words("Components"),
        arches,
        excluded_arches: paragraph.words("Architectures-Remove"),
        keys: Keys::parse(&signed_by, dir),
        is_trusted: paragraph.flag("Trusted") == Some(true),
        ignores_valid_until: paragraph.flag("Check-Valid-Until") == Some(false),
        ..Repository::default()
    };
    let urls = required("URIs")?;
    if has_unencoded_password(&urls.join(" ")) {
        return Err(UNENCODED.into());
    }
    let suites = required("Suites")?;
    if urls.len() * suites.len() > MAX_REPOSITORIES {
        return Err(format!("it is over the limit of {} repositories", MAX_REPOSITORIES));
    }
    let mut repositories = Vec::new();
    for url in urls {
        for suite in &suites {
            let repository =
                Repository { url: url.clone(), suite: suite.clone(), ..common.clone() };
            repositories.push(checked(repository)?);
        }
    }
    Ok(repositories)
}

fn checked(repository: Repository) -> Result<Repository, String> {
    let url = repository.url.to_ascii_lowercase();
    if !SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
        return Err(format!("its URL must start with one of {}", SCHEMES.join(" ")));
    }
    if url.strip_prefix("file:").is_some_and(|path| !path.starts_with('/')) {
        return Err("a file: URL takes an absolute path, as in file:/srv/debs".into());
    }
    match (repository.is_flat(), repository.components.is_empty()) {
        (true, false) => Err("a suite that ends in `/` takes no components".into()),
        (false, true) => {
            Err("it needs a component such as `main`, or a suite that ends in `/`".into())
        }
        _ => Ok(repository),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_say_the_same() {
        let lines = "# vendor\ndeb-src https://h/apt a main\n\
            deb [ arch=amd64,arm64 signed-by=\"my key.gpg\" check-valid-until=no ] https://h/apt a main x # y\n\
            deb[arch=amd64,arm64 signed-by=my%20key.gpg check-valid-until=no]\thttps://h/apt b main x\n";
        let paragraphs = "Types: deb deb-src\r\nuris: https://h/apt\r\n# both\r\nSuites: a\r\n b\r\n\
            Components: main x\r\nArchitectures: amd64 arm64\r\nCheck-Valid-Until: no\r\n \r\n\
            Enabled: no\r\nTypes: deb\r\n";
        let mut expected = parse(paragraphs, Path::new("/d")).unwrap();
        assert_eq!(expected.len(), 2);
        expected.iter_mut().for_each(|each| each.keys.files.push("/d/my key.gpg".into()));
        assert_eq!(parse(lines, Path::new("/d")).unwrap(), expected);
    }

    #[test]
    fn a_rebased_line_finds_its_keys() {
        for keys in ["k.gpg,/abs.gpg", "\"k.gpg,/abs.gpg\""] {
            let line = rebased(&format!("deb [signed-by={keys}] file:/r ./"), Path::new("a #1]"));
            let repository = parse_line(&line, Path::new("")).unwrap().unwrap();
            assert_eq!(repository.keys.files, ["a #1]/k.gpg", "/abs.gpg"].map(Path::new));
        }
        assert_eq!(rebased("a.list", Path::new("d")), "d/a.list");
    }
}

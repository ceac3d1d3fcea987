//! Where this machine's apt keeps its settings, its lists and the keys that it trusts.

use std::path::{Path, PathBuf};

use elfpatch_archive::text;

/// The keyrings for a repository without `signed-by`.
pub(super) fn trusted_keyrings() -> Vec<PathBuf> {
    files(&etc(), "trusted.gpg", &["gpg", "asc"])
}

pub(super) fn etc() -> PathBuf {
    Path::new("/").join(setting(own_settings(), "Dir::Etc").as_deref().unwrap_or("etc/apt"))
}

pub(super) fn settings_files() -> Vec<PathBuf> {
    let mut paths = files(&etc(), "apt.conf", &["conf", ""]);
    paths.extend(own_settings());
    paths
}

fn own_settings() -> Option<PathBuf> {
    std::env::var_os("APT_CONFIG").map(Into::into)
}

/// The files in `NAME.d` with one of the extensions, in order, and then `NAME`.
pub(super) fn files(etc: &Path, name: &str, extensions: &[&str]) -> Vec<PathBuf> {
    let entries = etc.join(format!("{name}.d")).read_dir().into_iter().flatten().flatten();
    let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
    files.retain(|file| extensions.iter().any(|end| file.extension().unwrap_or_default() == *end));
    files.sort();
    files.push(etc.join(name));
    files.retain(|file| file.is_file());
    files
}

/// Like [`files`], but with `NAME` first, as apt reads its pins and its logins.
pub(super) fn files_in_reading_order(etc: &Path, name: &str, extensions: &[&str]) -> Vec<PathBuf> {
    let mut paths = files(etc, name, extensions);
    paths.sort_by_key(|path| path.parent() != Some(etc));
    paths
}

/// The last value that these files give a setting.
pub(super) fn setting(files: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<String> {
    let texts = files.into_iter().filter_map(|file| text::read(&file).ok());
    texts.filter_map(|text| value_in(&text, name)).last()
}

/// The last value of `A::B`, which is written `A::B "value";` or `A { B "value"; };`.
pub(super) fn value_in(text: &str, name: &str) -> Option<String> {
    let mut value = None;
    let mut scopes = Vec::new();
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(token) = next_token(&mut rest) {
        if !matches!(token, "{" | "}" | ";") {
            words.push(token.trim_matches('"'));
            continue;
        }
        if let [key, given] = words[..]
            && scopes.len() < name.len()
            && [&scopes[..], &[key]].concat().join("::").eq_ignore_ascii_case(name)
        {
            value = Some(given.to_owned());
        }
        match token {
            "{" => scopes.push(words.first().copied().unwrap_or_default()),
            "}" => _ = scopes.pop(),
            _ => {}
        }
        words.clear();
    }
    value
}

/// Takes a word, a quoted text, a brace or a semicolon off the front, and skips comments.
fn next_token<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let mut text = rest.trim_start();
    while text.starts_with('#') || text.starts_with("//") || text.starts_with("/*") {
        let end = if text.starts_with("/*") { "*/" } else { "\n" };
        text = text.split_once(end)?.1.trim_start();
    }
    let length = match text.chars().next()? {
        '{' | '}' | ';' => 1,
        '"' => text[1..].find('"')? + 2,
        _ => text.find(|c: char| c.is_whitespace() || "{};\"".contains(c))?,
    };
    let (token, after) = text.split_at(length);
    *rest = after;
    Some(token)
}

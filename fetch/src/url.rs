//! The little that downloads need to know about URLs.

use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::netrc::Login;
use crate::secrets::{for_display, has_unencoded_password, may_hide_password, without_secrets};

/// The URL without the parts that may be secret: user, password, query and fragment.
pub fn redact(text: &str) -> String {
    let parsed = Url::parse(text).ok().filter(|url| !url.cannot_be_a_base());
    let Some(mut url) = parsed.filter(|_| !has_unencoded_password(text)) else {
        return "an invalid URL".to_owned();
    };
    if may_hide_password(text) {
        return for_display(text).split(['?', '#']).next().unwrap_or_default().to_owned();
    }
    // Setting these fails only for a `file:` URL, which has no user and no password.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url.set_query(None);
    url.set_fragment(None);
    without_secrets(url.as_str())
}

pub(crate) fn file_name(url: &str) -> Option<String> {
    let url = Url::parse(&without_secrets(url)).ok()?;
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    path.rsplit('/').next().filter(|name| !name.is_empty()).map(Into::into)
}

/// The URL of a file below the directory `base`. A bad `base` is left for the download to report.
pub(crate) fn under(base: &str, relative_path: &str) -> String {
    let Ok(mut url) = Url::parse(base) else { return base.to_owned() };
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(elfpatch_archive::path::names(relative_path));
    }
    url.into()
}

/// A URL as it is, or the URL of a path, which if it is relative starts at the directory `base`.
pub(crate) fn resolve(base: &str, place: &str) -> String {
    match local_path(base) {
        Some(Ok(dir)) if Url::parse(place).is_err() => of_path(&dir.join(place)),
        _ => place.to_owned(),
    }
}

/// Gives `url` the user and password of `root`, if it lies below that.
pub(crate) fn copy_user(root: &str, url: &mut String) {
    let Ok(root) = Url::parse(root) else { return };
    let Ok(mut below) = Url::parse(url) else { return };
    let is_below = below.origin() == root.origin() && below.path().starts_with(root.path());
    if is_below && root.authority().contains('@') {
        // Only a URL without a host refuses these.
        let _ = below.set_username(root.username());
        let _ = below.set_password(root.password());
        *url = below.into();
    }
}

/// The URL with a login, unless it has its own.
pub(crate) fn with_login(mut url: Url, login: &Login) -> String {
    if !url.authority().contains('@') {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        // Only a URL without a host refuses these.
        let _ = url.set_username(&encode(&login.user));
        let _ = url.set_password(Some(&encode(&login.password)));
    }
    url.into()
}

pub(crate) fn of_path(absolute: &Path) -> String {
    Url::from_file_path(absolute).map(Into::into).unwrap_or_default()
}

/// The path of a `file:` URL, or `None` for any other.
pub(crate) fn local_path(url: &str) -> Option<Result<PathBuf, &'static str>> {
    let url = Url::parse(url).ok().filter(|url| url.scheme() == "file")?;
    Some(
        url.to_file_path()
            .map_err(|()| "a file: URL takes an absolute path, as in file:///srv/x.deb"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_redacted_even_from_malformed_urls() {
        for (url, shown) in [
            ("https://me:secret@host/a.deb", "https://host/a.deb"),
            ("https://secret@host/a.deb?sig=secret#secret", "https://host/a.deb"),
            ("https://me:se/cr@et@host/a.deb", "an invalid URL"),
            ("https://me:sec?ret@host/a.deb", "an invalid URL"),
            ("https://me:12/secret@host/a.deb", "https://...@host/a.deb"),
            ("https://ex.org/a.deb?by=me@host&sig=secret", "https://ex.org/a.deb"),
            ("https://ex.org:8/a.deb?by=me@host&sig=secret", "https://..."),
            ("me:secret@host:3128", "an invalid URL"),
            ("https://me:secret@BÜcher/a.deb", "https://xn--bcher-kva/a.deb"),
            ("https://[::1]/@scope/a.tgz", "https://[::1]/@scope/a.tgz"),
        ] {
            assert_eq!(redact(url), shown);
        }
        assert_eq!(file_name("https://host/..%2Fa%2Bb.whl?x=/y").unwrap(), "a+b.whl");
    }

    #[test]
    fn file_urls_take_their_usual_forms() {
        for url in ["file:///a%20b", "file:/a b", "FILE://localhost/a%20b"] {
            assert_eq!(local_path(url), Some(Ok("/a b".into())));
        }
        assert!(local_path("file://debs/a.deb").unwrap().is_err());
        assert_eq!(local_path("https://host/a"), None);
    }
}

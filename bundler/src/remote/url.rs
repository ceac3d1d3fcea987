//! The little that downloads need to know about URLs.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use ureq::http::Uri;

/// What people leave in URLs, but a request line cannot hold.
const NOT_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const NOT_IN_PATH: &AsciiSet = &NOT_IN_URL.add(b'%').add(b'?').add(b'#');

/// The URL without the parts that may be secret: user, password, query and fragment.
pub fn redact(url: &str) -> String {
    let (scheme, mut rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    if let Some(at) = authority.rfind('@') {
        rest = &rest[at + 1..];
    } else if let Some((_, port)) = authority.rsplit_once(':')
        && port.parse::<u16>().is_err()
        && !port.ends_with(']')
    {
        // That is no port: it is the start of a password with a character that was not escaped.
        rest = rest.rsplit_once('@').map_or(rest, |(_, after)| after);
    }
    format!("{scheme}{}", without_query(rest))
}

fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

pub(super) fn file_name(url: &str) -> Option<String> {
    let url = redact(url);
    let url = percent_decode_str(&url).decode_utf8_lossy();
    url.rsplit('/').next().filter(|name| !name.is_empty()).map(Into::into)
}

/// The URL of a file below the directory `base`.
pub(super) fn under(base: &str, relative_path: &str) -> String {
    let (directory, query) = base.split_at(without_query(base).len());
    let path = percent_encode(relative_path.trim_start_matches("./").as_bytes(), NOT_IN_PATH);
    format!("{}/{path}{query}", directory.trim_end_matches('/'))
}

pub(super) fn of_path(absolute: &Path) -> String {
    format!("file://{}", percent_encode(absolute.as_os_str().as_bytes(), NOT_IN_PATH))
}

/// The path of a `file:` URL, or `None` for any other.
pub(super) fn local_path(url: &str) -> Option<Result<PathBuf, String>> {
    let (scheme, rest) = url.trim().split_once(':')?;
    if !scheme.eq_ignore_ascii_case("file") {
        return None;
    }
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    Some(if path.starts_with('/') {
        Ok(OsString::from_vec(percent_decode_str(path).collect()).into())
    } else {
        Err("a file: URL takes an absolute path, as in file:///srv/x.deb".into())
    })
}

/// An `http:` or `https:` URL.
#[derive(Clone, PartialEq)]
pub(super) struct HttpUrl {
    pub secure: bool,
    /// Lower case; an IPv6 address is in brackets.
    pub host: String,
    pub port: u16,
    /// `user:password`, percent-encoded.
    pub userinfo: Option<String>,
    /// The path and the query.
    pub target: String,
}

impl HttpUrl {
    pub fn parse(url: &str) -> Result<Self, String> {
        let invalid = || "not a valid URL; percent-encode any / ? or # in a password".to_owned();
        let url = percent_encode(url.trim().as_bytes(), NOT_IN_URL).to_string();
        let secure = match url.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).as_deref()
        {
            Some("https") => true,
            Some("http") => false,
            _ => return Err("not an https:// or http:// URL".into()),
        };
        let uri: Uri = url.parse().map_err(|_| invalid())?;
        let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(invalid)?;
        let authority = uri.authority().ok_or_else(invalid)?.as_str();
        let (userinfo, address) =
            authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a.into()), b));
        let port = match uri.port_u16() {
            Some(port) => port,
            None if address == host => default_port(secure),
            None => return Err(invalid()),
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let target = format!("{}{query}", uri.path());
        Ok(Self { secure, host: host.to_lowercase(), port, userinfo, target })
    }

    /// `host`, or `host:port` if the port is unusual.
    pub fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if *port == default_port(self.secure) { host.clone() } else { format!("{host}:{port}") }
    }

    fn scheme(&self) -> &str {
        if self.secure { "https" } else { "http" }
    }

    /// `scheme://address`.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme(), self.address())
    }

    /// The value of an authorization header for the URL's user and password.
    pub fn basic_credentials(&self) -> Option<String> {
        let userinfo = self.userinfo.as_ref()?;
        let mut pair: Vec<u8> = percent_decode_str(userinfo).collect();
        if !userinfo.contains(':') {
            pair.push(b':');
        }
        Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }

    /// Where a redirect leads (RFC 3986, section 5.2). Credentials stay within their origin.
    pub fn join(&self, location: &str) -> Result<Self, String> {
        let (reference, query) = location.split_at(without_query(location).len());
        let (origin, path) = (self.origin(), without_query(&self.target));
        let mut next = Self::parse(&match reference {
            "" => format!("{origin}{path}{query}"),
            _ if reference.starts_with("//") => format!("{}:{location}", self.scheme()),
            _ if reference.starts_with('/') => format!("{origin}{location}"),
            _ if reference.split('/').next().is_some_and(|s| s.contains(':')) => location.into(),
            _ => format!("{origin}/{}{query}", sibling(path, reference)),
        })?;
        if next.userinfo.is_none() && next.origin() == origin {
            next.userinfo.clone_from(&self.userinfo);
        }
        Ok(next)
    }
}

fn default_port(secure: bool) -> u16 {
    if secure { 443 } else { 80 }
}

/// `relative` from the directory of the absolute `path`, without the leading slash.
fn sibling(path: &str, relative: &str) -> String {
    let mut segments: Vec<_> = path.split('/').skip(1).collect();
    segments.pop();
    for segment in relative.split('/') {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_redacted_even_from_malformed_urls() {
        for (url, shown) in [
            ("https://me:secret@host/a.deb", "https://host/a.deb"),
            ("https://secret@host/a.deb?sig=secret#secret", "https://host/a.deb"),
            ("https://me:se/cr@et@host/a.deb", "https://host/a.deb"),
            ("https://me:sec?ret@host/a.deb", "https://host/a.deb"),
            ("https://host:8/a.deb?by=me@host&sig=secret", "https://host:8/a.deb"),
            ("me:secret@host:3128", "host:3128"),
            ("https://[::1]/@scope/a.tgz", "https://[::1]/@scope/a.tgz"),
        ] {
            assert_eq!(redact(url), shown);
        }
        assert_eq!(file_name("https://host/..%2Fa%2Bb.whl?x=/y").unwrap(), "a+b.whl");
    }

    #[test]
    fn redirects_resolve_as_in_a_browser() {
        let base = HttpUrl::parse("HTTPS://me:pw@Host/a/b/c?q").unwrap();
        for (location, url, keeps_credentials) in [
            ("d", "https://host/a/b/d", true),
            ("./../../../d e?x=../y#z", "https://host/d%20e?x=../y", true),
            ("?r", "https://host/a/b/c?r", true),
            ("/d?to=http://x", "https://host/d?to=http://x", true),
            ("https://host:443", "https://host/", true),
            ("//[::1]:8/d", "https://[::1]:8/d", false),
            ("http://host/d", "http://host/d", false),
        ] {
            let next = base.join(location).unwrap();
            assert_eq!(next.origin() + &next.target, url);
            assert_eq!(next.userinfo.is_some(), keeps_credentials, "{location}");
        }
        assert!(base.join("file:///srv/a.deb").is_err());
    }

    #[test]
    fn a_user_name_is_never_taken_for_the_host() {
        for url in ["https://me:se/cret@host/a", "http://host:99999/", "http:///a", "host/a"] {
            assert!(HttpUrl::parse(url).is_err(), "{url}");
        }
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

//! Taking credentials out of text that is to be stored or shown.

use std::net::IpAddr;

/// A query parameter with one of these in its name grants access.
const SECRET_PARAMETERS: [&str; 9] =
    ["auth", "credential", "jwt", "key", "pass", "pwd", "secret", "sig", "token"];

/// A URL's host ends at the first of these, even if the user meant it as part of a password.
const HOST_ENDS: [char; 4] = ['/', '?', '#', '\\'];

pub(crate) const UNENCODED: &str = "its password seems to hold a character that a URL cannot; put \
    the login in ~/.netrc, or percent-encode the password (and write `%40` for an at sign in the path)";

/// The text with each URL in it stripped of its user and password, of conda's `/t/TOKEN`, and of the
/// query parameters that grant access. All else stays as it is, so the URL works with `.netrc`.
pub fn without_secrets(text: &str) -> String {
    let mut text = text.to_owned();
    // Taking one part out can make the rest read differently.
    loop {
        let clean = clean_urls(&text);
        if clean == text {
            return clean;
        }
        text = clean;
    }
}

/// Whether a part of this URL's password would be taken for its host, and be sent there.
pub(crate) fn is_misread(url: &str) -> bool {
    logins(url).any(|login| login.contains(HOST_ENDS))
}

/// Like [`is_misread`], for text in which white space ends a URL.
pub(crate) fn has_misread_url(words: &str) -> bool {
    logins(words).any(|login| login.contains(HOST_ENDS) || login.contains(char::is_whitespace))
}

fn logins(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("://").map(|(at, mark)| login(&text[at + mark.len()..]))
}

fn clean_urls(text: &str) -> String {
    let mut clean = String::new();
    let mut rest = text;
    while let Some(scheme_end) = rest.find("://") {
        let (before, after) = rest.split_at(scheme_end + "://".len());
        let after = &after[login(after).len()..];
        let (url, after) = after.split_at(after.find(char::is_whitespace).unwrap_or(after.len()));
        clean += before;
        clean += &clean_url(url);
        rest = after;
    }
    clean + rest
}

/// `url` starts at its host.
fn clean_url(url: &str) -> String {
    let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    let is_conda = |path: &str| path.contains(".conda") || path.contains(".tar.bz2");
    let mut clean = match Vec::from_iter(place.splitn(4, '/'))[..] {
        [host, "t", _token, rest] if !host.is_empty() && is_conda(rest) => {
            format!("{host}/{rest}")
        }
        _ => place.to_owned(),
    };
    let is_plain = |parameter: &&str| {
        let name = parameter.split('=').next().unwrap_or_default().to_ascii_lowercase();
        !name.is_empty() && !SECRET_PARAMETERS.iter().any(|part| name.contains(part))
    };
    let plain = Vec::from_iter(query.split('&').filter(is_plain));
    if !plain.is_empty() {
        clean = format!("{clean}?{}", plain.join("&"));
    }
    clean + fragment
}

/// The `user:password@` at the start of what follows a `://`, as its writer meant it. It may be empty.
///
/// A password that is not encoded can hold any character, and a path can hold an `@`. So
/// `a:1/b@c/d` has two readings, and the likelier one is taken.
fn login(text: &str) -> &str {
    let end = text.find(|c: char| HOST_ENDS.contains(&c) || c.is_whitespace());
    let authority = &text[..end.unwrap_or(text.len())];
    let (as_parsed, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    if authority.is_empty() {
        return as_parsed;
    }
    let (host, port) = host_and_port(address);
    let has_bad_port = !port.is_empty() && port.parse::<u16>().is_err();

    let mut searched = text.lines().next().unwrap_or_default();
    if !has_bad_port {
        // A comment or another URL may follow.
        for end in [" #", "\t#", "://"] {
            searched = searched.split(end).next().unwrap_or_default();
        }
    }
    let is_before_host = |at: &usize| searched[at + 1..].starts_with(|c: char| !c.is_whitespace());
    let last = searched.rmatch_indices('@').map(|(at, _)| at).find(is_before_host);
    let Some(at) = last.filter(|&at| at >= authority.len()) else { return as_parsed };

    let later_address = searched[at + 1..].split_once('/').unwrap_or_default().0;
    let signs = [
        searched[..at].contains([':', '@']),
        !is_full_host(host),
        is_full_host(host_and_port(later_address).0),
    ];
    let is_likely = signs.iter().filter(|&&sign| sign).count() >= 2;
    if has_bad_port || is_likely { &text[..=at] } else { as_parsed }
}

fn host_and_port(address: &str) -> (&str, &str) {
    match address.strip_prefix('[').and_then(|inner| inner.split_once(']')) {
        Some((host, rest)) => (host, rest.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    }
}

/// Whether this is an address or a name with a domain, which a user's name seldom is.
fn is_full_host(host: &str) -> bool {
    let domain = host.rsplit_once('.').unwrap_or_default().1;
    let has_domain = domain.len() > 1 && domain.bytes().all(|byte| byte.is_ascii_alphabetic());
    has_domain || host == "localhost" || host.parse::<IpAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secrets_go() {
        for (text, clean) in [
            ("deb [a=b] https://me:p@w@h:8/apt sid main", "deb [a=b] https://h:8/apt sid main"),
            ("https://token@h/a and http://me:p/w@h/b", "https://h/a and http://h/b"),
            ("https://h/a?id=3&X-Amz-Signature=s&token=t#x", "https://h/a?id=3#x"),
            ("https://h/t/tk-1/main/noarch/a-1-0.conda", "https://h/main/noarch/a-1-0.conda"),
        ] {
            assert_eq!(without_secrets(text), clean);
        }
        for plain in [
            "https://[::1]/@scope/a.tgz",
            "file:///t/tk/a@1.conda",
            "https://h/t/tk/a.deb",
            "https://h/a@1.0/b.tgz",
            "https://example.org:8443/a@1.0/b.tgz?by=me@example.org",
            "deb http://nexus:8081/apt sid main # ask me@example.org",
            "http://nexus:8081/a.deb: put user:password@ in the proxy's URL",
        ] {
            assert_eq!(without_secrets(plain), plain);
            assert!(!has_misread_url(plain), "{plain}");
        }
    }

    #[test]
    fn a_password_goes_whatever_it_holds() {
        let marks = Vec::from_iter((' '..='~').filter(|c| !c.is_alphanumeric()));
        for (first, second) in marks.iter().flat_map(|a| marks.iter().map(move |b| (a, b))) {
            for start in ["", "12", "pw"] {
                for (user, host) in [("me", "h"), ("me", "[::1]:8"), ("a.b@ex.org", "ex.org")] {
                    let url = format!("https://{user}:{start}{first}x{second}y@{host}/a.deb");
                    assert_eq!(without_secrets(&url), format!("https://{host}/a.deb"), "{url}");
                }
            }
        }
        assert_eq!(without_secrets("https://to/ken@ex.org/a"), "https://ex.org/a");
    }
}

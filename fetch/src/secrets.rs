//! Taking credentials out of text that is to be stored or shown.

/// A query parameter with one of these in its name grants access.
const SECRET_PARAMETERS: [&str; 9] =
    ["auth", "credential", "jwt", "key", "pass", "pwd", "secret", "sig", "token"];

/// A URL's host ends at the first of these, even if the user meant it as part of a password.
const HOST_ENDS: [char; 4] = ['/', '?', '#', '\\'];

/// What a message shows in place of text that may be a login.
const ELIDED: &str = "...@";

pub(crate) const UNENCODED: &str = "its password holds a character that a URL cannot; put the \
    login in ~/.netrc, or percent-encode the password";

/// The text with each URL in it stripped of its user and password, of conda's `/t/TOKEN`, and of the
/// query parameters that grant access. All else stays as it is, so the URL works with `.netrc`.
pub fn without_secrets(text: &str) -> String {
    replace_logins(text, |url| ("", login(url).len()))
}

/// Like [`without_secrets`], for a message. What merely may be a login is left out too.
pub fn for_display(text: &str) -> String {
    replace_logins(text, |url| match doubtful_login(url) {
        // A message may quote another.
        _ if url.starts_with(ELIDED) => (ELIDED, ELIDED.len()),
        // What follows the `@` may be the rest of a signed query.
        Some(doubtful) if doubtful.contains('?') => ("...", first_word(url).len()),
        Some(doubtful) => (ELIDED, doubtful.len()),
        None => ("", login(url).len()),
    })
}

/// Whether a valid URL in the text could also be one whose password is not encoded, as `a:1/b@c` can.
pub fn may_hide_password(text: &str) -> bool {
    urls(text).any(|url| doubtful_login(url).is_some())
}

/// Whether a URL in the text has a password that makes it invalid.
pub(crate) fn has_unencoded_password(text: &str) -> bool {
    urls(text).any(|url| login(url).len() > authority(url).len())
}

/// What follows each `://`.
fn urls(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("://").map(|(at, mark)| &text[at + mark.len()..])
}

/// `replacement` gives the text to put at the start of a URL, and how many bytes that replaces.
fn replace_logins(text: &str, replacement: impl Fn(&str) -> (&'static str, usize)) -> String {
    let mut clean = String::new();
    let mut rest = text;
    while let Some(scheme_end) = rest.find("://") {
        let (before, after) = rest.split_at(scheme_end + "://".len());
        let (stand_in, length) = replacement(after);
        let url = first_word(&after[length..]);
        clean += before;
        clean += stand_in;
        clean += &clean_url(url);
        rest = &after[length + url.len()..];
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

/// The `user:password@` at the start of what follows a `://`. It may be empty.
fn login(text: &str) -> &str {
    let authority = authority(text);
    let (as_parsed, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    // A message may go on with a colon.
    let is_whole_word = authority.len() == first_word(text).len();
    let address = if is_whole_word { address.trim_end_matches([':', ',', ';']) } else { address };
    let after_ipv6 = address.strip_prefix('[').and_then(|inner| inner.split_once(']'));
    let port = after_ipv6.map_or(address, |(_, rest)| rest).split_once(':');
    if port.is_none_or(|(_, port)| port.parse::<u16>().is_ok()) {
        return as_parsed;
    }
    // That is no port, but the start of a password that is not encoded.
    let line = text.lines().next().unwrap_or_default();
    line.rfind('@').map_or(as_parsed, |at| &text[..=at])
}

/// The start of a valid URL up to an `@` behind its host, if that may be a login which is not encoded.
fn doubtful_login(text: &str) -> Option<&str> {
    let authority = authority(text);
    let word = first_word(text);
    // npm's scopes follow a slash.
    let at = word.rfind('@').filter(|&at| at > authority.len() && !word[..at].ends_with('/'))?;
    let is_plain_host = authority.contains('.') && !authority.contains([':', '@']);
    let is_valid = !authority.is_empty() && login(text).len() <= authority.len();
    (is_valid && !is_plain_host).then(|| &text[..=at])
}

fn authority(text: &str) -> &str {
    first_word(text).split(HOST_ENDS).next().unwrap_or_default()
}

fn first_word(text: &str) -> &str {
    text.split(char::is_whitespace).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secrets_go() {
        for (text, clean) in [
            ("deb [a=b] https://me:p@w@h:8/apt sid main", "deb [a=b] https://h:8/apt sid main"),
            ("https://token@h/a and http://me:p/w@h/b", "https://h/a and http://h/b"),
            ("https://john.doe:/abc@nexus/a.tgz", "https://nexus/a.tgz"),
            ("https://me:pw@nexus/pkg@1.0/a.tgz", "https://nexus/pkg@1.0/a.tgz"),
            ("https://h/a?id=3&X-Amz-Signature=s&token=t#x", "https://h/a?id=3#x"),
            ("https://h/t/tk-1/main/noarch/a-1-0.conda", "https://h/main/noarch/a-1-0.conda"),
        ] {
            assert_eq!(without_secrets(text), clean);
        }
        for plain in [
            "https://[::1]/@scope/a.tgz",
            "http://nexus:8081/npm/@scope/a.tgz",
            "file:///t/tk/a@1.conda",
            "https://h/t/tk/a.deb",
            "https://example.org/a@1.0/b.tgz",
            "deb http://nexus:8081/apt sid main # ask me@example.org",
            "http://nexus:8081: put user:password@host in the proxy's URL",
            "http://nexus:8081/apt sid: /home/me@corp/k.gpg: No such file",
        ] {
            assert_eq!(for_display(plain), plain);
            assert!(!has_unencoded_password(plain) && !may_hide_password(plain), "{plain}");
        }
    }

    #[test]
    fn a_url_with_two_readings_is_stored_as_it_parses_and_shown_in_part() {
        for url in ["https://ex.org:8443/dav/me@ex.org/a.tgz", "https://to/ken@ex.org/a.tgz"] {
            assert_eq!(without_secrets(url), url);
            assert_eq!(for_display(url), "https://...@ex.org/a.tgz");
            assert_eq!(for_display(&for_display(url)), for_display(url));
            assert!(may_hide_password(url) && !has_unencoded_password(url), "{url}");
        }
    }

    #[test]
    fn a_password_goes_whatever_it_holds() {
        let marks = Vec::from_iter(('!'..='~').filter(|c| !c.is_alphanumeric()));
        for (first, second) in marks.iter().flat_map(|a| marks.iter().map(move |b| (a, b))) {
            for start in ["", "12", "pw"] {
                for user in ["me", "john.doe", "a.b@ex.org"] {
                    for host in ["h", "[::1]:8", "ex.org"] {
                        let url = format!("https://{user}:{start}{first}x{second}y@{host}/a.deb");
                        let clean = format!("https://{host}/a.deb");
                        let shown = for_display(&url).replace(ELIDED, "");
                        assert!(shown == clean || shown == "https://...", "{url}");
                        assert!(may_hide_password(&url) || without_secrets(&url) == clean, "{url}");
                    }
                }
            }
        }
    }
}

//! apt's `auth.conf`. It has the form of `.netrc`, but a machine is `[SCHEME://]HOST[:PORT][/PATH]`.

use elfpatch_archive::text;
use url::Url;

use super::config::{etc, files_in_reading_order};
use super::repository::Repository;
use crate::listing::with_unix_lines;
use crate::netrc;
use crate::url::with_login;

/// Gives each repository the login that apt would use for it.
pub(super) fn add_logins(repositories: &mut [Repository]) {
    let mut entries = Vec::new();
    for path in files_in_reading_order(&etc(), "auth.conf", &["conf"]) {
        // Often only root can read these, and the public repositories work without them.
        let text = text::read(&path).unwrap_or_default();
        entries.extend(netrc::entries(&with_unix_lines(&text)));
    }
    for repository in repositories {
        let Ok(url) = Url::parse(&repository.url) else { continue };
        let serves = |machine: &Option<String>| machine.as_ref().is_some_and(|it| names(it, &url));
        if let Some((_, login)) = entries.iter().find(|(machine, _)| serves(machine)) {
            repository.url = with_login(url, login);
        }
    }
}

/// Whether a machine stands for a repository. Without a scheme it is only for HTTPS, so that no
/// password is sent in the clear.
fn names(machine: &str, repository: &Url) -> bool {
    let (scheme, place) = machine.split_once("://").unwrap_or(("https", machine));
    let Ok(named) = Url::parse(&format!("{scheme}://{place}")) else { return false };
    let is_for_any_port = !place.contains([':', '/']);
    let directory = format!("{}/", repository.path().trim_end_matches('/'));
    named.scheme() == repository.scheme()
        && named.host() == repository.host()
        && (is_for_any_port || named.port() == repository.port())
        && directory.starts_with(named.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_only_for_the_place_that_it_names() {
        for (machine, url, expected) in [
            ("ex.org", "https://ex.org:8/apt", true),
            ("ex.org/apt/", "https://EX.org/apt", true),
            ("http://ex.org:8", "http://ex.org:8/apt", true),
            ("ex.org", "http://ex.org/apt", false),
            ("ex.org", "https://ex.org.example/apt", false),
            ("ex.org:8", "https://ex.org/apt", false),
            ("ex.org/apt/", "https://ex.org/apt2", false),
        ] {
            assert_eq!(names(machine, &url.parse().unwrap()), expected, "{machine} {url}");
        }
    }
}

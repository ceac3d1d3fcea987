//! Turns URLs, lock files and indexes into files on this machine. No other crate speaks HTTP.
//!
//! A lock file or an index lists [`Package`]s, and a [`Cache`] fetches each and checks its hash.
//! [`find`] gets from the names of packages to such a list, through apt repositories or a lock.

mod apt;
mod bazel_lock;
mod cache;
mod checksum;
mod conda_lock;
mod download;
mod error;
mod find;
#[cfg_attr(not(feature = "http"), path = "no_http.rs")]
mod http;
mod listing;
#[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only downloads read `.netrc`"))]
mod netrc;
mod package;
mod partial;
mod pylock;
mod reader;
mod redistrib;
mod request;
mod secrets;
mod stream;
#[cfg(all(test, feature = "http"))]
mod test_server;
#[cfg(all(test, feature = "http"))]
mod tests;
mod url;

pub use apt::{Lock, dependency_names, rebased};
pub use bazel_lock::bazel_lock_packages;
pub use cache::Cache;
pub use error::Error;
pub use find::find;
pub use package::Package;
pub use pylock::marker_always_holds;
pub use redistrib::redistrib_packages;
pub use request::{Answer, Request};
pub use secrets::{for_display, may_hide_password, without_secrets};
pub use url::redact;

/// Runs the parsers of this crate on arbitrary bytes.
#[doc(hidden)]
pub fn fuzz(bytes: &[u8]) {
    let Some(text) = elfpatch_archive::text::decode(bytes) else { return };
    let _ = bazel_lock::select(&text, &[], "amd64", |_| true);
    let _ = redistrib::select(&text, &["file:///".into()], &[], "linux-x86_64", Some("12"));
    let _ = (url::redact(&text), url::file_name(&text), url::local_path(&text));
    let _ = (without_secrets(&text), for_display(&text));
    let _ = netrc::find(&text, "a");
    apt::fuzz(&text);
    let request = Request {
        repositories: &[],
        packages: &[],
        lock: None,
        arch: Some("amd64"),
        python: Some("3.12"),
        keep: &|_| true,
        selection: Default::default(),
    };
    let _ = conda_lock::select(&text, "file:///", &request);
    let _ = pylock::select(&text, "file:///", &request);
}

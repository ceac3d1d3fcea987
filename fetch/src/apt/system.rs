//! What this machine's apt is set up with: its sources lists, its logins and its pins.

use elfpatch_archive::{Observer, text};

use super::config::{etc, files, files_in_reading_order, setting, settings_files};
use super::pins::{self, Pin};
use super::repository::Repository;
use super::{auth, control, sources};
use crate::error::Error;
use crate::listing::with_unix_lines;

pub(super) fn repositories() -> Result<Vec<Repository>, Error> {
    let etc = etc();
    let mut repositories = Vec::new();
    for list in files(&etc, "sources.list", &["list", "sources"]) {
        repositories.extend(sources::read_file(&list)?);
    }
    if repositories.is_empty() {
        let problem = "it lists no repository; give --apt a line or a file".into();
        return Err(Error::Index { path: etc, problem });
    }
    // Machines that use a snapshot of a repository turn this off.
    let checks = setting(settings_files(), "Acquire::Check-Valid-Until");
    if checks.is_some_and(|value| control::flag(&value) == Some(false)) {
        repositories.iter_mut().for_each(|repository| repository.ignores_valid_until = true);
    }
    auth::add_logins(&mut repositories);
    Ok(repositories)
}

/// The pins, in the order in which apt tries them.
pub(super) fn pins(arch: &str, observer: &dyn Observer) -> Result<Vec<Pin>, Error> {
    let mut all = Vec::new();
    let default_release = setting(settings_files(), "APT::Default-Release");
    if let Some(name) = default_release.filter(|name| !name.is_empty()) {
        let refused = |problem| Error::Index { path: etc(), problem };
        all.push(Pin::for_default_release(&name).map_err(refused)?);
    }
    for path in files_in_reading_order(&etc(), "preferences", &["pref", ""]) {
        let text = with_unix_lines(&text::read(&path)?);
        let skip = |reason: &str| {
            observer.warn(&format!("{}: {reason}, and is not followed", path.display()));
        };
        let parsed = pins::parse(&text, arch, skip);
        all.extend(parsed.map_err(|problem| Error::Index { path: path.clone(), problem })?);
    }
    Ok(all)
}

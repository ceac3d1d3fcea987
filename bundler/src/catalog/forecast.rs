//! Guessing from a member's name, while its archive streams by, whether it will be kept.

use elfpatch_amdgpu::Target;

use crate::manifest::{LibraryRule, Manifest, Source, any_matches};

/// A wrong guess costs time, and never changes the bundle. It errs towards staging, except for
/// kernel files: those are staged only for a library that is known to be wanted.
pub struct Forecast<'a> {
    manifest: &'a Manifest,
    wanted: Vec<&'a LibraryRule>,
}

impl<'a> Forecast<'a> {
    /// `names` are the libraries that the inputs read so far are known to need.
    pub fn new(manifest: &'a Manifest, names: &[String]) -> Self {
        let is_wanted = |rule: &&LibraryRule| {
            let is_root =
                manifest.libs.is_empty() || manifest.libs.iter().any(|r| r.overlaps(&rule.name));
            let is_hosts = manifest.host.iter().any(|host| host.overlaps(&rule.name));
            is_root && !is_hosts || names.iter().any(|name| rule.name.matches(name))
        };
        Self { manifest, wanted: manifest.libraries.iter().filter(is_wanted).collect() }
    }

    pub(super) fn expects(&self, source: &Source, origin: &str, place: &str) -> bool {
        let manifest = self.manifest;
        let is_data = || manifest.libraries.iter().any(|rule| rule.owns(place));
        let is_kernel = || {
            let mut directories = manifest.libraries.iter().flat_map(|rule| &rule.kernels);
            !Target::in_path(place).is_empty() || directories.any(|dir| dir.matches(place))
        };
        let is_wanted = || {
            self.wanted.iter().any(|rule| rule.owns(place))
                || is_data() && !is_kernel()
                || manifest.includes(source, origin, place)
                || manifest.dev && any_matches(&manifest.dev_files, place)
                || any_matches(&manifest.licenses, place)
        };
        // Every library is staged, as only its contents tell its name and its needs.
        manifest.gfx_keeps(place)
            && (manifest.names_library(place)
                || is_wanted() && !any_matches(&manifest.remove, place))
    }
}

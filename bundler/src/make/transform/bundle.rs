//! What the transforms work from.

use std::path::PathBuf;

use elfpatch_archive::path;

use super::shim_files::ShimFiles;
use crate::make::index::{Index, Store};
use crate::make::manifest::Settings;
use crate::make::select::{Plan, Planned};

/// All that a bundle is made from.
pub struct Bundle<'a> {
    pub settings: &'a Settings,
    pub index: &'a Index<'a>,
    pub plan: &'a Plan<'a>,
    pub store: &'a Store<'a>,
    pub shim: Option<&'a ShimFiles>,
    pub recipe: &'a str,
}

impl<'a> Bundle<'a> {
    /// Where the package's bytes of a planned file are, until the bundle is written.
    pub(super) fn staged(&self, path: &str) -> PathBuf {
        self.store.path(self.plan.files[path].blob())
    }

    /// The libraries and programs whose calls a shim would get, with their paths.
    pub(super) fn hookable_files(&self) -> Vec<(&'a str, &'a Planned<'a>)> {
        let files = self.plan.files.iter().filter(|(file, planned)| {
            let is_runtime = self.settings.vendor.names_host(path::file_name(file));
            planned.linkage.is_some() && !planned.is_unmodified && !is_runtime
        });
        files.map(|(file, planned)| (file.as_str(), planned)).collect()
    }

    /// Whether a wheel's `__init__.py` asks the shim for the preloads. As rules they would also be
    /// loaded into every program that is linked to the shim.
    pub(super) fn preloads_on_import(&self) -> bool {
        let can_be_asked = self.shim.is_some_and(|files| files.library.knows_strict());
        self.settings.is_wheel && self.settings.is_hooked() && can_be_asked
    }
}

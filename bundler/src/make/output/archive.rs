//! What each kind of packed output provides.

use std::fs::File;
use std::path::Path;

use elfpatch_archive::Observer;
use elfpatch_patcher::Machine;

use crate::error::Error;
use crate::make::transform::Tree;

/// A tarball or a wheel that is to hold a bundle.
pub trait Archive: Sync {
    /// Whether it can hold symlinks.
    fn has_links(&self) -> bool;

    /// The name of the Python distribution that it is, if any.
    fn wheel_name(&self) -> Option<&str> {
        None
    }

    /// The name to give the file in place of the one that was asked for, if any.
    fn file_name(&self, _tree: &Tree, _machine: Option<Machine>) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Whether an earlier run may have given the file this name in place of the one that was asked for.
    fn may_be_named(&self, _file_name: &str) -> bool {
        false
    }

    /// Writes the bundle into the empty file `out`, which messages call `label`.
    fn pack(
        &self,
        tree: &Tree,
        machine: Option<Machine>,
        out: &File,
        label: &Path,
        observer: &dyn Observer,
    ) -> Result<(), Error>;
}

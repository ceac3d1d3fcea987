//! The patchelf command line.

mod clients;
mod conventions;
mod differential;

modules![clients, conventions, differential];

use std::path::PathBuf;

use crate::support::{Dir, ELFPATCH};

/// A link to elfpatch that is named `patchelf`, alone in its directory.
fn link(dir: &Dir) -> PathBuf {
    std::fs::create_dir(dir.path("link")).unwrap();
    std::os::unix::fs::symlink(ELFPATCH, dir.path("link/patchelf")).unwrap();
    dir.path("link/patchelf")
}

//! What a bundle will hold, as plain data. A dry run, the record and `why` are views of it.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_amdgpu::Target;
use elfpatch_patcher::Machine;
use elfpatch_slim::Targets;

use super::fault::Fault;
use crate::make::index::{BlobId, Location};
use crate::make::manifest::Fixup;
use crate::make::report::Dropped;
use crate::record::{Absent, Cause, HostLibrary, Kernels, Role};

#[derive(Default)]
pub struct Plan<'a> {
    /// The regular files, by their path in the bundle.
    pub files: BTreeMap<String, Planned<'a>>,
    /// The symlinks, each with the path in the bundle that it leads to.
    pub links: BTreeMap<String, (String, Cause)>,
    pub dropped: Vec<Dropped>,
    /// The plugins and data of kept code that no rule keeps.
    pub left_out: Vec<&'a Location>,
    pub host: Vec<HostLibrary>,
    pub absent: Vec<Absent>,
    pub kernels: Vec<Kernels>,
    /// The libraries without which the bundle still serves a GPU.
    pub gpu_optional: BTreeSet<String>,
    pub gpu_code: Vec<Code>,
    /// For each package that is one Python distribution, what its libraries have NVIDIA code for.
    pub cuda_code: BTreeMap<usize, Targets>,
    /// The names that the shim opens when it is loaded, in order.
    pub preloads: Vec<String>,
    pub machine: Option<Machine>,
    /// The path of the loader that starts the programs, if the bundle has its own.
    pub loader: Option<String>,
    pub warnings: Vec<String>,
    /// Why this is not the bundle that was asked for, if it is not.
    pub fault: Option<Fault>,
}

pub struct Planned<'a> {
    /// The files that want this path. They must be identical.
    pub blobs: BTreeSet<BlobId>,
    pub role: Role,
    pub cause: Cause,
    pub fixups: Vec<&'a Fixup>,
    /// A library's soname from before any fix-up.
    pub soname: Option<String>,
    /// Set for a file that the dynamic loader will be given.
    pub linkage: Option<Linkage>,
    /// The vendor whose own it is. Such a file is never slimmed or stripped.
    pub owner: Option<&'static str>,
    /// Whether it keeps its bytes.
    pub is_unmodified: bool,
}

/// A kept library's embedded GPU code, or its kernel files.
pub struct Code {
    /// The library's path in the bundle.
    pub library: String,
    /// What messages call the code.
    pub name: String,
    /// What the sources have of it.
    pub targets: BTreeSet<Target>,
}

/// How a file finds its libraries in the bundle.
#[derive(Default)]
pub struct Linkage {
    /// The entries of its DT_RPATH. With none, it keeps its own run path.
    pub run_path: Vec<String>,
    /// The DT_NEEDED entries to replace, each with its replacement.
    pub renames: Vec<(String, String)>,
}

impl Plan<'_> {
    pub fn blobs(&self) -> impl Iterator<Item = BlobId> {
        self.files.values().flat_map(|planned| planned.blobs.iter().copied())
    }

    /// Whether the libraries and programs all keep their bytes, and no fix-up changes another file.
    pub fn is_unmodified(&self) -> bool {
        let is_changed = |file: &Planned| {
            let has_edits = file.fixups.iter().any(|fixup| fixup.changes_bytes());
            !file.is_unmodified && (file.linkage.is_some() || has_edits)
        };
        self.files.values().any(|file| file.is_unmodified) && !self.files.values().any(is_changed)
    }

    /// Each library's soname, and its path in the bundle.
    pub fn libraries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files
            .iter()
            .filter_map(|(path, planned)| Some((planned.soname.as_deref()?, path.as_str())))
    }
}

impl Planned<'_> {
    /// The one of the identical files that is used.
    pub fn blob(&self) -> BlobId {
        *self.blobs.first().expect("a path is planned for a file")
    }
}

//! `elfpatch-bundle.json`: what a bundle was made from, and what it holds. Nothing in it depends on
//! the machine, the time or the place of the run.

mod cause;
mod host;

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use elfpatch_amdgpu::{Selection, Target};
use elfpatch_archive::{digest, path, text};
use serde::{Deserialize, Serialize};

pub use cause::{Cause, Relation};
pub use host::{HostLibrary, Oldest, newest, split_version};

use crate::error::{Context, Error};
use crate::glob::{NameGlobs, PathGlob, PathGlobs};
use crate::values::{self, Mode};
use crate::vendor::{Preset, Variables};

pub const FILE_NAME: &str = elfpatch_slim::BUNDLE_RECORD;
pub const FORMAT_VERSION: u64 = 2;
/// Where the bill of materials is, if there is one.
pub const SBOM: &str = "share/sbom.cdx.json";

/// An entry takes about 400 bytes, and several sources may each give the most that one can.
pub const MAX_SIZE: u64 = 512 << 20;

/// The fields with a default are those that format 1 lacks.
#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Record {
    pub format_version: u64,
    /// The version that made it.
    pub elfpatch: String,
    /// A hash of the settings and the archives, by which a rerun sees that nothing has changed.
    pub recipe: String,
    pub preset: Option<Preset>,
    #[serde(default, with = "values::gfx", skip_serializing_if = "Option::is_none")]
    pub gfx: Option<Selection>,
    #[serde(default, with = "values::sm", skip_serializing_if = "Option::is_none")]
    pub sm: Option<elfpatch_nvgpu::Selection>,
    /// The targets in `gfx` that are kept because a chosen GPU runs their code.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stand_ins: BTreeSet<Target>,
    #[serde(default)]
    pub allow_missing_gfx: bool,
    /// The libraries without which the bundle still serves a GPU.
    #[serde(default)]
    pub gpu_optional: BTreeSet<String>,
    /// Whether every file of the packages is unmodified. An entry says so for one file.
    pub unmodified: bool,
    pub dev: bool,
    /// The loader that starts the programs, if the bundle has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loader: Option<String>,
    pub inputs: Vec<InputRecord>,
    pub host: Vec<HostLibrary>,
    /// Every name that the settings leave to the host, whether or not a file is known to need it.
    #[serde(default)]
    pub host_names: NameGlobs,
    #[serde(default)]
    pub host_symbols: PathGlobs,
    #[serde(default)]
    pub vendor_paths: PathGlobs,
    /// The optional libraries that no source had.
    pub absent: Vec<Absent>,
    pub kernels: Vec<Kernels>,
    pub env: Variables,
    pub warnings: Vec<String>,
    pub files: Vec<Entry>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct InputRecord {
    pub name: String,
    pub package: String,
    pub version: Option<String>,
    /// A directory has none.
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Absent {
    pub name: String,
    pub wanted_by: BTreeSet<String>,
}

/// A library, and the directory of the kernel files that it reads.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Kernels {
    pub library: String,
    pub directory: PathGlob,
}

/// A file or a symlink in a bundle.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Entry {
    /// Its path in the bundle.
    pub path: String,
    /// What kind of file it is.
    pub role: Role,
    /// What brought it there. A record of format 1 does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// What a symlink holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// Its size, which is 0 for a symlink.
    pub size: u64,
    /// A file's hash, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<Mode>,
    /// The package that it is from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// Its path in that package.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Its size in that package, if it has been changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_size: Option<u64>,
    /// What was changed, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<String>,
    /// Whether it had to keep its bytes, as NVIDIA's own files do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unmodified: bool,
    /// Whether it is for the dynamic loader, so that its dependencies must resolve.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) dynamic: bool,
}

/// The kinds of file in a bundle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// It is a library in the closure.
    Library,
    /// It is in a library's directory of kernel files.
    Kernels,
    /// A library looks it up.
    Data,
    /// The manifest includes it.
    #[default]
    Included,
    /// It is for building against the bundle.
    Dev,
    /// It is a package's licence.
    License,
    /// It is the shim, or its rules.
    Shim,
    /// It is a symlink, or stands for one in a wheel.
    Link,
    /// It starts a program on the bundle's own loader.
    Launcher,
    /// It describes the bundle to other tools.
    Metadata,
}

/// How a file on disk differs from its entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Damage {
    Missing,
    Changed,
    Mode,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("not a bundle: it has no {FILE_NAME}; `elfpatch bundle` makes one")]
    Absent,
    #[error("it is damaged ({cause}); make the bundle again")]
    Damaged { cause: String },
    #[error(
        "it has format {format_version}, and this elfpatch reads up to {FORMAT_VERSION}; upgrade elfpatch"
    )]
    Newer { format_version: u64 },
}

impl Record {
    pub fn read(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(FILE_NAME);
        if dir.is_dir() && !path.exists() {
            return Err(Error::input(dir, Unreadable::Absent));
        } else if dir.try_exists().is_ok_and(|exists| !exists) {
            return Err(Error::input(dir, "no such directory"));
        } else if dir.is_file() {
            return Err(Error::input(
                dir,
                "it is not a directory; unpack or install a packed bundle first",
            ));
        }
        Self::parse(&text::read_at_most(&path, MAX_SIZE)?)
            .map_err(|problem| Error::input(&path, problem))
    }

    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format_version: u64,
        }
        let damaged = |error: serde_json::Error| Unreadable::Damaged { cause: error.to_string() };
        let Header { format_version } = serde_json::from_str(text).map_err(damaged)?;
        if format_version > FORMAT_VERSION {
            return Err(Unreadable::Newer { format_version });
        }
        let record: Self = serde_json::from_str(text).map_err(damaged)?;
        let files = record.files.iter().map(|entry| &entry.path).chain(&record.loader);
        let mut paths = files.chain(record.kernels.iter().map(|kernels| &kernels.library));
        if let Some(bad) = paths.find(|&path| path::normalize(path).as_ref() != Some(path)) {
            return Err(Unreadable::Damaged {
                cause: format!("{bad:?} is not a path inside the bundle"),
            });
        }
        Ok(record)
    }

    /// The files and links in the bundle at `root` that the record does not list, relative to `root`.
    pub fn unrecorded(&self, root: &Path) -> Result<Vec<PathBuf>, Error> {
        let recorded = self.files.iter().map(|entry| entry.path.as_str()).chain([FILE_NAME]);
        let (recorded, mut others) = (BTreeSet::from_iter(recorded.map(Path::new)), Vec::new());
        // Python leaves these beside the modules that it imports.
        let walk = walkdir::WalkDir::new(root).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != "__pycache__") {
            let entry = entry.context("read", root)?;
            let path = entry.path().strip_prefix(root).expect("the walk starts at the root");
            if entry.depth() > 0 && !entry.file_type().is_dir() && !recorded.contains(path) {
                others.push(path.to_owned());
            }
        }
        Ok(others)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a record has only strings for keys") + "\n"
    }
}

impl Entry {
    /// Compares the entry with what the bundle at `root` has. A file that `is_untouched` by its
    /// metadata is not hashed.
    pub(crate) fn damage(
        &self,
        root: &Path,
        is_untouched: impl Fn(&fs::Metadata) -> bool,
    ) -> Result<Option<Damage>, Error> {
        self.damage_of(&root.join(&self.path), is_untouched)
    }

    /// Like [`Entry::damage`], for the file or link at `path`.
    pub(crate) fn damage_of(
        &self,
        path: &Path,
        is_untouched: impl Fn(&fs::Metadata) -> bool,
    ) -> Result<Option<Damage>, Error> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(Some(Damage::Missing)) };
        let is_same = match &self.link {
            Some(target) => path.read_link().is_ok_and(|actual| actual == Path::new(target)),
            None => {
                metadata.is_file()
                    && metadata.len() == self.size
                    && (is_untouched(&metadata) || Some(digest::of_file(path)?) == self.sha256)
            }
        };
        let mode = Mode(metadata.permissions().mode() & 0o7777);
        Ok(match is_same {
            true => self.mode.is_some_and(|recorded| recorded != mode).then_some(Damage::Mode),
            false => Some(Damage::Changed),
        })
    }
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}'s kernel files in {}", path::file_name(&self.library), self.directory)
    }
}

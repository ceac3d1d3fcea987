//! The kinds of output, and publishing one in a single step.

mod archive;
mod directory;
mod outside;
mod packed;
mod platform;
mod tar;
mod wheel;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use elfpatch_archive::{Codec, Observer, Replacement, Workspace, names_archive, resolve, text};
use elfpatch_patcher::Machine;

use archive::Archive;
use packed::Packed;

use super::inputs::Input;
use super::manifest::Settings;
use super::transform::Tree;
use crate::error::{Context, Error};
use crate::record::{InputRecord, Record};

/// Each says whether a file name is for its kind of archive. Any other name is a directory's.
const ARCHIVES: &[ForName] = &[tar::for_name, wheel::for_name];

type ForName = fn(&str, &Settings) -> Result<Option<Box<dyn Archive>>, Error>;

/// The endings of archives that `bundle` does not write.
const OTHER_ARCHIVES: &[&str] = &[
    "7z", "bz2", "conda", "cpio", "deb", "gz", "lz", "lz4", "lzma", "rar", "rpm", "sif", "sqsh",
    "squashfs", "tbz", "tbz2", "txz", "tzst", "xz", "zip", "zst", "zstd",
];

/// Where a bundle goes.
pub struct Output {
    /// As the user gave it.
    pub name: PathBuf,
    /// Absolute, with the symlinks in its existing part followed.
    pub path: PathBuf,
    archive: Option<Box<dyn Archive>>,
    /// The new archive, from when it is packed until it is published.
    packed: Option<Replacement>,
    force: bool,
    /// The inode and ctime of the old archive, once it is known to hold nothing but a bundle.
    vetted: OnceLock<(u64, i64, i64)>,
}

/// Why an output is not written.
#[derive(Debug, thiserror::Error)]
enum Refused {
    #[error("it is not a bundle; choose another output, or pass --force to replace it")]
    NoBundle,
    #[error(
        "it holds {files}, which is not part of the bundle; choose another output, or pass --force to replace it"
    )]
    Added { files: String },
    #[error(
        "{files} in it changed after it was made; choose another output, or pass --force to replace it"
    )]
    Edited { files: String },
    #[error(
        "writing {output} would replace this source, which was made from other files than these; \
         choose another output, or pass --force if they take its place"
    )]
    OtherSources { output: String },
    #[error("writing {output} would replace this source; choose another output")]
    Source { output: String },
    #[error("writing {output} would delete this lock; keep the lock outside the output")]
    Lock { output: String },
}

/// What may surprise a user who names this output. Ask before it is written.
pub fn warnings(name: &Path, expects_tarball: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    let file_name = new_file_name(name);
    let is_named = !name.as_os_str().is_empty();
    if expects_tarball && is_named && Codec::of(&file_name).is_none() {
        warnings.push("--tar-prefix has no effect, since the output is not a tarball".to_owned());
    }
    warnings
}

/// Refuses a name that asks for a kind of archive that `bundle` does not write.
pub fn refuse_other_archive(name: &Path) -> Result<(), Error> {
    let file_name = new_file_name(name);
    let ending = Path::new(&file_name).extension().unwrap_or_default().to_ascii_lowercase();
    if names_archive(&file_name) || !OTHER_ARCHIVES.iter().any(|other| ending == *other) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{}: bundle writes no such archive; end it in .tar, .tar.gz, .tar.xz, .tar.zst or .whl, or \
         in / for a directory",
        name.display()
    )))
}

/// The output's file name. It is empty if the output is a directory whatever its name ends in.
fn new_file_name(name: &Path) -> String {
    if name.as_os_str().as_encoded_bytes().ends_with(b"/") || name.is_dir() {
        return String::new();
    }
    name.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether an input is one of a bundle's. A directory has no hash, so it must have each file that
/// the bundle took from it.
fn is_same(input: &Input, old: &InputRecord, record: &Record) -> bool {
    if input.name != old.name || input.sha256 != old.sha256 {
        return false;
    }
    let taken = record.files.iter().filter(|entry| entry.package.as_ref() == Some(&old.package));
    let mut origins = taken.filter_map(|entry| entry.origin.as_ref());
    !input.is_directory || origins.all(|origin| input.path.join(origin).exists())
}

impl Output {
    pub fn new(name: &Path, settings: &Settings, force: bool) -> Result<Self, Error> {
        refuse_other_archive(name)?;
        let path = resolve(name)?;
        let file_name = new_file_name(name);
        let mut archive = None;
        for for_name in ARCHIVES {
            archive = archive.or(for_name(&file_name, settings)?);
        }
        Ok(Self {
            name: name.to_owned(),
            path,
            archive,
            packed: None,
            force,
            vetted: OnceLock::new(),
        })
    }

    pub fn has_links(&self) -> bool {
        self.archive.as_ref().is_none_or(|archive| archive.has_links())
    }

    pub fn wheel_name(&self) -> Option<&str> {
        self.archive.as_ref()?.wheel_name()
    }

    /// The directory bundle that is there, if any. It is an error if replacing the output would
    /// lose a file.
    pub fn previous(&self) -> Result<Option<Record>, Error> {
        let Some(archive) = &self.archive else {
            return directory::previous(&self.name, &self.path, self.force);
        };
        let Ok(metadata) = self.path.metadata() else { return Ok(None) };
        let stamp = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        if self.force || self.vetted.get() == Some(&stamp) {
            return Ok(None);
        }
        let packed = metadata.is_file().then(|| Packed::read(&self.path, !archive.has_links()));
        let Some(Packed { added, edited, .. }) = packed.flatten() else {
            return Err(Error::input(&self.name, Refused::NoBundle));
        };
        if !added.is_empty() {
            return Err(Error::input(&self.name, Refused::Added { files: text::some_of(added) }));
        }
        if !edited.is_empty() {
            return Err(Error::input(&self.name, Refused::Edited { files: text::some_of(edited) }));
        }
        self.vetted.get_or_init(|| stamp);
        Ok(None)
    }

    /// The paths at which this run or an earlier one may put the output.
    pub fn paths(&self) -> Vec<PathBuf> {
        if self.name.as_os_str().is_empty() {
            return Vec::new();
        }
        let mut paths = vec![self.path.clone()];
        if let (Some(archive), Some(directory)) = (&self.archive, self.path.parent()) {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                if archive.may_be_named(&entry.file_name().to_string_lossy()) {
                    paths.push(entry.path());
                }
            }
        }
        paths
    }

    /// Makes sure that a lock file, which need not exist yet, does not lie in the output.
    pub fn refuse_lock_inside(&self, lock: &Path) -> Result<(), Error> {
        let real = resolve(lock)?;
        if self.paths().iter().any(|path| real.starts_with(path)) {
            let output = self.name.display().to_string();
            return Err(Error::input(lock, Refused::Lock { output }));
        }
        Ok(())
    }

    /// Makes sure that no input is the output, or lies in it. An archive that was made from the
    /// other inputs is taken out, since a wildcard such as `wheels/*` names it on the second run.
    pub fn keep_out_of(&self, inputs: &mut Vec<Input>) -> Result<(), Error> {
        let paths = self.paths();
        let is_output = |input: &Input| {
            let real = input.path.canonicalize();
            real.is_ok_and(|real| paths.iter().any(|path| real.starts_with(path)))
        };
        let own = Vec::from_iter(inputs.extract_if(.., |input| is_output(input)));
        for input in own {
            let packed =
                self.archive.as_ref().and_then(|_| Packed::read(&input.path, !self.has_links()));
            let record = packed.map(|packed| packed.record).filter(|record| {
                record.inputs.iter().all(|old| inputs.iter().any(|input| input.name == old.name))
            });
            let output = self.name.display().to_string();
            let Some(record) = record else {
                return Err(Error::input(&input.label, Refused::Source { output }));
            };
            let is_given = |old| inputs.iter().any(|input| is_same(input, old, &record));
            if !self.force && !record.inputs.iter().all(is_given) {
                return Err(Error::input(&input.label, Refused::OtherSources { output }));
            }
        }
        Ok(())
    }

    /// Whether every file of the previous bundle is as its record says.
    pub fn is_intact(&self, record: &Record) -> bool {
        directory::is_intact(&self.path, record)
    }

    /// Does all that publishing `tree` takes, but for the last step.
    pub fn prepare(
        &mut self,
        tree: &Tree,
        machine: Option<Machine>,
        dry_run: bool,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let Some(archive) = &self.archive else { return Ok(()) };
        if let Some(name) = archive.file_name(tree, machine)? {
            self.name.set_file_name(&name);
            self.path.set_file_name(&name);
        }
        if dry_run {
            let temp = std::env::temp_dir();
            let out = tempfile::tempfile().context("write", &temp)?;
            return archive.pack(tree, machine, &out, &temp, observer);
        }
        let mut packed = Replacement::create(&self.path, 0o666).context("write", &self.name)?;
        archive.pack(tree, machine, packed.file(), &self.name, observer)?;
        self.packed = Some(packed);
        Ok(())
    }

    pub fn publish(&mut self, workspace: &Workspace) -> Result<(), Error> {
        // Unpacking takes long enough for someone to put a file there.
        self.previous()?;
        let published = match self.packed.take() {
            Some(packed) => packed.publish(false),
            None => workspace.publish_tree(&self.path),
        };
        published.context("replace", &self.name)
    }
}

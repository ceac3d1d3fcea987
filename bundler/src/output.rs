//! The output directory: what may be replaced, and replacing it in one step.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::error::{Context, Error};
use crate::record::{self, Record};

pub struct Output<'a> {
    /// As the user gave it.
    name: &'a Path,
    /// Absolute, with the symlinks in its existing part followed.
    pub path: PathBuf,
    force: bool,
}

/// Where a bundle is put together. It goes when this is dropped, or else at the next run.
pub struct Workspace {
    pub dir: PathBuf,
    _lock: File,
}

impl<'a> Output<'a> {
    pub fn new(name: &'a Path, force: bool) -> Result<Self, Error> {
        let absolute = std::path::absolute(name).context("resolve", name)?;
        let resolve = |start: &Path| {
            let rest = absolute.strip_prefix(start).ok()?;
            Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
        };
        let path = absolute.ancestors().find_map(resolve).unwrap_or_else(|| absolute.clone());
        Ok(Self { name, path, force })
    }

    /// The bundle that is there, if any. It is an error if replacing the output would lose a file.
    pub fn previous(&self) -> Result<Option<Record>, Error> {
        let refuse = |problem: &str| Err(Error::input(self.name, problem));
        let metadata = match self.path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            metadata => metadata.context("read", self.name)?,
        };
        if !metadata.is_dir() {
            return refuse("it exists and is not a directory; choose another output");
        }
        let is_empty = fs::read_dir(&self.path).context("read", self.name)?.next().is_none();
        if !is_empty && !self.path.join(record::FILE_NAME).is_file() {
            return refuse(
                "it is not a bundle, so it is not replaced; choose a new or empty directory",
            );
        }
        let parent = self.path.parent().and_then(|parent| parent.metadata().ok());
        if parent.is_none_or(|parent| parent.dev() != metadata.dev())
            || std::env::current_dir().is_ok_and(|current| current.starts_with(&self.path))
        {
            return refuse(
                "the output is replaced as a whole, which a mount point or the current directory \
                 cannot be; name a directory inside it",
            );
        }
        if is_empty || self.force {
            return Ok(None);
        }
        let record = Record::read(self.name)
            .map_err(|error| Error::Unsatisfied(format!("{error}; --force replaces it")))?;
        match &unrecorded(&self.path, &record)?[..] {
            [] => Ok(Some(record)),
            [first, more @ ..] => refuse(&format!(
                "it holds {}{}, which is not part of the bundle; move it away, or pass --force to \
                 delete it",
                first.display(),
                if more.is_empty() { String::new() } else { format!(" (and {} more)", more.len()) },
            )),
        }
    }

    /// Whether every file of the previous bundle is as its record says.
    pub fn is_intact(&self, record: &Record) -> bool {
        let times = |file: &fs::Metadata| {
            ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()))
        };
        let Ok(stamp) = self.path.join(record::FILE_NAME).metadata() else { return false };
        let (made, finished) = times(&stamp);
        // A run gives all its files one modification time, and finishes with the record. A write
        // or a plain copy makes a file's two times equal, and any other change moves the second.
        let is_untouched = |file: &fs::Metadata| {
            let (modified, changed) = times(file);
            modified == made && changed != modified && changed <= finished
        };
        record
            .files
            .par_iter()
            .all(|entry| matches!(entry.damage(&self.path, is_untouched), Ok(None)))
    }

    /// Clears up after a run that was killed, or waits for one that is going on.
    pub fn tidy(&self) -> Result<(), Error> {
        if self.workspace_path().exists() { self.workspace().map(drop) } else { Ok(()) }
    }

    pub fn workspace(&self) -> Result<Workspace, Error> {
        let workspace = Workspace::take(self.workspace_path())?;
        self.recover(&workspace);
        workspace.emptied()
    }

    /// It lies beside the output, so that it can be renamed into place.
    fn workspace_path(&self) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default();
        self.path.with_file_name(OsString::from_iter([
            ".".as_ref(),
            name,
            ".elfpatch-tmp".as_ref(),
        ]))
    }

    pub fn publish(&self, workspace: &Workspace) -> Result<(), Error> {
        // Unpacking takes long enough for someone to put a file there.
        self.previous()?;
        let tree = workspace.tree();
        let published = match renameat_with(CWD, &tree, CWD, &self.path, RenameFlags::EXCHANGE) {
            Err(Errno::NOENT) => fs::rename(&tree, &self.path),
            // The file system cannot swap. If the run dies in between, the next one recovers.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                let _absent_or_fails_again = fs::rename(&self.path, workspace.displaced());
                fs::rename(&tree, &self.path).inspect_err(|_| self.recover(workspace))
            }
            swapped => swapped.map_err(io::Error::from),
        };
        published.context("replace", self.name)
    }

    /// Puts back a bundle that was moved aside for one that never took its place.
    fn recover(&self, workspace: &Workspace) {
        if !self.path.exists() {
            let _usually_none = fs::rename(workspace.displaced(), &self.path);
        }
    }
}

/// The files and links in a bundle that its record does not list, relative to `root`.
pub fn unrecorded(root: &Path, record: &Record) -> Result<Vec<PathBuf>, Error> {
    let recorded = record.files.iter().map(|entry| entry.path.as_str()).chain([record::FILE_NAME]);
    let recorded = BTreeSet::from_iter(recorded.map(Path::new));
    let mut others = Vec::new();
    for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
        let entry = entry.context("read", root)?;
        let path = entry.path().strip_prefix(root).expect("the walk starts at the root");
        if entry.depth() > 0 && !entry.file_type().is_dir() && !recorded.contains(path) {
            others.push(path.to_owned());
        }
    }
    Ok(others)
}

impl Workspace {
    /// One for a bundle that will not be published.
    pub fn temporary() -> Result<Self, Error> {
        let dir = tempfile::Builder::new().prefix("elfpatch-").tempdir();
        Self::take(dir.context("write to", &std::env::temp_dir())?.keep())?.emptied()
    }

    /// Takes `dir`, waiting for another run that has it.
    fn take(dir: PathBuf) -> Result<Self, Error> {
        loop {
            fs::create_dir_all(&dir).context("create", &dir)?;
            let lock = match File::open(&dir) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                lock => lock.context("open", &dir)?,
            };
            // Some network file systems lock no directories. Runs there must not overlap.
            let _ = lock.lock();
            let locked = lock.metadata().context("read", &dir)?;
            match dir.symlink_metadata() {
                Ok(now) if now.is_symlink() => {
                    return Err(Error::input(&dir, "it is a symlink; remove it"));
                }
                Ok(now) if now.ino() == locked.ino() => return Ok(Self { dir, _lock: lock }),
                // The run that held the lock has removed the directory.
                _ => {}
            }
        }
    }

    fn emptied(self) -> Result<Self, Error> {
        for dir in [self.scratch(), self.tree(), self.displaced()].iter().filter(|dir| dir.exists())
        {
            fs::remove_dir_all(dir).context("remove", dir)?;
        }
        fs::create_dir(self.scratch()).context("create", &self.scratch())?;
        Ok(self)
    }

    /// Holds members as they come out of their archives.
    pub fn scratch(&self) -> PathBuf {
        self.dir.join("scratch")
    }

    /// Becomes the bundle.
    pub fn tree(&self) -> PathBuf {
        self.dir.join("tree")
    }

    fn displaced(&self) -> PathBuf {
        self.dir.join("displaced")
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // The record goes first, so that a kill in between leaves nothing that looks like a bundle.
        let _ = fs::remove_file(self.tree().join(record::FILE_NAME));
        let _ = fs::remove_dir_all(&self.dir);
    }
}

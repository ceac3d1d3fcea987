//! What `slim` needs of anything that holds files.

use std::path::{Path, PathBuf};

use elfpatch_archive::Observer;

use crate::error::Error;
use crate::lock::Access;
use crate::options::Options;
use crate::survey::Survey;
use crate::tree::{Input, Tree};

/// A kind of input.
pub struct Kind {
    pub recognises: fn(&Path, &Options) -> bool,
    /// Is given all the inputs of its kind. It reads none of them yet, and writes nothing.
    pub open: for<'a> fn(&Request<'a>) -> Result<Containers<'a>, Error>,
}

pub type Containers<'a> = Vec<Box<dyn Container + 'a>>;

pub struct Request<'a> {
    /// The inputs of one kind: each as the user wrote it, and its real path.
    pub paths: Vec<(&'a Path, PathBuf)>,
    /// All the inputs as the user wrote them, also those that lead to the same file.
    pub named: &'a [PathBuf],
    /// Whether there is just one input, of any kind.
    pub is_only_input: bool,
    pub options: &'a Options,
}

/// The methods are called in this order. Until `publish`, nothing of the user's may change.
pub trait Container: Send + Sync {
    fn inputs(&self) -> &[Input];

    /// The real paths that it reads and writes.
    fn accesses(&self) -> Vec<(PathBuf, Access)>;

    /// Lists its file systems. Most have one.
    fn list(&mut self, survey: &Survey) -> Result<Vec<Tree>, Error>;

    /// Fails if these files could not be replaced, or those removed. A dry run ends after this, so it
    /// must find every refusal.
    fn check(&self, replaced: &[&Path], removed: &[&Path]) -> Result<(), Error>;

    /// A directory in which to write the new version of the file at `path`.
    fn staging_for(&self, path: &Path) -> Result<PathBuf, Error>;

    /// Fails if it states another digest for the file at `path`, whose old bytes are in `contents`.
    /// The new version gets a digest of its own, which would hide the damage.
    fn verify(&self, _path: &Path, _contents: &Path) -> Result<(), Error> {
        Ok(())
    }

    /// Whether to keep its bytes if the changes would save nothing.
    fn is_packed(&self) -> bool {
        false
    }

    /// What else it loses through these changes to each of its trees. A dry run asks too.
    fn warnings(&self, _changes: &[Changes]) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    /// Gets everything ready.
    fn prepare(&mut self, changes: &[Changes], observer: &dyn Observer) -> Result<(), Error>;

    /// Puts the result in place.
    fn publish(&mut self, changes: &[Changes]) -> Result<(), Error>;
}

/// What happens to one tree.
#[derive(Default)]
pub struct Changes {
    /// RECORD files come first. A run that is killed has then recorded what its rerun will do.
    pub replaced: Vec<Replaced>,
    /// Symlinks come before their files, and a directory after what is in it.
    pub removed: Vec<PathBuf>,
}

/// A new version of one file.
pub struct Replaced {
    /// Its names, which are hard links.
    pub paths: Vec<PathBuf>,
    /// Where its new bytes are.
    pub contents: PathBuf,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.replaced.is_empty() && self.removed.is_empty()
    }
}

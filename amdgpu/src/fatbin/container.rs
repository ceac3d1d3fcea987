//! A file, as a holder of bundles.

use std::fs::File;
use std::io::{self, Seek};
use std::ops::Range;
use std::path::Path;

use elfpatch_patcher::shrink::{self, Parts, replace_file};
use elfpatch_patcher::{self as patcher, FileError, Options};

use super::bundle::Bundle;
use super::contents::{BUNDLES, Contents};
use super::{Kind, Slimmed};
use crate::{Error, Selection, Target};

/// How clang's labels for bundles start. With -fgpu-rdc it exports them, for its own use alone.
const LABEL_PREFIX: &str = "__hip_fatbin";

pub struct Container<'a> {
    path: &'a Path,
    file: File,
    size: u64,
    contents: Contents,
}

impl<'a> Container<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Error> {
        // Opening a FIFO would wait for ever.
        let metadata = path.metadata().map_err(Error::io(path, "open"))?;
        if !metadata.is_file() {
            return Err(Error::invalid(path, "not a regular file; name a library or code object"));
        }
        let file = File::open(path).map_err(Error::io(path, "open"))?;
        let contents = Contents::of(path, &file)?;
        Ok(Self { path, file, size: metadata.len(), contents })
    }

    pub fn kind(&self) -> Kind {
        match self.contents {
            Contents::Embedded(..) => Kind::Embedded,
            Contents::Bundle => Kind::Bundle,
            Contents::CodeObject(_) => Kind::CodeObject,
            Contents::Nothing(kind) => kind,
        }
    }

    /// The target and size of each code object.
    pub fn sizes(&self) -> Result<Vec<(Target, u64)>, Error> {
        Ok(match self.contents {
            Contents::CodeObject(Some(target)) => vec![(target, self.size)],
            _ => self.bundles()?.1.iter().flat_map(Bundle::sizes).collect(),
        })
    }

    pub fn slim(
        &self,
        selection: &Selection,
        compress: bool,
        options: &Options,
    ) -> Result<Slimmed, Error> {
        let (parts, bundles) = self.bundles()?;
        let changed = !bundles.iter().all(|bundle| bundle.is_slim(selection, compress));
        let write = |index: usize, out: &mut File| {
            let bundle = &bundles[index];
            let written = bundle.write(&mut &self.file, out, selection, compress);
            written.map_err(|error| blame(bundle.start(), "write", error))
        };
        let mut after = self.size;
        let written = match parts {
            _ if !changed => shrink::leave(self.path, &self.file, options),
            Some(parts) => parts.rewrite(LABEL_PREFIX, options, write).map(|size| after = size),
            None => replace_file(self.path, &self.file, options, |out| {
                write(0, out)?;
                after = out.stream_position().map_err(|error| blame(0, "write", error))?;
                Ok(())
            }),
        };
        written.map_err(|FileError { path, error }| match error {
            // Whatever file was being written, the fault lies in the one that was read.
            patcher::Error::Unsupported(_) => FileError { path: self.path.to_owned(), error },
            _ => FileError { path, error },
        })?;
        Ok(Slimmed { before: self.size, after, changed })
    }

    fn bundles(&self) -> Result<(Option<Parts<'_>>, Vec<Bundle>), FileError> {
        let read = |room: Range<u64>| {
            Bundle::read(&mut &self.file, room.clone()).map_err(|error| FileError {
                path: self.path.to_owned(),
                error: blame(room.start, "read it", error),
            })
        };
        Ok(match &self.contents {
            Contents::Embedded(source, pointers) => {
                let parts = source.parts(BUNDLES, pointers)?;
                let bundles = parts.extents().map(read).collect::<Result<_, _>>()?;
                (Some(parts), bundles)
            }
            Contents::Bundle => (None, vec![read(0..self.size)?]),
            _ => (None, Vec::new()),
        })
    }
}

/// Tells the system's errors from those that a bundle's own contents cause.
fn blame(offset: u64, action: &'static str, source: io::Error) -> patcher::Error {
    if source.raw_os_error().is_some() {
        return patcher::Error::Io { action, source };
    }
    let cause = match source.kind() {
        io::ErrorKind::UnexpectedEof => "it is cut short".to_owned(),
        _ => source.to_string(),
    };
    patcher::Error::Unsupported(format!("cannot use the bundle at offset {offset:#x}: {cause}"))
}

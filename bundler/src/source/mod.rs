//! Sources. Every kind of package is read as the same stream of members.

mod deb;
mod directory;
mod inputs;
mod limits;
mod tar;
mod zip;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub use inputs::{Input, Inputs};
pub use limits::entry_count;

use crate::Observer;
use crate::error::{Context, Error};
use crate::manifest::Manifest;

/// A file or a link in a package.
pub struct Member<'a> {
    /// Its position in the package, which is the same each time the package is read.
    pub ordinal: usize,
    /// Relative and tidy.
    pub path: String,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    File {
        size: u64,
        executable: bool,
        contents: Contents<'a>,
    },
    /// The target as it is stored. An absolute one starts at the package's root.
    Symlink(String),
    /// The path of an earlier member.
    HardLink(String),
}

pub enum Contents<'a> {
    Stream(&'a mut dyn Read),
    OnDisk(PathBuf),
}

/// A package's own name and version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub name: String,
    pub version: Option<String>,
}

/// Is given each member, in any order and from any thread.
pub type Visitor<'a> = &'a (dyn Fn(Member) -> Result<(), Error> + Sync);

/// One pass over one input.
pub struct Pass<'a> {
    pub input: &'a Input<'a>,
    pub visit: Visitor<'a>,
    /// This input's part, from 0 to 1, of all that is being unpacked at once.
    pub share: f64,
    pub manifest: &'a Manifest,
    /// Directories that are never part of a source: the bundle, and its scratch space.
    pub skip: &'a [PathBuf],
    pub observer: &'a dyn Observer,
}

impl Pass<'_> {
    /// Visits every member, and returns the package's identity if its format has one.
    pub fn run(&self) -> Result<Option<Identity>, Error> {
        let Input { path, size, .. } = self.input;
        if self.input.is_directory() {
            return directory::read(self).map(|()| None);
        }
        let file = File::open(path).context("read", path)?;
        let whole = Slice { file: &file, position: 0, end: *size, observer: self.observer };
        let mut magic = [0; 8];
        file.read_at(&mut magic, 0).context("read", path)?;
        match &magic {
            b"!<arch>\n" => return deb::read(self, whole).map(Some),
            [b'P', b'K', 3 | 5, ..] => zip::read(self, whole)?,
            [0x7f, b'E', b'L', b'F', ..] => {
                let contents = Contents::OnDisk(path.clone());
                let body = Body::File { size: *size, executable: true, contents };
                (self.visit)(Member {
                    ordinal: 0,
                    path: format!("lib/{}", self.input.name),
                    body,
                })?;
            }
            _ => tar::read(self, whole.buffered(), self.visit)?,
        }
        Ok(None)
    }

    /// The tidy form of a member's name.
    fn member_path(&self, name: &[u8]) -> Result<String, Error> {
        limits::path_length(name.len()).map_err(|problem| self.input.error(problem))?;
        let name = String::from_utf8_lossy(name);
        crate::path::normalize(&name).ok_or_else(|| {
            self.input.error(format!("its member {name:?} leads outside the package; refusing it"))
        })
    }
}

/// A range of a file. Each clone has its own position, so threads can share the file.
#[derive(Clone)]
struct Slice<'a> {
    file: &'a File,
    position: u64,
    end: u64,
    observer: &'a dyn Observer,
}

impl Slice<'_> {
    fn buffered(self) -> BufReader<Self> {
        BufReader::with_capacity(128 << 10, self)
    }
}

impl Read for Slice<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.end.saturating_sub(self.position).min(buffer.len() as u64);
        let read = self.file.read_at(&mut buffer[..length as usize], self.position)?;
        self.position += read as u64;
        self.observer.advance(read as u64);
        Ok(read)
    }
}

impl io::Seek for Slice<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(offset) => Some(offset),
            io::SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
            io::SeekFrom::End(delta) => self.end.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

fn lossy(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

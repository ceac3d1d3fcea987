//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use crate::report::{Text, Warning};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or edited.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file does not start as an ELF file does.
    #[error("not an ELF file; name a Linux program or shared library")]
    NotElf,
    /// The path names a directory, a device or the like.
    #[error("is {0}; name a regular file")]
    NotAFile(&'static str),
    /// The file ends before the named part of it does.
    #[error("truncated: the file ends within {0}; get a whole copy of it")]
    Truncated(&'static str),
    /// The file contradicts itself.
    #[error("malformed ELF file: {0}; get a sound copy of it")]
    Malformed(String),
    /// A table is larger than any real file's.
    #[error("more than {limit} {what}, which is elfpatch's limit")]
    TooLarge {
        /// What there is too much of.
        what: &'static str,
        /// The most that is allowed.
        limit: u64,
    },
    /// The edit is for the dynamic loader, which this file does not use.
    #[error("statically linked, so no loader would read this edit; link it dynamically instead")]
    Static,
    /// The edit does not apply to this file, or would break it.
    #[error("{0}")]
    Unsupported(String),
    /// A name or value given in the edits cannot be stored.
    #[error("{0}")]
    InvalidEdit(String),
    /// With [`Edits::strict`](crate::Edits::strict), these things to be changed are not in the file.
    #[error("{}", .0.iter().map(Warning::to_string).collect::<Vec<_>>().join("; "))]
    Strict(Vec<Warning>),
    /// A rename would give a symbol the name of another that the file defines.
    #[error(
        "cannot rename {} to {}: the file would have another definition of that name; rename that one too",
        Text(old),
        Text(new)
    )]
    NameTaken {
        /// The symbol to be renamed.
        old: Vec<u8>,
        /// The name that is taken.
        new: Vec<u8>,
    },
    /// The file has to be replaced by a copy, and the copy cannot be made like it.
    #[error("cannot {action} to replace it: {source}; use -o to write the result elsewhere")]
    CannotReplace {
        /// What was being done.
        action: &'static str,
        /// The system's error.
        source: io::Error,
    },
    /// A system call failed.
    #[error("cannot {action}: {source}")]
    Io {
        /// What was being done.
        action: &'static str,
        /// The system's error.
        source: io::Error,
    },
    /// A write failed after the edit had taken effect. The file loads, and is wholly new.
    #[error(
        "cannot finish writing: {0}; the file loads, and running the command again completes it"
    )]
    Unfinished(#[source] io::Error),
}

/// An [`Error`], and the file that it is about.
#[derive(Debug, thiserror::Error)]
#[error("{}: {error}", path.display())]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What went wrong.
    #[source]
    pub error: Error,
}

impl Error {
    pub(crate) fn at(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), error: self }
    }
}

pub(crate) fn malformed(cause: impl Into<String>) -> Error {
    Error::Malformed(cause.into())
}

/// For `map_err`: says what was being done.
pub(crate) fn cannot<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Error {
    move |source| Error::Io { action, source: source.into() }
}

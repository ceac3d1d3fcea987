//! What an edit did, or would do.

use std::fmt::{self, Display};

/// The outcome of applying [`Edits`](crate::Edits) to one file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// What changed. Empty if the file already was as asked.
    pub changes: Vec<Change>,
    /// What the caller should know about.
    pub warnings: Vec<Warning>,
    /// The bytes that differ in the result, in file order.
    pub spans: Vec<Span>,
    /// How the result reaches the disk.
    pub method: Method,
}

impl Report {
    pub(crate) fn change(&mut self, text: impl Into<String>) {
        self.changes.push(Change(text.into()));
    }
}

/// One change, which displays as a line for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change(String);

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A run of bytes that an edit writes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// Where it starts in the file.
    pub offset: u64,
    /// How many bytes it has.
    pub size: u64,
    /// What they are, for people.
    pub what: &'static str,
}

/// How a result reaches the disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Nothing is written.
    #[default]
    Nothing,
    /// Only what differs is written, into the file itself.
    InPlace,
    /// An edited copy is renamed over the file, for this reason.
    Replace(&'static str),
    /// An edited copy goes to the output path.
    Copy,
}

/// Something that did not stop an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// The file has no dynamic symbol of this name.
    NoSuchSymbol(Vec<u8>),
    /// The file does not need a library of this name.
    NoSuchLibrary(Vec<u8>),
    /// A renamed import still asks for its old version.
    VersionKept {
        /// The import's new name.
        symbol: Vec<u8>,
        /// The version.
        version: Vec<u8>,
        /// The library that the version is needed from.
        library: Vec<u8>,
    },
    /// Symbols lost the versions that they needed from this removed library.
    VersionsDropped(Vec<u8>),
    /// The program headers had to leave the front of the file, where other tools expect them.
    HeadersMoved,
    /// No resolution cache was written, for this reason.
    NoResolutionCache(&'static str),
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoSuchSymbol(name) => write!(f, "no dynamic symbol named {}", Text(name)),
            Self::NoSuchLibrary(name) => write!(f, "no needed library named {}", Text(name)),
            Self::VersionKept { symbol, version, library } => write!(
                f,
                "{} keeps version {} of {}, so its definition must have that version too; \
                 --clear-version drops it",
                Text(symbol),
                Text(version),
                Text(library),
            ),
            Self::VersionsDropped(library) => write!(
                f,
                "symbols from {} lost their versions; if it is still loaded through another \
                 library, they now bind to their oldest ones",
                Text(library),
            ),
            Self::HeadersMoved => f.write_str(
                "the program headers moved to the end, since what follows them has to keep its \
                 address; other tools can mishandle that, so run strip and patchelf before this \
                 edit, not after",
            ),
            Self::NoResolutionCache(reason) => write!(f, "no resolution cache written: {reason}"),
        }
    }
}

/// Displays a name from a file, which need not be UTF-8, nor safe for a terminal.
pub(crate) struct Text<'a>(pub &'a [u8]);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match str::from_utf8(self.0) {
            Ok("") => f.write_str("\"\""),
            Ok(text) if !text.contains(char::is_control) => f.write_str(text),
            _ => self.0.escape_ascii().fmt(f),
        }
    }
}

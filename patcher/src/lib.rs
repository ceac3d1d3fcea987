//! Edits the dynamic metadata of ELF files, at the cost of the metadata and without breaking them.

mod edits;
pub mod inspect;
pub mod shrink;

pub use edits::{Edits, Position, RenamedVersions, RunPathEdit, RunPathTag};

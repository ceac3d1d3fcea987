//! AMD GPU targets, HIP fat binaries and hipBLASLt's ExtOp library.

mod error;
pub mod extop;
mod gfx;

pub use error::Error;
pub use gfx::{Family, Missing, Packaging, Selection, Target, UnknownTarget};

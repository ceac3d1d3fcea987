//! AMD GPU targets, HIP fat binaries and hipBLASLt's ExtOp library.

mod gfx;

pub use gfx::{Family, Missing, Packaging, Selection, Target, UnknownTarget};

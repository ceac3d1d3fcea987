//! The manifest: what a user asks to have in a bundle.

mod fixup;
mod keys;
mod lookup;
mod parse;
mod settings;
mod source;

pub(crate) use fixup::Fixup;
pub use keys::Manifest;
pub use lookup::Lookup;
pub(crate) use settings::{NEUTRAL_SHIM, Settings};
pub use source::Source;
pub(crate) use source::{Origin, expand};

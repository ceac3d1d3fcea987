//! GPU targets, fat binaries and the ExtOp library.

mod extop;
pub mod fixture;
mod gfx;
mod properties;
mod refusals;
mod show;
mod slim;

modules![extop, gfx, properties, refusals, show, slim];

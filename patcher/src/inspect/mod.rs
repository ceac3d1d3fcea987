//! Judging a file without running it: its structure, and the libraries that it would load.

mod check;

pub use check::{Finding, Verdict, check};

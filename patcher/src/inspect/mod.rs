//! Judging a file without running it: its structure, and the libraries that it would load.

mod check;
mod newest;
mod resolve;
mod token;

pub use check::{Finding, Verdict, check, check_file};
pub use newest::newest_version;
#[doc(hidden)]
pub use resolve::cache::Cache;
pub use resolve::{Dependency, Object, Place, Reason, Resolution, Resolver, Tree};

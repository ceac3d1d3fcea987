//! Decides which GPU code stays, and cuts the rest out of files, directories and wheels.
//!
//! [`Gpus`] says what to keep, [`slim()`] cuts some inputs down to that, and [`Usage`] says where an
//! input's bytes are.
//!
//! ```no_run
//! use elfpatch_slim::{Gpus, Options, slim};
//!
//! let mut gpus = Gpus::default();
//! gpus.choose("gfx", "gfx1100")?;
//! let outcome = slim(&[".venv".into()], &gpus, &Options::default(), &())?;
//! println!("{} files are gone", outcome.reports[0].deleted.len());
//! # Ok::<(), elfpatch_slim::Error>(())
//! ```

mod apply;
mod code;
mod containers;
mod decide;
mod error;
#[doc(hidden)]
pub mod fuzz;
mod gpus;
mod lock;
mod names;
mod on_disk;
mod options;
mod owners;
mod records;
mod report;
mod run;
mod sites;
mod survey;
mod tally;
mod tree;
mod unopened;
mod usage;
mod vendors;

pub use code::{Problem, Sign, Target, Targets};
pub use error::Error;
pub use gpus::{Cut, Gpus};
pub use options::Options;
pub use owners::{own_files_around, owner, owner_of_distribution};
pub use report::{Outcome, Report};
pub use run::slim;
pub use tree::BUNDLE_RECORD;
pub use usage::{Share, Usage};
pub use vendors::cuda_targets;

//! Turns vendor packages into a small, relocatable, checked runtime directory.
//!
//! A [`Manifest`] describes a bundle, and [`bundle`] makes it. [`check`] judges one, [`why`] explains
//! its files, and [`run()`] watches a command use it.
//!
//! ```no_run
//! use elfpatch_bundler::{Manifest, Options, Preset, Source, bundle};
//!
//! let mut manifest = Manifest::default();
//! manifest.preset = Some(Preset::Rocm);
//! manifest.gfx = Some("gfx1100".parse()?);
//! manifest.libs.push("librocblas.so".parse()?);
//! manifest.sources.push(Source::path("/opt/rocm"));
//! let report = bundle(&manifest, "runtime".as_ref(), &Options::default(), &())?;
//! println!("{} files", report.kept.len());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod audit;
mod elf;
mod error;
#[doc(hidden)]
pub mod fuzz;
mod glob;
mod interpose;
mod make;
mod record;
mod values;
mod vendor;

#[doc(hidden)]
pub use audit::LinkInputs;
pub use audit::{Chain, Environment, Finding, Verdict, check, own_loader, why};
pub use audit::{Dispatched, Kernel, OutsideLibrary, RunReport, Supplier, run, run_on_several};
pub use elfpatch_archive::{Observer, Unpacked};
pub use elfpatch_fetch::for_display;
pub use elfpatch_probe::Gpu;
pub use error::Error;
pub use glob::{BadGlob, NameGlob, PathGlob, Pattern};
pub use interpose::{Interposition, ShimLibrary};
#[doc(hidden)]
pub use make::Downloads;
pub use make::{Download, Dropped, Reason, Report, Status};
pub use make::{Lookup, Manifest, Options, Source, bundle, bundle_each_gfx};
pub use record::{Cause, Entry, HostLibrary, Oldest, Relation, Role};
pub use vendor::Preset;

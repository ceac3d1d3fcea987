//! `elfpatch shim`.

use std::path::PathBuf;

use elfpatch_shim::Shim;

use super::image::{Origin, vendor_parser};
use crate::failure::Outcome;
use crate::ui::Ui;

/// Write the shim library into a directory, which becomes its sandbox
#[derive(clap::Args)]
#[command(after_help = "Example:\n  elfpatch shim rocm runtime/lib")]
pub struct Args {
    /// Which shim
    #[arg(value_parser = vendor_parser())]
    vendor: Shim,

    /// The directory, created if need be
    #[arg(required_unless_present = "print_map")]
    dir: Option<PathBuf>,

    /// Instead, print the map that renames each hooked function, for `rename-sym --map`
    #[arg(long, conflicts_with_all = ["dir", "shim_file"])]
    print_map: bool,

    #[command(flatten)]
    origin: Origin,

    /// Say what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Flush the file to the disk
    #[arg(long)]
    sync: bool,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    match args.dir {
        Some(dir) => args.origin.load(args.vendor)?.install(&dir, args.dry_run, args.sync, ui),
        None => {
            args.vendor.renames().iter().try_for_each(|(old, new)| ui.line(format!("{old} {new}")))
        }
    }
}

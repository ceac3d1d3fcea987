//! `elfpatch add-needed`.

use elfpatch_patcher::{Edits, Position};

use super::bytes::Name;
use super::target::Target;
use crate::failure::Outcome;
use crate::ui::Ui;

/// Make files need a library, before their others
#[derive(clap::Args)]
#[command(after_help = "Example:\n  elfpatch add-needed libzmlxrocm.so.0 librocblas.so.4")]
pub struct Args {
    /// The library, as the loader is to look it up
    lib: Name,

    /// Put it behind the other needed libraries
    #[arg(long)]
    last: bool,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    let position = if args.last { Position::Last } else { Position::First };
    args.target.edit(Edits::new().add_needed(args.lib.0, position), ui)
}

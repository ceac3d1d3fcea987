//! `elfpatch remove-needed`.

use elfpatch_patcher::Edits;

use super::bytes::Name;
use super::target::{Strict, Target};
use crate::failure::Outcome;
use crate::ui::Ui;

/// Make files no longer need a library, nor its symbol versions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  elfpatch remove-needed libroctx64.so.4 librocblas.so.4")]
pub struct Args {
    /// The library, as `elfpatch show` lists it
    lib: Name,

    #[command(flatten)]
    strict: Strict,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    args.target.edit(Edits::new().remove_needed(args.lib.0).strict(args.strict.strict), ui)
}

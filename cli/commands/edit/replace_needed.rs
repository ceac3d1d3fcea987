//! `elfpatch replace-needed`.

use elfpatch_patcher::Edits;

use super::bytes::Name;
use super::target::{Strict, Target};
use crate::failure::Outcome;
use crate::ui::Ui;

/// Make files need one library in place of another
#[derive(clap::Args)]
#[command(after_help = "Example:\n  elfpatch replace-needed libz.so.1 libz-9f3c.so.1 libplugin.so")]
pub struct Args {
    /// The library that is needed now
    old: Name,

    /// The library to need instead
    new: Name,

    #[command(flatten)]
    strict: Strict,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    args.target
        .edit(Edits::new().replace_needed(args.old.0, args.new.0).strict(args.strict.strict), ui)
}

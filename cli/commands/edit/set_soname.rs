//! `elfpatch set-soname`.

use elfpatch_patcher::Edits;

use super::bytes::Name;
use super::target::Target;
use crate::failure::Outcome;
use crate::ui::Ui;

/// Set the name that a library is known by
#[derive(clap::Args)]
#[command(after_help = "Example:\n  elfpatch set-soname libz-9f3c.so.1 libz-9f3c.so.1")]
pub struct Args {
    /// The new soname
    name: Name,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    args.target.edit(Edits::new().set_soname(args.name.0), ui)
}

//! `elfpatch clear-version`.

use elfpatch_patcher::Edits;

use super::bytes::Name;
use super::target::{Strict, Target};
use crate::failure::Outcome;
use crate::ui::Ui;

/// Make a dynamic symbol unversioned
#[derive(clap::Args)]
#[command(after_help = "Example:\n  elfpatch clear-version memcpy libplugin.so")]
pub struct Args {
    /// The symbol, without its @VERSION
    symbol: Name,

    #[command(flatten)]
    strict: Strict,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    args.target.edit(Edits::new().clear_version(args.symbol.0).strict(args.strict.strict), ui)
}

//! `elfpatch execstack`.

use elfpatch_patcher::Edits;

use super::target::Target;
use crate::failure::Outcome;
use crate::ui::Ui;

/// Set or clear the request for an executable stack
#[derive(clap::Args)]
#[command(after_help = "Example:\n  elfpatch execstack clear libamdhip64.so.6")]
pub struct Args {
    /// What to do with the request
    action: Action,

    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Action {
    /// Ask for an executable stack
    Set,
    /// Do not. From glibc 2.41 on, `dlopen` refuses a library that asks
    Clear,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    args.target.edit(Edits::new().execstack(args.action == Action::Set), ui)
}

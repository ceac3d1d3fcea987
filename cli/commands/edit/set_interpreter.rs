//! `elfpatch set-interpreter`.

use elfpatch_patcher::Edits;

use super::bytes::Name;
use super::target::Target;
use crate::failure::Outcome;
use crate::ui::Ui;

/// Set the dynamic loader that starts a program
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  elfpatch set-interpreter /opt/glibc/lib/ld-linux-x86-64.so.2 bin/ptxas"
)]
pub struct Args {
    /// The loader's path where the program will run
    path: Name,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    args.target.edit(Edits::new().set_interpreter(args.path.0), ui)
}

//! `elfpatch completions`.

use clap::CommandFactory;

use crate::args::Cli;
use crate::failure::Outcome;
use crate::ui::Ui;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  elfpatch completions fish > ~/.config/fish/completions/elfpatch.fish"
)]
pub struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "elfpatch", &mut script);
    ui.bytes(&script)
}

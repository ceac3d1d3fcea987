//! The `elfpatch` program: arguments in, library calls, output.

mod args;
mod commands;
mod failure;
mod patchelf;
mod ui;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let cli = match patchelf::Command::from_env() {
        Some(command) => args::Cli { command: command.into(), quiet: false },
        None => args::Cli::parse(),
    };
    let ui = ui::Ui::new(cli.quiet);
    match cli.command.run(&ui) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(&ui),
    }
}

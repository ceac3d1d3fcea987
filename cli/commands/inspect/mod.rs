//! The commands that only read.

mod check;

use crate::failure::Outcome;
use crate::ui::Ui;

/// The version of the `--json` output. Fields may be added without changing it.
const FORMAT_VERSION: u32 = 1;

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::Args),
}

impl Command {
    pub fn run(self, ui: &Ui) -> Outcome {
        match self {
            Self::Check(args) => check::run(args, ui),
        }
    }
}

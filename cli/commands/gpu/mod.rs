//! The commands for AMD GPU code.

mod gfx;

use crate::failure::Outcome;
use crate::ui::Ui;

#[derive(clap::Subcommand)]
pub enum Command {
    Gfx(gfx::Args),
}

impl Command {
    pub fn run(self, ui: &Ui) -> Outcome {
        match self {
            Self::Gfx(args) => gfx::run(args, ui),
        }
    }
}

//! The commands for AMD GPU code.

use crate::failure::Outcome;
use crate::ui::Ui;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _ui: &Ui) -> Outcome {
        match self {}
    }
}

//! The commands that put the shim to work.

use crate::failure::Outcome;
use crate::ui::Ui;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _ui: &Ui) -> Outcome {
        match self {}
    }
}

//! The commands for AMD GPU code.

mod extop;
mod gfx;

use std::collections::BTreeSet;
use std::path::Path;

use elfpatch_amdgpu::{Missing, Selection, Target};

use crate::failure::Outcome;
use crate::ui::Ui;

#[derive(clap::Subcommand)]
pub enum Command {
    Extop(extop::Args),
    Gfx(gfx::Args),
}

impl Command {
    pub fn run(self, ui: &Ui) -> Outcome {
        match self {
            Self::Extop(args) => extop::run(args, ui),
            Self::Gfx(args) => gfx::run(args, ui),
        }
    }
}

/// Fails if a file that has code for these targets cannot serve `--gfx`, or returns the warnings.
fn judge(gfx: &Selection, file: &Path, has: &BTreeSet<Target>) -> Result<Vec<Missing>, Missing> {
    let findings = gfx.judge([(file.display(), has)]).into_iter();
    findings.map(|missing| if missing.fatal { Err(missing) } else { Ok(missing) }).collect()
}

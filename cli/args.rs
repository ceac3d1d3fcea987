//! The top of the command line. Each command's own arguments live with the command.

use crate::commands::Command;

/// Make vendor binaries run from a directory you choose
#[derive(clap::Parser)]
#[command(
    name = "elfpatch",
    version,
    max_term_width = 100,
    after_help = "Example:\n  elfpatch interpose --shim rocm runtime/lib/librocblas.so.4"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Print only results, warnings and errors: no progress, colour or summaries
    #[arg(short, long, global = true, display_order = 900)]
    pub quiet: bool,
}

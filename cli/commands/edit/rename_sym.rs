//! `elfpatch rename-sym`.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use elfpatch_patcher::{Edits, RenamedVersions, parse_rename_map};

use super::target::{Strict, Target, Writing};
use crate::failure::{Failure, Outcome};
use crate::ui::Ui;

/// Rename dynamic symbols, imported or defined
#[derive(clap::Args)]
#[command(
    override_usage = "elfpatch rename-sym [OPTIONS] <OLD> <NEW> <FILE>...\n       \
                      elfpatch rename-sym [OPTIONS] --map <MAP> <FILE>...",
    after_help = "Example:\n  elfpatch rename-sym dlopen zmlxrocm_dlopen libhiprtc.so.6"
)]
pub struct Args {
    /// OLD and NEW, unless there is a map, and then the programs and shared libraries to edit
    #[arg(value_name = "ARG", required = true)]
    words: Vec<PathBuf>,

    /// Take the renames from this file, with `OLD NEW` on each line (`-` is standard input)
    #[arg(long)]
    map: Option<PathBuf>,

    /// Keep each symbol's version, even one from the C library
    #[arg(long, conflicts_with = "clear_version")]
    keep_version: bool,

    /// Clear each symbol's version, wherever it is from
    #[arg(long)]
    clear_version: bool,

    #[command(flatten)]
    strict: Strict,

    #[command(flatten)]
    writing: Writing,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    let mut edits = Edits::new();
    let mut words = args.words.into_iter();
    match &args.map {
        Some(map) => add_map(map, &mut edits, ui)?,
        None => {
            let mut name = || {
                words
                    .next()
                    .map(|word| word.into_os_string().into_vec())
                    .filter(|name| !name.is_empty())
            };
            let Some((old, new)) = name().zip(name()).filter(|_| words.len() > 0) else {
                return Err(Failure::Usage(
                    "expected OLD NEW FILE..., or --map MAP FILE...".into(),
                ));
            };
            edits.rename_symbol(old, new);
        }
    }
    edits.strict(args.strict.strict).renamed_versions(
        match (args.keep_version, args.clear_version) {
            (true, _) => RenamedVersions::Keep,
            (_, true) => RenamedVersions::Clear,
            _ => RenamedVersions::Auto,
        },
    );
    Target { files: words.collect(), writing: args.writing }.edit(&edits, ui)
}

pub fn add_map(path: &Path, edits: &mut Edits, ui: &Ui) -> Outcome {
    let failed = |cause: String| Failure::Error(format!("{}: {cause}", path.display()));
    let text = std::fs::read(if path == Path::new("-") { Path::new("/dev/stdin") } else { path });
    let text = text.map_err(|error| failed(format!("cannot read the map: {error}")))?;
    let renames = parse_rename_map(&text).map_err(|error| failed(error.to_string()))?;
    if renames.is_empty() {
        ui.warn(format!("{}: the map has no renames", path.display()));
    }
    for (old, new) in renames {
        edits.rename_symbol(old, new);
    }
    Ok(())
}

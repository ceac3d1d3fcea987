//! `elfpatch edit`.

use std::path::PathBuf;

use elfpatch_patcher::{Edits, Position, RenamedVersions, RunPathEdit};

use super::bytes::{Bytes, Name};
use super::target::{Strict, Target};
use super::{execstack, rename_sym, rpath};
use crate::failure::Outcome;
use crate::ui::Ui;

/// Make any number of edits in one write
///
/// Whatever the order of the options, libraries are removed, then replaced, then added. The run path
/// is removed, set, added to, then shrunk. Versions are cleared before symbols are renamed.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  elfpatch edit --set-soname libx.so.1 --set-rpath '$ORIGIN' --add-needed libz.so.1 libx.so.1"
)]
pub struct Args {
    #[command(flatten)]
    wanted: Wanted,

    /// What a rename does with a symbol's version [default: clear only the C library's]
    #[arg(long, value_name = "POLICY")]
    renamed_versions: Option<Versions>,

    /// With --shrink-rpath, also drop entries that start with none of these, separated by colons
    #[arg(long, value_name = "PREFIXES", requires = "shrink_rpath")]
    allowed_prefixes: Option<Bytes>,

    #[command(flatten)]
    strict: Strict,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Wanted {
    /// Need this library, before the others
    #[arg(long, value_name = "LIB")]
    add_needed: Vec<Name>,

    /// Need this library, behind the others
    #[arg(long, value_name = "LIB")]
    add_needed_last: Vec<Name>,

    /// No longer need this library
    #[arg(long, value_name = "LIB")]
    remove_needed: Vec<Name>,

    /// Need NEW in place of OLD
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    replace_needed: Vec<Name>,

    /// Set the soname
    #[arg(long, value_name = "NAME")]
    set_soname: Option<Name>,

    /// Set the dynamic loader
    #[arg(long, value_name = "PATH")]
    set_interpreter: Option<Name>,

    /// Replace the run path
    #[arg(long, value_name = "PATHS")]
    set_rpath: Option<Bytes>,

    /// Add to the end of the run path
    #[arg(long, value_name = "PATHS")]
    add_rpath: Vec<Bytes>,

    /// Remove the run path
    #[arg(long)]
    remove_rpath: bool,

    /// Drop the run path's absolute entries that provide none of the needed libraries
    #[arg(long)]
    shrink_rpath: bool,

    /// The tag that holds the run path
    #[arg(long, value_name = "TAG")]
    rpath_tag: Option<rpath::Tag>,

    /// Rename a dynamic symbol
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    rename_sym: Vec<Name>,

    /// Rename the symbols in this file, which has `OLD NEW` on each line
    #[arg(long, value_name = "MAP")]
    rename_map: Vec<PathBuf>,

    /// Make a symbol unversioned
    #[arg(long, value_name = "SYMBOL")]
    clear_version: Vec<Name>,

    /// Set or clear the request for an executable stack
    #[arg(long, value_name = "ACTION")]
    execstack: Option<execstack::Action>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Versions {
    Keep,
    Clear,
}

pub fn run(args: Args, ui: &Ui) -> Outcome {
    let Args { wanted, renamed_versions, allowed_prefixes, strict, target } = args;
    let mut edits = Edits::new();
    let first = wanted.add_needed.into_iter().map(|lib| (lib, Position::First));
    for (lib, position) in
        first.chain(wanted.add_needed_last.into_iter().map(|lib| (lib, Position::Last)))
    {
        edits.add_needed(lib.0, position);
    }
    for lib in wanted.remove_needed {
        edits.remove_needed(lib.0);
    }
    for [old, new] in wanted.replace_needed.as_chunks().0 {
        edits.replace_needed(&old.0[..], &new.0[..]);
    }
    if let Some(name) = wanted.set_soname {
        edits.set_soname(name.0);
    }
    if let Some(path) = wanted.set_interpreter {
        edits.set_interpreter(path.0);
    }

    let run_path = (wanted.remove_rpath.then_some(RunPathEdit::Remove).into_iter())
        .chain(wanted.set_rpath.map(|paths| RunPathEdit::Set(paths.0)))
        .chain(wanted.add_rpath.into_iter().map(|paths| RunPathEdit::Append(paths.0)))
        .chain(wanted.shrink_rpath.then(|| rpath::shrink(allowed_prefixes)));
    for step in run_path {
        edits.run_path(step);
    }
    rpath::choose_tag(wanted.rpath_tag, &mut edits);

    for [old, new] in wanted.rename_sym.as_chunks().0 {
        edits.rename_symbol(&old.0[..], &new.0[..]);
    }
    for map in &wanted.rename_map {
        rename_sym::add_map(map, &mut edits, ui)?;
    }
    for symbol in wanted.clear_version {
        edits.clear_version(symbol.0);
    }
    if let Some(action) = wanted.execstack {
        edits.execstack(action == execstack::Action::Set);
    }
    edits.strict(strict.strict).renamed_versions(match renamed_versions {
        Some(Versions::Keep) => RenamedVersions::Keep,
        Some(Versions::Clear) => RenamedVersions::Clear,
        None => RenamedVersions::Auto,
    });
    target.edit(&edits, ui)
}

//! `elfpatch interpose`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use elfpatch_patcher::{Edits, Info, Kind, Options, Position, RunPathEdit, RunPathTag, patch_file};
use elfpatch_shim::Shim;

use super::image::{Image, Origin, directory_of, vendor_parser};
use crate::commands::edit::target::Target;
use crate::failure::{Failure, Outcome};
use crate::ui::Ui;

/// Send files' library and data lookups into a sandbox, through the shim
///
/// Puts the shim in the sandbox. Then, in one write to each file: adds the shim as needed, renames
/// each hooked function that the file imports, and puts the sandbox first in DT_RPATH.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  elfpatch interpose --shim rocm --sandbox runtime runtime/lib/librocblas.so.4"
)]
pub struct Args {
    /// Which shim
    #[arg(long, value_name = "VENDOR", value_parser = vendor_parser())]
    shim: Shim,

    /// The directory that lookups go to [default: that of FILE, or of OUT]
    #[arg(long, value_name = "DIR")]
    sandbox: Option<PathBuf>,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    target: Target,
}

pub fn run(mut args: Args, ui: &Ui) -> Outcome {
    args.target.writing.verbose = true;
    let target = &args.target;
    let options = target.options()?;
    let sandbox = args.sandbox.as_deref().map_or_else(|| default_sandbox(target), Ok)?;
    let image = args.origin.load(args.shim)?;

    let mut failed = false;
    let mut recipes = HashMap::new();
    for (path, recipe) in
        target.each(|path| recipe(path, target.writing.output.as_deref(), sandbox, &image))
    {
        match recipe {
            Ok(Some(edits)) => drop(recipes.insert(path, edits)),
            Ok(None) => ui.status(format!("{}: skipped, as it is a shim", path.display()))?,
            Err(failure) => {
                failure.report(ui);
                failed = true;
            }
        }
    }
    // The shim comes first, so that no file ever needs a library that is not there.
    if !recipes.is_empty() {
        image.install(sandbox, target.writing.dry_run, target.writing.sync, ui)?;
    }
    for (path, result) in
        target.each(|path| recipes.get(path).map(|edits| patch_file(path, edits, &options)))
    {
        if let Some(result) = result {
            failed |= !target.report(path, result, ui)?;
        }
    }
    if failed { Err(Failure::Reported) } else { Ok(()) }
}

fn default_sandbox(target: &Target) -> Outcome<&Path> {
    let first = directory_of(target.writing.output.as_ref().unwrap_or(&target.files[0]));
    let mut others = target.files[1..].iter().map(|file| directory_of(file));
    match others.find(|&dir| dir != first && resolve(dir) != resolve(first)) {
        None => Ok(first),
        Some(other) => Err(Failure::Usage(format!(
            "the files are in several directories ({} and {}); choose one with --sandbox",
            first.display(),
            other.display()
        ))),
    }
}

/// The edits for one file, known to apply. A shim gets none.
fn recipe(
    path: &Path,
    output: Option<&Path>,
    sandbox: &Path,
    image: &Image,
) -> Outcome<Option<Edits>> {
    let failed = |cause: String| Failure::Error(format!("{}: {cause}", path.display()));
    let info = Info::read(path)?;
    if Shim::ALL.iter().any(|shim| info.soname.as_deref() == Some(shim.soname().as_bytes())) {
        return Ok(None);
    }
    let is_needed = |shim: &&Shim| info.needed.iter().any(|name| name == shim.soname().as_bytes());
    if let Some(other) = Shim::ALL.iter().filter(|&&shim| shim != image.shim).find(is_needed) {
        return Err(failed(format!(
            "its calls go to the {other} shim already; start from the original file"
        )));
    }
    if info.machine != image.machine {
        let (ours, theirs) = (image.machine, info.machine);
        return Err(failed(format!(
            "is for {theirs}, and the shim for {ours}; give one for {theirs} with --shim-file"
        )));
    }

    let mut edits = Edits::new();
    edits.add_needed(image.shim.soname(), Position::First).run_path_tag(RunPathTag::Rpath);
    for &(hook, export) in image.shim.renames() {
        edits.redirect_import(hook, export);
    }
    // A program's `$ORIGIN` is where the file really is. A library's is where the name that it was
    // loaded by is, which may be a symlink from elsewhere.
    let written = output.unwrap_or(path);
    let real = resolve(written);
    let named = (info.kind == Kind::Library).then(|| resolve(directory_of(written)));
    for origin in [directory_of(&real)].into_iter().chain(named.as_deref()) {
        let entry = from_origin(origin, &resolve(sandbox)).ok_or_else(|| {
            failed(format!(
                "a run path cannot spell the `:` or `$` on the way to {}; rename it",
                sandbox.display()
            ))
        })?;
        edits.run_path(RunPathEdit::Prepend(entry));
    }
    patch_file(path, &edits, &Options::new().dry_run(true).output(written))?;
    Ok(Some(edits))
}

/// The absolute path without symlinks, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match path.components().next_back() {
        Some(Component::Normal(name)) => resolve(directory_of(path)).join(name),
        Some(Component::ParentDir) => directory_of(&resolve(directory_of(path))).to_owned(),
        _ => path.to_owned(),
    })
}

/// The run-path entry that leads from `origin` to `dir`.
fn from_origin(origin: &Path, dir: &Path) -> Option<Vec<u8>> {
    let shared = origin.iter().zip(dir).take_while(|(a, b)| a == b).count();
    let up = origin.iter().skip(shared).map(|_| "..".as_ref());
    let mut entry = PathBuf::from("$ORIGIN");
    entry.extend(up.chain(dir.iter().skip(shared)));
    Some(OsString::from(entry).into_vec())
        .filter(|entry| !entry[1..].iter().any(|byte| b":$".contains(byte)))
}

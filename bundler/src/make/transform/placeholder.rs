//! conda's prefix: the build directory in a package's files, or what an installer has written in its
//! place. A bundle can move, so it gets a fixed prefix, which the shim leads into it.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elfpatch_archive::path;
use elfpatch_archive::text::MAX_TEXT;

use super::bundle::Bundle;
use super::job::Job;
use super::{pkg_config, shell, text};
use crate::error::{Context, Error};
use crate::make::index::Prefix;
use crate::record::{Entry, Role};

/// What serves where a vendor has no prefix, or its prefix does not fit. No directory's name is shorter.
pub const OWN_PREFIX: &str = "/_";

/// The endings of scripts that are sourced or imported, and so need no `#!` line.
const SCRIPT_ENDINGS: [&str; 7] = [".sh", ".bash", ".zsh", ".csh", ".fish", ".py", ".pl"];

fn prefixes<'a>(placeholder: Option<&'a str>, installed_at: &'a [String]) -> Vec<Prefix<'a>> {
    let built = placeholder.map(|path| Prefix { path, is_installed: false });
    let installed = installed_at.iter().map(|path| Prefix { path, is_installed: true });
    built.into_iter().chain(installed).collect()
}

/// Whether a staged file that may be changed has a prefix.
pub fn is_in_a_file(bundle: &Bundle) -> Result<bool, Error> {
    for (path, planned) in &bundle.plan.files {
        if planned.is_unmodified || pkg_config::is_named(path) {
            continue;
        }
        let id = planned.blob();
        let installed_at = &bundle.index.packages[&id.package].installed_at;
        for prefix in prefixes(bundle.index.blobs[&id].placeholder, installed_at) {
            if !prefix.find(&bundle.staged(path))?.is_empty() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub fn has_own_prefix(entry: &Entry) -> bool {
    entry.edits.contains(&edit(OWN_PREFIX))
}

fn edit(new: &str) -> String {
    format!("substituted {new:?} for its placeholder prefix")
}

pub fn replace(job: &mut Job) -> Result<(), Error> {
    if job.blob.has_unknown_prefix {
        job.warn(
            "it names the place from which its conda environment was moved, and conda has no record \
             of that; move it back, or bundle the list from `conda list --explicit --sha256`",
        );
    }
    for old in prefixes(job.blob.placeholder, job.installed_at) {
        replace_prefix(job, old)?;
    }
    Ok(())
}

fn replace_prefix(job: &mut Job, old: Prefix) -> Result<(), Error> {
    let offsets = old.find(job.edit()?)?;
    let settings = job.settings;
    let usual = settings.vendor.install_prefix.as_deref().unwrap_or(OWN_PREFIX);
    let may_change = settings.is_hooked() && !job.planned.is_unmodified;
    if offsets.is_empty() || may_change && usual == old.path {
        return Ok(());
    }
    let fitting = [usual, OWN_PREFIX].into_iter().find(|new| new.len() <= old.path.len());
    let Some(fitting) = fitting.filter(|_| may_change) else {
        warn_of_old_prefix(job, old);
        return Ok(());
    };
    let Some(text) = as_text(job)? else {
        job.entry.edits.push(edit(fitting));
        return overwrite(&job.file, &offsets, old.path, fitting);
    };

    // The kernel, a shell and CMake have no shim.
    if text.starts_with(b"#!") || SCRIPT_ENDINGS.iter().any(|end| job.entry.path.ends_with(end)) {
        return replace_in_script(job, old, text);
    }
    let mut new = usual.to_owned();
    if job.entry.path.ends_with(".cmake") {
        let up = "/..".repeat(path::ancestors(&job.entry.path).count());
        new = format!("${{CMAKE_CURRENT_LIST_DIR}}{up}");
    }
    job.entry.edits.push(edit(&new));
    fs::write(&job.file, substitute(&text, &offsets, old.path, &new)).context("write", &job.file)
}

fn warn_of_old_prefix(job: &mut Job, old: Prefix) {
    job.warn(match old.is_installed {
        true => "it names its conda environment, and may stop working when that is gone",
        false => "it names the directory that its conda package was built in, which does not exist",
    });
}

fn replace_in_script(job: &mut Job, old: Prefix, mut script: Vec<u8>) -> Result<(), Error> {
    let mut offsets = old.find(&job.file)?;
    if script.starts_with(b"#!") && offsets.first().is_some_and(|&first| first <= 3) {
        take_interpreter_from_path(&mut script);
        job.entry.edits.push("made it seek its interpreter in PATH".to_owned());
        fs::write(&job.file, &script).context("write", &job.file)?;
        offsets = old.find(&job.file)?;
    }
    if offsets.is_empty() {
        return Ok(());
    }

    let places = offsets.iter().map(|&start| start as usize..start as usize + old.path.len());
    let is_command = job.blob.executable && path::parent(&job.entry.path) == "bin";
    if is_command && let Some(relocated) = shell::relocate(&script, &Vec::from_iter(places)) {
        job.entry.edits.push("made it find its prefix from its own path".to_owned());
        return fs::write(&job.file, relocated).context("write", &job.file);
    }
    // No host has `OWN_PREFIX`, while the old prefix may still be there.
    let settings = job.settings;
    let Some(new) = &settings.vendor.install_prefix else {
        warn_of_old_prefix(job, old);
        return Ok(());
    };
    if job.planned.role != Role::Dev {
        job.warn(format_args!(
            "it is a script, so no shim leads its {new} into the bundle; change that with a [[fixup]]"
        ));
    }
    job.entry.edits.push(edit(new));
    fs::write(&job.file, substitute(&script, &offsets, old.path, new)).context("write", &job.file)
}

/// Has a script's first line seek its interpreter in PATH, in which `elfpatch env` puts the bundle.
fn take_interpreter_from_path(script: &mut Vec<u8>) {
    let end = memchr::memchr(b'\n', script).unwrap_or(script.len());
    let line = String::from_utf8_lossy(&script[2..end]).into_owned();
    let line = match line.trim().split_once([' ', '\t']) {
        Some((program, options)) => format!("-S {} {options}", path::file_name(program)),
        None => path::file_name(line.trim()).to_owned(),
    };
    script.splice(2..end, format!("/usr/bin/env {line}").into_bytes());
}

fn as_text(job: &mut Job) -> Result<Option<Vec<u8>>, Error> {
    if job.blob.size > MAX_TEXT || job.blob.facts.elf().is_some() {
        return Ok(None);
    }
    Ok(Some(text::read(job)?).filter(|text| !text.contains(&0)))
}

fn substitute(text: &[u8], offsets: &[u64], old: &str, new: &str) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut done = 0;
    for &offset in offsets {
        replaced.extend(&text[done..offset as usize]);
        replaced.extend(new.as_bytes());
        done = offset as usize + old.len();
    }
    replaced.extend(&text[done..]);
    replaced
}

/// Pads `new` with slashes, so that no other byte moves. A linker may have stored another string as
/// the tail of this one, and a compiler may have put its length in the code.
fn overwrite(path: &Path, offsets: &[u64], old: &str, new: &str) -> Result<(), Error> {
    let padded = new.to_owned() + &"/".repeat(old.len() - new.len());
    let file = fs::File::options().write(true).open(path).context("write", path)?;
    for &offset in offsets {
        file.write_all_at(padded.as_bytes(), offset).context("write", path)?;
    }
    Ok(())
}

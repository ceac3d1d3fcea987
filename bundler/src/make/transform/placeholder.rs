//! conda's prefix: the build directory in a package's files, or what an installer has written in its
//! place. A bundle can move, so it gets a fixed prefix, which the shim leads into it.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elfpatch_archive::text::MAX_TEXT;
use elfpatch_archive::{digest, path};

use super::bundle::Bundle;
use super::job::Job;
use super::{pkg_config, text};
use crate::error::{Context, Error};
use crate::record::{Entry, Role};

/// What serves where a vendor has no prefix, or its prefix does not fit. No directory's name is shorter.
pub const OWN_PREFIX: &str = "/_";

/// The most bytes that a name in a path has.
const LONGEST_NAME: u64 = 255;

#[derive(Clone, Copy)]
struct Prefix<'a> {
    path: &'a str,
    /// Whether it is an environment's directory, and not one that a package was built in.
    is_installed: bool,
}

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
            if !find(&bundle.staged(path), prefix)?.is_empty() {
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
    let offsets = find(job.edit()?, old)?;
    let settings = job.settings;
    let usual = settings.vendor.install_prefix.as_deref().unwrap_or(OWN_PREFIX);
    let may_change = settings.is_hooked() && !job.planned.is_unmodified;
    if offsets.is_empty() || may_change && usual == old.path {
        return Ok(());
    }
    let fitting = [usual, OWN_PREFIX].into_iter().find(|new| new.len() <= old.path.len());
    let Some(fitting) = fitting.filter(|_| may_change) else {
        job.warn(match old.is_installed {
            true => "it names its conda environment, and may stop working when that is gone",
            false => {
                "it names the directory that its conda package was built in, which does not exist"
            }
        });
        return Ok(());
    };
    let Some(text) = as_text(job)? else {
        job.entry.edits.push(edit(fitting));
        return overwrite(&job.file, &offsets, old.path, fitting);
    };

    // The kernel, a shell and CMake have no shim.
    let has_interpreter = text.starts_with(b"#!") && offsets[0] <= 3;
    let in_body = offsets.len() > usize::from(has_interpreter);
    let mut new = usual.to_owned();
    if job.entry.path.ends_with(".cmake") {
        let up = "/..".repeat(path::ancestors(&job.entry.path).count());
        new = format!("${{CMAKE_CURRENT_LIST_DIR}}{up}");
    } else if text.starts_with(b"#!") && in_body && job.planned.role != Role::Dev {
        job.warn(format_args!(
            "it is a script, so no shim leads its {new} into the bundle; change that with a [[fixup]]"
        ));
    }
    let mut text = substitute(&text, &offsets, old.path, &new);
    if has_interpreter {
        take_interpreter_from_path(&mut text);
    }
    job.entry.edits.push(edit(&new));
    fs::write(&job.file, text).context("write", &job.file)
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

/// The offsets at which a file has `prefix`, other than as a part of another path.
fn find(file: &Path, prefix: Prefix) -> Result<Vec<u64>, Error> {
    let mut offsets = Vec::new();
    let mut free_from = 0;
    for (offset, _) in digest::find_all(file, &[prefix.path])? {
        let end = offset + prefix.path.len() as u64;
        let goes_on = digest::string_at(file, end, 1)?.iter().any(is_in_name);
        let is_other = goes_on || prefix.is_installed && ends_a_path(file, offset)?;
        if offset >= free_from && !is_other {
            offsets.push(offset);
            free_from = end;
        }
    }
    Ok(offsets)
}

/// Whether a slash and a name come before `offset`, as `/bin` does before `/env` in `/usr/bin/env`.
fn ends_a_path(path: &Path, offset: u64) -> Result<bool, Error> {
    let start = offset.saturating_sub(LONGEST_NAME + 1);
    let mut before = vec![0; (offset - start) as usize];
    let file = fs::File::open(path).context("read", path)?;
    file.read_exact_at(&mut before, start).context("read", path)?;
    let name = before.iter().rev().take_while(|&byte| is_in_name(byte)).count();
    Ok(name > 0 && before[..before.len() - name].ends_with(b"/"))
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(byte)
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

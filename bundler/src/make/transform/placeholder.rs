//! conda's prefix: the build directory in a package's files, or what an installer has written in its
//! place. A bundle can move, so it gets the vendor's usual prefix, which the shim leads into it.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elfpatch_archive::digest;
use elfpatch_archive::text::MAX_TEXT;

use super::job::Job;
use super::text;
use crate::error::{Context, Error};

pub fn replace(job: &mut Job) -> Result<(), Error> {
    if job.blob.has_unknown_prefix {
        job.warn(
            "it names the place from which its conda environment was moved, and conda has no record \
             of that; move it back, or bundle the list from `conda list --explicit --sha256`",
        );
    }
    let installed_at = job.installed_at.iter().map(String::as_str);
    for old in job.blob.placeholder.into_iter().chain(installed_at) {
        replace_prefix(job, old)?;
    }
    Ok(())
}

fn replace_prefix(job: &mut Job, old: &str) -> Result<(), Error> {
    let offsets = find(job.edit()?, old)?;
    if offsets.is_empty() {
        return Ok(());
    }
    let may_change = job.settings.is_hooked() && !job.planned.is_unmodified;
    let new = job.settings.vendor.install_prefix.as_deref().filter(|_| may_change);
    match (new, as_text(job)?) {
        (Some(new), _) if new == old => return Ok(()),
        (Some(new), Some(text)) => substitute(&job.file, &text, &offsets, old, new)?,
        (Some(new), None) if new.len() <= old.len() => overwrite(&job.file, &offsets, old, new)?,
        _ => {
            job.warn(match job.blob.placeholder {
                Some(built_in) if built_in == old => {
                    "it names the directory that its conda package was built in, which does not exist"
                }
                _ => "it names its conda environment, and may stop working when that is gone",
            });
            return Ok(());
        }
    }
    job.entry
        .edits
        .extend(new.map(|new| format!("substituted {new:?} for its placeholder prefix")));
    Ok(())
}

/// The offsets at which a file has `prefix`, other than as the start of a longer name.
fn find(file: &Path, prefix: &str) -> Result<Vec<u64>, Error> {
    let mut offsets = Vec::new();
    let mut free_from = 0;
    for (offset, _) in digest::find_all(file, &[prefix])? {
        let end = offset + prefix.len() as u64;
        let next = digest::string_at(file, end, 1)?;
        let goes_on = next.iter().any(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
        if offset >= free_from && !goes_on {
            offsets.push(offset);
            free_from = end;
        }
    }
    Ok(offsets)
}

fn as_text(job: &mut Job) -> Result<Option<Vec<u8>>, Error> {
    if job.blob.size > MAX_TEXT || job.blob.facts.elf().is_some() {
        return Ok(None);
    }
    Ok(Some(text::read(job)?).filter(|text| !text.contains(&0)))
}

fn substitute(
    file: &Path,
    text: &[u8],
    offsets: &[u64],
    old: &str,
    new: &str,
) -> Result<(), Error> {
    let mut replaced = Vec::new();
    let mut done = 0;
    for &offset in offsets {
        replaced.extend(&text[done..offset as usize]);
        replaced.extend(new.as_bytes());
        done = offset as usize + old.len();
    }
    replaced.extend(&text[done..]);
    fs::write(file, replaced).context("write", file)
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

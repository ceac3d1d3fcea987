//! Finding conda's prefix in a file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elfpatch_archive::digest;

use crate::error::{Context, Error};

/// The most bytes that a name in a path has.
const LONGEST_NAME: u64 = 255;

#[derive(Clone, Copy)]
pub struct Prefix<'a> {
    pub path: &'a str,
    /// Whether it is an environment's directory, and not one that a package was built in.
    pub is_installed: bool,
}

impl Prefix<'_> {
    /// The offsets at which a file has it, other than as a part of another path.
    pub fn find(self, file: &Path) -> Result<Vec<u64>, Error> {
        let mut offsets = Vec::new();
        let mut free_from = 0;
        for (offset, _) in digest::find_all(file, &[self.path])? {
            if offset >= free_from && self.is_whole_at(file, offset)? {
                offsets.push(offset);
                free_from = offset + self.path.len() as u64;
            }
        }
        Ok(offsets)
    }

    /// Whether its text at `offset` is no part of another path.
    pub(super) fn is_whole_at(self, file: &Path, offset: u64) -> Result<bool, Error> {
        let end = offset + self.path.len() as u64;
        let goes_on = digest::string_at(file, end, 1)?.iter().any(is_in_name);
        let is_other = goes_on || self.is_installed && ends_a_path(file, offset)?;
        Ok(!is_other)
    }
}

/// Whether a slash and a name come before `offset`, as `/bin` does before `/env` in `/usr/bin/env`.
fn ends_a_path(path: &Path, offset: u64) -> Result<bool, Error> {
    let start = offset.saturating_sub(LONGEST_NAME + 1);
    let mut before = vec![0; (offset - start) as usize];
    let file = File::open(path).context("read", path)?;
    file.read_exact_at(&mut before, start).context("read", path)?;
    let name = before.iter().rev().take_while(|&byte| is_in_name(byte)).count();
    Ok(name > 0 && before[..before.len() - name].ends_with(b"/"))
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(byte)
}

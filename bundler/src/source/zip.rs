//! Wheels and other zips. Their members are independent, so they are read in parallel.

use std::cmp::Reverse;
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use zip::ZipArchive;

use super::limits::{self, Budget, MAX_METADATA};
use super::{Body, Contents, Member, Pass, Slice};
use crate::Error;

pub(super) fn read(pass: &Pass, whole: Slice) -> Result<(), Error> {
    let damaged = |error| pass.input.damaged(error);
    let mut archive = ZipArchive::new(whole).map_err(damaged)?;
    limits::entry_count(archive.len()).map_err(|problem| pass.input.error(problem))?;
    let mut budget = Budget::new(pass.input.size);
    let mut largest_first = Vec::new();
    for ordinal in 0..archive.len() {
        let size = archive.by_index_raw(ordinal).map_err(damaged)?.size();
        budget.spend(size).map_err(|problem| pass.input.error(problem))?;
        largest_first.push((Reverse(size), ordinal));
    }
    largest_first.sort_unstable();

    let next = AtomicUsize::new(0);
    vec![archive; rayon::current_num_threads()].into_par_iter().try_for_each(|mut archive| {
        while let Some(&(_, ordinal)) = largest_first.get(next.fetch_add(1, Ordering::Relaxed)) {
            visit(pass, &mut archive, ordinal)?;
        }
        Ok(())
    })
}

fn visit(pass: &Pass, archive: &mut ZipArchive<Slice>, ordinal: usize) -> Result<(), Error> {
    let mut file = archive.by_index(ordinal).map_err(|error| pass.input.damaged(error))?;
    if file.is_dir() {
        return Ok(());
    }
    let path = pass.member_path(file.name_raw())?;
    let body = if file.is_symlink() {
        let mut target = String::new();
        file.take(MAX_METADATA).read_to_string(&mut target).map_err(|e| pass.input.damaged(e))?;
        limits::path_length(target.len()).map_err(|problem| pass.input.error(problem))?;
        Body::Symlink(target)
    } else {
        let executable = file.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
        Body::File { size: file.size(), executable, contents: Contents::Stream(&mut file) }
    };
    (pass.visit)(Member { ordinal, path, body })
}

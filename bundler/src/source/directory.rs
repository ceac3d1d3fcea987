//! Directories. Their files are used where they are.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Body, Contents, Member, Pass, limits, lossy};
use crate::error::{Context, Error};
use crate::manifest::any_matches;

pub(super) fn read(pass: &Pass) -> Result<(), Error> {
    let root = pass.input.path.canonicalize().context("read", &pass.input.path)?;
    let mut top = entries(&root)?;
    let is_vendors = |(name, _): &(String, _)| any_matches(&pass.manifest.site_packages, name);
    if top.iter().any(is_vendors) {
        top.retain(is_vendors);
    }
    let mut walk = Walk { pass, open: vec![root.clone()], root, ordinal: 0 };
    top.into_iter().try_for_each(|(name, file)| walk.entry(name, file))
}

struct Walk<'a> {
    pass: &'a Pass<'a>,
    root: PathBuf,
    /// The directories that are being walked, the outermost first.
    open: Vec<PathBuf>,
    ordinal: usize,
}

impl Walk<'_> {
    fn entry(&mut self, path: String, file: PathBuf) -> Result<(), Error> {
        self.ordinal += 1;
        limits::entry_count(self.ordinal).map_err(|problem| self.pass.input.error(problem))?;
        let metadata = file.symlink_metadata().context("read", &file)?;
        let body = if metadata.is_symlink() {
            let target = file.read_link().context("read", &file)?;
            // In an unpacked root file system, an absolute link means the root's own file.
            let rooted = target.strip_prefix("/").is_ok_and(|rest| self.root.join(rest).exists());
            match file.canonicalize() {
                Ok(real) if !rooted => match real.strip_prefix(&self.root) {
                    Ok(inner) => Body::Symlink(format!("/{}", lossy(inner))),
                    // Bazel and Nix make directories of links to the real files.
                    Err(_) => return self.entry(path, real),
                },
                _ => Body::Symlink(lossy(&target)),
            }
        } else if metadata.is_file() {
            let executable = metadata.permissions().mode() & 0o111 != 0;
            Body::File { size: metadata.len(), executable, contents: Contents::OnDisk(file) }
        } else if metadata.is_dir() {
            return self.directory(&path, file);
        } else {
            return Ok(());
        };
        (self.pass.visit)(Member { ordinal: self.ordinal, path, body })
    }

    fn directory(&mut self, path: &str, dir: PathBuf) -> Result<(), Error> {
        if self.pass.skip.contains(&dir) || self.open.iter().any(|open| open.starts_with(&dir)) {
            return Ok(());
        }
        let Pass { manifest, input, .. } = self.pass;
        let entries = match entries(&dir) {
            Err(_) if manifest.excludes(input.source, path, &manifest.place(path)) => return Ok(()),
            entries => entries?,
        };
        self.open.push(dir);
        for (name, file) in entries {
            self.entry(format!("{path}/{name}"), file)?;
        }
        self.open.pop();
        Ok(())
    }
}

/// A directory's names and paths, in an order that no file system decides.
fn entries(dir: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir).context("read", dir)? {
        let entry = entry.context("read", dir)?;
        entries.push((lossy(entry.file_name().as_ref()), entry.path()));
    }
    entries.sort_unstable();
    Ok(entries)
}

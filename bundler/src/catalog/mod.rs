//! Every member of every input, and the contents of those that may be kept.
//!
//! An archive is decoded once if all goes well: that pass lists each member and stages, in the
//! scratch directory, the ones that [`Forecast`] expects to be kept. If the plan then wants one
//! that was passed over, [`Catalog::stage`] reads its archive again.

mod forecast;
mod package;
mod staging;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

pub use forecast::Forecast;
use package::{Listed, Package};
pub use staging::Staged;
pub use tree::File;

use crate::manifest::{Manifest, any_matches};
use crate::source::{Body, Identity, Input, Member, Pass, Visitor};
use crate::{Error, Observer, path};

pub struct Catalog<'a> {
    pub manifest: &'a Manifest,
    pub inputs: &'a [Input<'a>],
    /// The inputs that have been read, by their index.
    pub packages: BTreeMap<usize, Package>,
    pub blobs: BTreeMap<BlobId, Blob>,
    scratch: &'a Path,
    skip: &'a [PathBuf],
    observer: &'a dyn Observer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlobId {
    pub input: usize,
    ordinal: usize,
}

/// A regular file of an input.
pub struct Blob {
    /// Its path in the package.
    pub origin: String,
    /// Its path in the bundle, unless it is a library or a licence.
    pub place: String,
    pub size: u64,
    pub executable: bool,
    pub excluded: bool,
    pub staged: Option<Staged>,
}

/// What one pass over an input found.
struct Found<T> {
    input: usize,
    identity: Option<Identity>,
    members: BTreeMap<BlobId, T>,
}

impl<'a> Catalog<'a> {
    pub fn new(
        manifest: &'a Manifest,
        inputs: &'a [Input<'a>],
        scratch: &'a Path,
        skip: &'a [PathBuf],
        observer: &'a dyn Observer,
    ) -> Self {
        let (packages, blobs) = Default::default();
        Self { manifest, inputs, packages, blobs, scratch, skip, observer }
    }

    /// Lists these inputs' members, and stages those that `forecast` expects to be kept.
    pub fn read(&mut self, inputs: &[usize], forecast: &Forecast) -> Result<(), Error> {
        let found = self.pass_over(inputs, |id, member| self.list(id, member, forecast))?;
        found.into_iter().try_for_each(|found| self.add(found))
    }

    /// Stages files that were passed over.
    pub fn stage(&mut self, wanted: &BTreeSet<BlobId>) -> Result<(), Error> {
        let inputs = Vec::from_iter(BTreeSet::from_iter(wanted.iter().map(|id| id.input)));
        self.observer.expect(inputs.iter().map(|&input| self.inputs[input].size).sum());
        let found = self.pass_over(&inputs, |id, member| match member.body {
            Body::File { size, contents, .. }
                if wanted.contains(&id) && self.blobs[&id].size == size =>
            {
                self.stage_one(id, &member.path, size, contents).map(Some)
            }
            _ => Ok(None),
        })?;
        let mut staged = BTreeMap::from_iter(found.into_iter().flat_map(|found| found.members));
        for (id, blob) in self.blobs.iter_mut().filter(|(id, _)| wanted.contains(id)) {
            let changed = || self.inputs[id.input].error("it changed while it was read; try again");
            blob.staged = Some(staged.remove(id).ok_or_else(changed)?);
        }
        Ok(())
    }

    pub fn package(&self, input: usize) -> &str {
        &self.packages[&input].identity.name
    }

    /// Names a file for a message.
    pub fn describe(&self, id: BlobId) -> String {
        let (package, label) = (self.package(id.input), self.inputs[id.input].label.display());
        format!("{package} ({} in {label})", self.blobs[&id].origin)
    }

    /// Reads some inputs at once, and collects what `visit` makes of their members.
    fn pass_over<T: Send>(
        &self,
        inputs: &[usize],
        visit: impl Fn(BlobId, Member) -> Result<Option<T>, Error> + Sync,
    ) -> Result<Vec<Found<T>>, Error> {
        let total: u64 = inputs.iter().map(|&input| self.inputs[input].size).sum();
        let failed = AtomicBool::new(false);
        let pass = |&index: &usize| {
            let (input, members) = (&self.inputs[index], Mutex::new(BTreeMap::new()));
            let visit: Visitor = &|member| {
                if failed.load(Ordering::Relaxed) || self.observer.cancelled() {
                    return Err(Error::Cancelled);
                }
                let id = BlobId { input: index, ordinal: member.ordinal };
                let item = visit(id, member)?;
                members.lock().expect("no holder panics").extend(item.map(|item| (id, item)));
                Ok(())
            };
            let share = input.size as f64 / total.max(1) as f64;
            let Self { manifest, skip, observer, .. } = *self;
            let pass = Pass { input, visit, share, manifest, skip, observer };
            let identity = pass.run().inspect_err(|_| failed.store(true, Ordering::Relaxed))?;
            let members = members.into_inner().expect("no holder panics");
            Ok(Found { input: index, identity, members })
        };
        let mut results: Vec<_> = inputs.par_iter().with_max_len(1).map(pass).collect();
        // The failure comes before the passes that it stopped.
        results.sort_by_key(|result| matches!(result, Err(Error::Cancelled)));
        results.into_iter().collect()
    }

    /// The way of a member: strip, place, exclude, and stage if it is expected to be kept.
    fn list(
        &self,
        id: BlobId,
        member: Member,
        forecast: &Forecast,
    ) -> Result<Option<Listed>, Error> {
        let input = &self.inputs[id.input];
        let Some(origin) = self.strip(input, &member.path) else { return Ok(None) };
        let origin = origin.to_owned();
        Ok(match member.body {
            Body::File { size, executable, contents } => {
                let place = self.manifest.place(&origin);
                let excluded = self.manifest.excludes(input.source, &origin, &place);
                let staged = (!excluded && forecast.expects(input.source, &origin, &place))
                    .then(|| self.stage_one(id, &member.path, size, contents))
                    .transpose()?;
                Some(Listed::File(Blob { origin, place, size, executable, excluded, staged }))
            }
            Body::Symlink(target) => path::follow(path::parent(&member.path), &target)
                .map(|to| self.strip(input, &to).unwrap_or(&to).to_owned())
                .map(|to| Listed::Symlink { origin, to }),
            Body::HardLink(to) => {
                self.strip(input, &to).map(|to| Listed::HardLink { origin, to: to.into() })
            }
        })
    }

    /// A member's path without the source's prefix. Licences are taken from outside it too.
    fn strip<'p>(&self, input: &Input, path: &'p str) -> Option<&'p str> {
        let Some(prefix) = &input.strip_prefix else { return Some(path) };
        prefix.strip(path).or_else(|| {
            let is_license = || any_matches(&self.manifest.licenses, &self.manifest.place(path));
            (input.prefix_is_optional || is_license()).then_some(path)
        })
    }
}

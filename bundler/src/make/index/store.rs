//! Reading the inputs: every member is listed with its facts, and some members' bytes are staged.
//!
//! Which bytes are staged at the first reading is only a cache policy. A miss costs a second reading
//! of that archive, and cannot change a bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use elfpatch_archive::format::{
    Body, Contents, Identity, Member, Pass, Refusal, Stated, Visitor, copy_member,
};
use elfpatch_archive::{Context, Error, Observer};
use rayon::prelude::*;

use super::blob::BlobId;
use super::digests;
use super::facts::Facts;
use super::listing::{Listed, Listing};
use super::staging::Staging;
use crate::make::inputs::Input;

pub struct Store<'a> {
    pub inputs: &'a [Input],
    pub listings: Vec<Listing>,
    staged: Mutex<BTreeMap<BlobId, PathBuf>>,
    /// The digests that staged files have yet to be compared with.
    unverified: Mutex<BTreeMap<BlobId, Stated>>,
    scratch: PathBuf,
    staging: &'a Staging<'a>,
    observer: &'a dyn Observer,
}

impl<'a> Store<'a> {
    pub fn read(
        inputs: &'a [Input],
        scratch: PathBuf,
        staging: &'a Staging<'a>,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let store = Self {
            inputs,
            listings: Vec::new(),
            staged: Mutex::default(),
            unverified: Mutex::default(),
            scratch,
            staging,
            observer,
        };
        let members = Vec::from_iter(inputs.iter().map(|_| Mutex::new(BTreeMap::new())));
        let identities = store.pass_over(
            &Vec::from_iter(0..inputs.len()),
            |id, Member { path, body, .. }| {
                let listed = match body {
                    Body::File { size, executable, contents } => {
                        let expects =
                            |facts: &Facts| staging.expects(&inputs[id.package], &path, facts);
                        Listed::File {
                            size,
                            executable,
                            facts: store.take(id, &path, size, contents, expects)?,
                        }
                    }
                    Body::Directory => Listed::Directory,
                    Body::Symlink(target) => Listed::Symlink(target),
                    Body::HardLink(target) => Listed::HardLink(target),
                };
                members[id.package]
                    .lock()
                    .expect("no holder panics")
                    .insert(id.ordinal, (path, listed));
                Ok(())
            },
        )?;
        let members =
            members.into_iter().map(|members| members.into_inner().expect("no holder panics"));
        let listings = identities
            .into_iter()
            .zip(members)
            .map(|(identity, members)| Listing { identity, members });
        let listings = Vec::from_iter(listings);
        let unverified = Mutex::new(digests_of_blobs(inputs, &listings, staging)?);
        Ok(Self { listings, unverified, ..store })
    }

    /// Makes these members ready for use: staged, and compared with their digests.
    pub fn fill(&self, wanted: impl IntoIterator<Item = BlobId>) -> Result<(), Error> {
        let wanted = BTreeSet::from_iter(wanted);
        self.stage_missed(&wanted)?;
        self.verify(&wanted)
    }

    fn verify(&self, wanted: &BTreeSet<BlobId>) -> Result<(), Error> {
        let take = |id| self.unverified.lock().expect("no holder panics").remove_entry(id);
        let due = Vec::from_iter(wanted.iter().filter_map(take));
        let compare = |(id, digest): (BlobId, Stated)| {
            if self.observer.cancelled() {
                return Err(Error::Cancelled);
            }
            let (member, _) = &self.listings[id.package].members[&id.ordinal];
            digest.verify_copy(&self.inputs[id.package].label, member, &self.path(id))
        };
        // Collected in order, so that the error is the same at any thread count.
        let results: Vec<_> = due.into_par_iter().with_max_len(1).map(compare).collect();
        results.into_iter().collect()
    }

    /// Stages those of `wanted` that were passed over.
    fn stage_missed(&self, wanted: &BTreeSet<BlobId>) -> Result<(), Error> {
        let missed =
            BTreeSet::from_iter(wanted.iter().copied().filter(|&id| self.get(id).is_none()));
        let packages = Vec::from_iter(BTreeSet::from_iter(missed.iter().map(|id| id.package)));
        self.observer.expect(packages.iter().map(|&package| self.inputs[package].size).sum());
        self.pass_over(&packages, |id, member| match member.body {
            Body::File { size, contents, .. }
                if missed.contains(&id)
                    && self.listings[id.package].members[&id.ordinal].0 == member.path =>
            {
                self.take(id, &member.path, size, contents, |_| true).map(drop)
            }
            _ => Ok(()),
        })?;
        match missed.iter().find(|&&id| self.get(id).is_none()) {
            Some(id) => Err(Error::input(&self.inputs[id.package].label, Refusal::Changed)),
            None => Ok(()),
        }
    }

    /// Where a member's bytes are, once [`Store::fill`] has been asked for them.
    pub fn path(&self, id: BlobId) -> PathBuf {
        self.get(id).expect("it is staged")
    }

    /// Whether a file is the store's own copy, and so may be moved or changed.
    pub fn owns(&self, file: &Path) -> bool {
        file.starts_with(&self.scratch)
    }

    fn get(&self, id: BlobId) -> Option<PathBuf> {
        self.staged.lock().expect("no holder panics").get(&id).cloned()
    }

    /// Reads some inputs at once, and returns what each says of itself.
    fn pass_over(
        &self,
        packages: &[usize],
        visit: impl Fn(BlobId, Member) -> Result<(), Error> + Sync,
    ) -> Result<Vec<Option<Identity>>, Error> {
        let total: u64 = packages.iter().map(|&package| self.inputs[package].size).sum();
        let failed = AtomicBool::new(false);
        let pass = |&package: &usize| {
            let visit: Visitor =
                &|member| match failed.load(Ordering::Relaxed) || self.observer.cancelled() {
                    true => Err(Error::Cancelled),
                    false => visit(BlobId { package, ordinal: member.ordinal }, member),
                };
            let input @ Input { path, label, size, .. } = &self.inputs[package];
            let (share, scope) = (*size as f64 / total.max(1) as f64, &self.staging.scope(input));
            let pass = Pass { path, label, visit, share, scope, observer: self.observer };
            pass.run().inspect_err(|_| failed.store(true, Ordering::Relaxed))
        };
        let mut results: Vec<_> = packages.par_iter().with_max_len(1).map(pass).collect();
        // The failure comes before the passes that it stopped.
        results.sort_by_key(|result| matches!(result, Err(Error::Cancelled)));
        results.into_iter().collect()
    }

    /// Finds a member's facts, and stages it if `keep` says so. An ELF file is staged at least until
    /// its facts are known, since its tables may lie anywhere in it.
    fn take(
        &self,
        id: BlobId,
        path: &str,
        size: u64,
        contents: Contents,
        keep: impl Fn(&Facts) -> bool,
    ) -> Result<Facts, Error> {
        let (mut start, start_size) = (Vec::new(), Facts::start_size(path, size));
        let (file, facts) = match contents {
            Contents::OnDisk(file) => {
                let facts = match fs::File::open(&file)
                    .and_then(|file| file.take(start_size).read_to_end(&mut start))
                {
                    Ok(_) => Facts::of_start(path, &start),
                    Err(error) => {
                        Some(Facts::Unreadable { problem: format!("cannot read it: {error}") })
                    }
                };
                (file, facts)
            }
            Contents::Stream(stream) => {
                stream
                    .take(start_size)
                    .read_to_end(&mut start)
                    .map_err(|error| self.refuse(id, error))?;
                match Facts::of_start(path, &start) {
                    Some(facts) if !keep(&facts) => return Ok(facts),
                    facts => (self.spool(id, &mut start.chain(stream), size)?, facts),
                }
            }
        };
        let facts = facts.unwrap_or_else(|| Facts::of_elf(&file));
        if self.owns(&file) && !keep(&facts) {
            fs::remove_file(&file).context("remove", &file)?;
        } else {
            self.staged.lock().expect("no holder panics").insert(id, file);
        }
        Ok(facts)
    }

    /// Copies a member into scratch space.
    fn spool(&self, id: BlobId, from: &mut dyn Read, size: u64) -> Result<PathBuf, Error> {
        let to = self.scratch.join(format!("{}-{}", id.package, id.ordinal));
        copy_member(&self.inputs[id.package].label, from, size, &to, self.observer)?;
        Ok(to)
    }

    fn refuse(&self, id: BlobId, refusal: impl Into<Refusal>) -> Error {
        Error::input(&self.inputs[id.package].label, refusal.into())
    }
}

fn digests_of_blobs(
    inputs: &[Input],
    listings: &[Listing],
    staging: &Staging,
) -> Result<BTreeMap<BlobId, Stated>, Error> {
    let mut by_blob = BTreeMap::new();
    for (package, (input, listing)) in inputs.iter().zip(listings).enumerate() {
        if input.is_directory {
            continue;
        }
        let by_path = digests::of(listing, |path| staging.excludes(input, path))
            .map_err(|refusal| Error::input(&input.label, refusal))?;
        for (&ordinal, (path, _)) in &listing.members {
            if let Some(digest) = by_path.get(path) {
                by_blob.insert(BlobId { package, ordinal }, digest.clone());
            }
        }
    }
    Ok(by_blob)
}

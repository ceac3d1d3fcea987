//! Carrying out a plan: each file is put in place, changed and hashed, and the bundle's own are added.

mod allowed;
mod bundle;
mod cmake;
mod compiled_in;
mod compress;
mod job;
mod launcher;
mod links;
mod merged;
mod opened;
mod patch;
mod pkg_config;
mod placeholder;
mod python;
mod sbom;
mod shell;
mod shim;
mod shim_files;
mod slim;
mod strip;
mod text;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use elfpatch_archive::{Observer, digest, path};
use rayon::prelude::*;

pub use bundle::Bundle;
use job::{DATA, Job, PROGRAM};
pub use links::forwarder;
pub use merged::{Export, Merged, Requirement};
pub use shim_files::ShimFiles;
pub use tree::Tree;
use tree::seal;

use super::index::{BlobId, Facts};
use super::select::Fault;
use crate::error::Error;
use crate::record::{self, Entry, InputRecord, Record, Role};

type Change = fn(&mut Job) -> Result<(), Error>;
type Addition = fn(&Bundle, &mut Tree) -> Result<(), Error>;

/// What may be done to each file of a package, in order.
const CHANGES: &[Change] = &[
    compress::compress,
    slim::slim,
    strip::strip,
    pkg_config::relocate,
    placeholder::replace,
    launcher::rename_variables,
    patch::patch,
    text::relocate_linker_script,
    text::fix_up,
    pkg_config::relocate_fixed_up,
];

/// What may add files that no package has, in order.
const ADDITIONS: &[Addition] = &[
    links::add,
    pkg_config::add_companions,
    shim::add,
    launcher::add,
    python::add,
    sbom::add,
    cmake::add_directories,
];

impl Bundle<'_> {
    /// Writes the bundle's files into the new directory `root`. If it `is_last`, it may take the
    /// staged files away.
    pub fn write(
        &self,
        root: PathBuf,
        is_last: bool,
        observer: &dyn Observer,
    ) -> Result<Tree, Error> {
        self.compare_duplicates()?;
        let obstacle = self.obstacle()?;
        let mut tree = Tree { root, record: self.outline(), merged: Merged::of(self)? };
        opened::check_versions(self, &mut tree.record)?;
        tree.record.warnings.append(&mut tree.merged.warnings);
        let paths = self
            .plan
            .files
            .keys()
            .chain(self.plan.links.keys())
            .flat_map(|path| path::ancestors(path));
        BTreeSet::from_iter(paths.chain([""]))
            .into_iter()
            .try_for_each(|dir| tree.create_directory(dir))?;

        let mut uses = BTreeMap::<BlobId, usize>::new();
        self.plan.files.values().for_each(|planned| *uses.entry(planned.blob()).or_default() += 1);
        let files =
            Vec::from_iter(tree.record.files.drain(..).filter(|entry| entry.link.is_none()));
        let written = files.into_par_iter().with_max_len(1).map(|entry| {
            let Self { settings, plan, index, store, .. } = *self;
            let (planned, file) = (&plan.files[&entry.path], tree.root.join(&entry.path));
            let (blob, source) = (&index.blobs[&planned.blob()], store.path(planned.blob()));
            let owns_source = is_last && uses[&planned.blob()] == 1 && store.owns(&source);
            let (source, obstacle, warnings) = (Some(source), obstacle.as_deref(), Vec::new());
            let mut job = Job {
                settings,
                shim: self.shim.map(|files| &files.library),
                plan,
                planned,
                blob,
                installed_at: &index.packages[&planned.blob().package].installed_at,
                obstacle,
                source,
                owns_source,
                file,
                entry,
                warnings,
            };
            for change in CHANGES {
                if observer.cancelled() { Err(Error::Cancelled) } else { change(&mut job) }?;
            }
            job.edit()?;
            job.entry.original_size = (!job.entry.edits.is_empty()).then_some(blob.size);
            Ok::<_, Error>((seal(job.entry, &tree.root)?, job.warnings))
        });
        // Collected in order, so that the error is the same at any thread count.
        for written in written.collect::<Vec<_>>() {
            let (entry, warnings) = written?;
            tree.record.files.push(entry);
            tree.record.warnings.extend(warnings);
        }
        let obstacle = obstacle.filter(|_| self.settings.compress);
        tree.record.warnings.extend(
            obstacle.map(|why| {
                format!("--compress needs a runtime that can unpack the code, but {why}")
            }),
        );
        ADDITIONS.iter().try_for_each(|add| add(self, &mut tree))?;
        tree.record.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(tree)
    }

    /// The record as far as the plan tells it: without hashes, edits or the bundle's own files.
    pub fn outline(&self) -> Record {
        let Self { settings, index, plan, .. } = *self;
        let files = plan.files.iter().map(|(path, planned)| {
            let blob = &index.blobs[&planned.blob()];
            let is_program = matches!(blob.facts, Facts::Executable | Facts::Elf(_))
                && planned.role != Role::Kernels;
            let usual = if blob.executable || is_program { PROGRAM } else { DATA };
            Entry {
                path: path.clone(),
                role: planned.role,
                cause: Some(planned.cause.clone()),
                size: blob.size,
                mode: planned.fixups.iter().rev().find_map(|fixup| fixup.mode).or(Some(usual)),
                package: Some(index.name(planned.blob().package).to_owned()),
                origin: Some(blob.at.origin.clone()),
                dynamic: planned.linkage.is_some(),
                unmodified: planned.is_unmodified,
                ..Entry::default()
            }
        });
        let inputs = index.packages.values().map(|package| InputRecord {
            name: package.input.name.clone(),
            package: package.identity.name.clone(),
            version: package.identity.version.clone(),
            sha256: package.input.sha256.clone(),
        });
        Record {
            format_version: record::FORMAT_VERSION,
            elfpatch: env!("CARGO_PKG_VERSION").to_owned(),
            recipe: self.recipe.to_owned(),
            preset: settings.preset,
            gfx: settings.kept_gfx(),
            sm: settings.sm.clone(),
            stand_ins: settings.stand_ins(),
            allow_missing_gfx: settings.allow_missing_gfx,
            gpu_optional: plan.gpu_optional.clone(),
            unmodified: settings.is_unmodified() || plan.is_unmodified(),
            dev: settings.dev,
            loader: plan.loader.clone(),
            inputs: inputs.collect(),
            host: plan.host.clone(),
            host_names: settings.host.iter().cloned().collect(),
            host_symbols: settings.vendor.host_symbols.clone(),
            vendor_paths: settings.vendor.vendor_paths.clone(),
            absent: plan.absent.clone(),
            kernels: plan.kernels.clone(),
            env: settings.vendor.env.clone().unwrap_or_default(),
            warnings: plan.warnings.clone(),
            files: files.chain(links::entries(self)).collect(),
        }
    }

    /// Files that want one path must have the same bytes.
    fn compare_duplicates(&self) -> Result<(), Error> {
        let mut pairs = Vec::new();
        for (path, planned) in &self.plan.files {
            for pair in planned.blobs.iter().skip(1).map(|&other| [planned.blob(), other]) {
                let [a, b] = pair.map(|id| self.store.path(id));
                if a != b && !digest::same_contents(&a, &b)? {
                    let [a, b] = pair.map(|id| self.index.describe(id));
                    pairs.push(format!("{path}: {a} and {b}"));
                }
            }
        }
        if pairs.is_empty() { Ok(()) } else { Err((&Fault::Conflict { pairs }).into()) }
    }
}

//! Carrying out one tree's plan, as far as can be done without changing anything of the user's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use elfpatch_archive::{Context, Observer, Workspace, digest};
use elfpatch_patcher::shrink;
use rayon::prelude::*;

use crate::code::{Code, Form, Problem, Target};
use crate::containers::{Changes, Container, Replaced};
use crate::decide::Plan;
use crate::error::Error;
use crate::gpus::{Gpus, Rule, cut_in_steps};
use crate::options::Options;
use crate::records::{self, Digest};
use crate::tree::{File, Node, Tree};

/// What all the trees of a run share.
pub struct Cutter<'a> {
    gpus: &'a Gpus,
    options: &'a Options,
    observer: &'a dyn Observer,
    /// Where a dry run writes each new file, only to measure it.
    dry_run_space: Option<Workspace>,
    new_files: AtomicUsize,
}

/// One file to cut.
pub struct Cut<'a> {
    /// Its names, which are hard links.
    pub paths: Vec<&'a Path>,
    pub file: &'a File,
    /// Each rule that applies, and its vendor's code in the file.
    pub steps: Vec<(&'a Rule, &'a Code)>,
    /// Whether it loses its symbols.
    pub strips: bool,
}

pub enum Attempt {
    Unchanged,
    Refused(String),
    Written { contents: PathBuf, size: u64, digest: Option<Digest>, gone: Gone },
}

/// What a file has lost.
#[derive(Default)]
pub struct Gone {
    /// The bytes of GPU code, by target.
    pub code: BTreeMap<Target, u64>,
    /// The bytes of symbols and debug information.
    pub symbols: u64,
}

impl<'a> Cutter<'a> {
    pub fn new(
        gpus: &'a Gpus,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let dry_run_space = options.dry_run.then(Workspace::temporary).transpose()?;
        Ok(Self { gpus, options, observer, dry_run_space, new_files: AtomicUsize::new(0) })
    }

    /// Writes the new version of each file that the plan cuts.
    pub fn cut_all(
        &self,
        container: &dyn Container,
        tree: &'a Tree,
        plan: &'a Plan,
    ) -> Result<Vec<(Cut<'a>, Attempt)>, Error> {
        // Hashing takes as long as cutting, and only a RECORD needs it.
        let hashes = !self.options.dry_run && tree.files().any(|(.., file)| file.record.is_some());
        let attempts = self.cuts_of(tree, plan).into_par_iter().with_max_len(1).map(|cut| {
            let attempt = self.cut(container, tree, &cut, hashes)?;
            Ok((cut, attempt))
        });
        // Collected in order, so that the error is the same at any thread count.
        attempts.collect::<Vec<_>>().into_iter().collect()
    }

    /// What the container has to do, once the files are cut.
    pub fn changes(
        &self,
        container: &dyn Container,
        tree: &Tree,
        plan: &Plan,
        attempts: &[(Cut, Attempt)],
    ) -> Result<Changes, Error> {
        let mut new_files = Vec::new();
        let mut digests = HashMap::new();
        for (cut, attempt) in attempts {
            let Attempt::Written { contents, digest, .. } = attempt else { continue };
            let paths = cut.paths.iter().map(|path| path.to_path_buf()).collect();
            new_files.push(Replaced { paths, contents: contents.clone() });
            if let Some(digest) = digest {
                digests.extend(cut.paths.iter().map(|&path| (path, digest)));
            }
        }

        let mut changes = Changes::default();
        let removed = HashSet::from_iter(plan.removed().map(PathBuf::as_path));
        for (path, record) in records::updated(tree, &digests, &removed) {
            let contents = self.new_file(container, path)?;
            fs::write(&contents, record.to_string()).context("write", path)?;
            changes.replaced.push(Replaced { paths: vec![path.to_owned()], contents });
        }
        changes.replaced.extend(new_files);
        changes.removed.extend(plan.removed().cloned());
        changes.removed.sort_by_key(|path| match tree.entries[path].node {
            Node::Symlink(_) => 0,
            Node::File(_) => 1,
            Node::Directory => 2,
        });
        Ok(changes)
    }

    fn cuts_of(&self, tree: &'a Tree, plan: &'a Plan) -> Vec<Cut<'a>> {
        let mut cuts = Vec::<Cut>::new();
        let mut positions = BTreeMap::new();
        for (path, planned) in &plan.cuts {
            let file = tree.entries[path].file().expect("only files are cut");
            let position = *positions.entry(Arc::as_ptr(file)).or_insert(cuts.len());
            if position == cuts.len() {
                let rules = planned.rules.iter().map(|&number| &self.gpus.rules[number]);
                let steps = rules.filter_map(|rule| Some((rule, file.code_of(rule.vendor)?)));
                let strips = planned.strips;
                cuts.push(Cut { paths: Vec::new(), file, steps: steps.collect(), strips });
            }
            cuts[position].paths.push(path);
        }
        cuts
    }

    fn cut(
        &self,
        container: &dyn Container,
        tree: &Tree,
        cut: &Cut,
        hashes: bool,
    ) -> Result<Attempt, Error> {
        if self.observer.cancelled() {
            return Err(Error::Cancelled);
        }
        let path = cut.paths[0];
        let input = &container.inputs()[tree.entries[path].input.expect("only inputs are cut")];
        let name = PathBuf::from(input.describe(path));
        let source = cut.file.contents.as_deref().expect("a file that may change is kept");
        let contents = self.new_file(container, path)?;

        let attempt = match cut.write(source, &contents, self.options.compress) {
            Ok(None) => Attempt::Unchanged,
            Ok(Some(gone)) => {
                container.verify(path, source)?;
                let size = contents.metadata().context("write", &name)?.len();
                let sha256 = hashes.then(|| digest::of_file(&contents)).transpose()?;
                let digest = sha256.map(|sha256| (sha256, size));
                Attempt::Written { contents: contents.clone(), size, digest, gone }
            }
            Err(Problem::Refused(why)) => Attempt::Refused(why),
            Err(Problem::Io { action, error }) => Err(error).context(action, &name)?,
        };
        // These only save room. Each directory is removed in the end.
        if self.options.dry_run || !matches!(attempt, Attempt::Written { .. }) {
            let _ = fs::remove_file(&contents);
        }
        if cut.file.is_copy && tree.is_one_package {
            let _ = fs::remove_file(source);
        }
        Ok(attempt)
    }

    /// Where to write the new version of the file at `path`.
    fn new_file(&self, container: &dyn Container, path: &Path) -> Result<PathBuf, Error> {
        let directory = match &self.dry_run_space {
            Some(space) => space.scratch(),
            None => container.staging_for(path)?,
        };
        Ok(directory.join(format!("new-{}", self.new_files.fetch_add(1, Ordering::Relaxed))))
    }
}

impl Cut<'_> {
    /// Writes the new version of `source` to `output`, unless it would be the same.
    fn write(&self, source: &Path, output: &Path, compress: bool) -> Result<Option<Gone>, Problem> {
        let mut gone = Gone::default();
        // Cutting may add a segment behind the symbols, whose place would then stay as padding.
        if self.strips {
            // The copy has the mode of its source, which may be read-only.
            fs::copy(source, output)
                .and_then(|_| fs::set_permissions(output, Permissions::from_mode(0o600)))
                .map_err(|error| Problem::Io { action: "write", error })?;
            gone.symbols = shrink::strip(output)?;
        }
        let source = if self.strips { output } else { source };
        let steps = Vec::from_iter(self.steps.iter().map(|(rule, code)| (*rule, code.form)));
        let is_cut = cut_in_steps(&steps, source, output, compress)?;
        if is_cut {
            gone.code = self.dropped_code(output)?;
        }
        Ok((is_cut || gone.symbols > 0).then_some(gone))
    }

    /// A vendor's format may need some of another GPU's code to stay, so the result is measured.
    fn dropped_code(&self, output: &Path) -> Result<BTreeMap<Target, u64>, Problem> {
        let mut dropped = BTreeMap::new();
        for (rule, before) in &self.steps {
            let after = match before.form {
                Form::Library => rule.vendor.read(self.paths[0], output)?,
                _ => None,
            };
            for (target, bytes) in before.bytes.iter().filter(|(it, _)| !rule.kept.keeps(it)) {
                let left = after.as_ref().and_then(|code| code.bytes.get(target));
                if left != Some(bytes) {
                    dropped.insert(target.clone(), bytes.saturating_sub(*left.unwrap_or(&0)));
                }
            }
        }
        Ok(dropped)
    }
}

/// Fails if the container could not take the plan's changes, and those to the RECORD files.
pub fn check(container: &dyn Container, tree: &Tree, plan: &Plan) -> Result<(), Error> {
    let removed = Vec::from_iter(plan.removed().map(PathBuf::as_path));
    let mut replaced = Vec::from_iter(plan.cuts.keys().map(PathBuf::as_path));
    let unknown_digest = Digest::default();
    let digests = HashMap::from_iter(replaced.iter().map(|&path| (path, &unknown_digest)));
    let records = records::updated(tree, &digests, &removed.iter().copied().collect());
    replaced.extend(records.iter().map(|(path, _)| *path));
    container.check(&replaced, &removed)
}

/// Whether the attempts make anything smaller, or mend anything.
pub fn are_of_use(attempts: &[(Cut, Attempt)]) -> bool {
    attempts.iter().any(|(cut, attempt)| match attempt {
        Attempt::Written { size, .. } => {
            *size < cut.file.size || cut.steps.iter().any(|(_, code)| code.needs_mending)
        }
        _ => false,
    })
}

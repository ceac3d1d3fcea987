//! Judging a finished bundle, without running anything in it.

mod files;
mod gpus;
mod loading;
mod symbols;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub(crate) use gpus::chosen_gpus;

use crate::error::{Context, Error};
use crate::record::{HostLibrary, Record};

/// What is wrong with a bundle.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// What keeps it from working, or from being moved.
    pub faults: Vec<Finding>,
    /// What may matter.
    pub warnings: Vec<Finding>,
    /// What the host must supply.
    pub host: Vec<HostLibrary>,
    /// How many files its record lists, links aside.
    pub files: usize,
}

/// One fault or warning.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The file, relative to the bundle.
    pub path: String,
    /// A name for the kind of finding, which programs can rely on.
    pub rule: &'static str,
    /// What is wrong, for people.
    pub message: String,
}

struct Checker<'a> {
    /// The bundle, with no symlink in its path.
    root: PathBuf,
    record: &'a Record,
    verdict: Verdict,
}

/// Judges the bundle in `dir`. What it needs of the host is judged only against `host_root`, the
/// root of a system's files.
pub fn check(dir: &Path, host_root: Option<&Path>) -> Result<Verdict, Error> {
    let record = Record::read(dir)?;
    if let Some(root) = host_root {
        std::fs::read_dir(root).context("read", root)?;
    }
    let files = record.files.iter().filter(|entry| entry.link.is_none()).count();
    let verdict = Verdict { host: record.host.clone(), files, ..Verdict::default() };
    let root = dir.canonicalize().context("resolve", dir)?;
    let mut checker = Checker { root, record: &record, verdict };
    let loadable = checker.check_files()?;
    checker.check_loading(&loadable, host_root);
    checker.check_gpus();
    let mut verdict = checker.verdict;
    for findings in [&mut verdict.faults, &mut verdict.warnings] {
        findings.sort();
        findings.dedup();
    }
    Ok(verdict)
}

impl Checker<'_> {
    fn fault(&mut self, path: &str, rule: &'static str, message: impl Display) {
        self.find(true, path, rule, message);
    }

    fn warn(&mut self, path: &str, rule: &'static str, message: impl Display) {
        self.find(false, path, rule, message);
    }

    fn find(&mut self, is_fault: bool, path: &str, rule: &'static str, message: impl Display) {
        let Verdict { faults, warnings, .. } = &mut self.verdict;
        let finding = Finding { path: path.to_owned(), rule, message: message.to_string() };
        if is_fault { faults } else { warnings }.push(finding);
    }
}

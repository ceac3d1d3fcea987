//! The vendor's absolute paths in bundled files, and whether the shim leads each into the bundle.

use std::collections::BTreeSet;

use elfpatch_archive::{digest, text};
use elfpatch_patcher::{Info, Symbol};
use elfpatch_shim::{Rule, Shim};
use rayon::prelude::*;

use super::checker::Checker;
use crate::glob::PathGlobs;
use crate::interpose::rules_in;
use crate::record::{Entry, Role};

/// The calls that take a path to read, and that this shim or an earlier one has no hook for.
const UNHOOKED: &[&str] =
    &["nftw", "nftw64", "scandirat", "freopen", "freopen64", "execl", "execle", "execlp"];

const MAX_PATH: usize = 256;

impl Checker<'_> {
    pub(super) fn check_vendor_paths(&mut self) {
        let sandbox = self.root.join("lib");
        let rules = rules_in(&sandbox).filter_map(|rule| match rule {
            Rule::Prefix { pattern } | Rule::File { pattern, .. } | Rule::Host { pattern } => {
                pattern.parse().ok()
            }
            _ => None,
        });
        let covered = PathGlobs::from_iter(rules);
        let is_run = |entry: &&Entry| {
            let is_script = entry.mode.is_some_and(|mode| mode.0 & 0o100 != 0)
                && matches!(entry.role, Role::Included | Role::Data);
            entry.role != Role::Shim && (entry.dynamic || is_script)
        };
        let files = self.record.files.par_iter().filter(is_run);
        for (path, message) in Vec::from_par_iter(
            files.filter_map(|entry| Some((&entry.path, self.uncovered(entry, &covered)?))),
        ) {
            self.warn(path, "vendor-path", message);
        }
    }

    fn uncovered(&self, entry: &Entry, covered: &PathGlobs) -> Option<String> {
        let (file, globs) = (self.root.join(&entry.path), &self.record.vendor_paths);
        let starts =
            BTreeSet::from_iter(globs.iter().map(|glob| format!("/{}", glob.literal_start())));
        let starts = Vec::from_iter(starts.iter().map(String::as_str));
        let found =
            digest::find_all(&file, Some(&starts).filter(|starts| !starts.is_empty())?).ok()?;
        let paths = found.into_iter().filter_map(|(offset, _)| {
            let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._+-".contains(byte);
            // In the middle of a longer path it is a trace of the build, such as a source file's name.
            let before = digest::string_at(&file, offset.checked_sub(1)?, 1).ok()?;
            let bytes = digest::string_at(&file, offset, MAX_PATH)
                .ok()
                .filter(|_| !before.iter().any(is_part))?;
            String::from_utf8(bytes.into_iter().take_while(is_part).collect()).ok()
        });
        let is_source = |path: &str| {
            path.contains("/include/")
                || [".h", ".hpp", ".cpp"].iter().any(|end| path.ends_with(end))
        };
        let paths =
            BTreeSet::from_iter(paths.filter(|path| globs.matches(&path[1..]) && !is_source(path)));

        let needed = Info::read(&file).map(|info| info.needed).unwrap_or_default();
        let is_hooked = Shim::ALL.iter().any(|shim| needed.contains(&shim.soname().into()));
        let strays =
            Vec::from_iter(paths.iter().filter(|path| !is_hooked || !covered.matches(&path[1..])));
        if !strays.is_empty() {
            let why = if is_hooked {
                "no rule of the shim covers"
            } else {
                "its calls are not hooked, so nothing redirects"
            };
            return Some(format!("{why} {}, which it names", text::some_of(strays)));
        }
        let imports = Symbol::read_all(&file)
            .ok()
            .filter(|_| !paths.is_empty())?
            .into_iter()
            .filter(|symbol| !symbol.defined);
        let calls = Vec::from_iter(imports.filter_map(|symbol| {
            UNHOOKED.iter().copied().find(|call| call.as_bytes() == symbol.name)
        }));
        (!calls.is_empty()).then(|| {
            format!(
                "it names {}, and no hook covers its calls of {}",
                text::some_of(paths),
                calls.join(", ")
            )
        })
    }
}

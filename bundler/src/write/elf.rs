//! The one patch that an ELF file gets.

use elfpatch_patcher::{Edits, Info, Options, Position, RunPathEdit, RunPathTag, patch_file};

use super::Job;
use crate::manifest::any_matches;
use crate::{Error, path};

impl Job<'_> {
    pub(super) fn patch(&mut self) -> Result<(), Error> {
        let info = self.staged.elf.as_deref().filter(|_| self.entry.dynamic);
        let Some(info) = info.filter(|_| !self.plan.manifest.is_unmodified()) else {
            return match self.planned.fixups.iter().any(|fixup| fixup.edits_elf()) {
                true => {
                    Err(self
                        .error("a [[fixup]] edits it, but it is no dynamically linked ELF file"))
                }
                false => Ok(()),
            };
        };
        let report = patch_file(&self.file, &self.edits(info), &Options::new())
            .map_err(|failure| self.error(failure.error))?;
        self.entry.edits.extend(report.changes.iter().map(ToString::to_string));
        for warning in report.warnings {
            self.warn(warning);
        }
        Ok(())
    }

    fn edits(&self, info: &Info) -> Edits {
        let (manifest, fixups) = (self.plan.manifest, &self.planned.fixups);
        let mut edits = Edits::new();
        // The C and C++ runtimes are here only if they were asked for. The shim itself needs them,
        // and the loader, which needs nothing, aborts if it has a run path.
        let is_runtime = any_matches(&manifest.host, path::file_name(&self.entry.path));
        if !is_runtime || !info.needed.is_empty() {
            let to_lib = path::relative(path::parent(&self.entry.path), "lib");
            edits.run_path(RunPathEdit::Set(path::join("$ORIGIN", &to_lib).into()));
            edits.run_path_tag(RunPathTag::Rpath);
        }
        if let Some(shim) = manifest.shim().filter(|_| !is_runtime) {
            edits.add_needed(shim.soname(), Position::First);
            for &(function, hook) in shim.renames() {
                if !fixups.iter().any(|fixup| fixup.rename_symbols.contains_key(function)) {
                    edits.redirect_import(function, hook);
                }
            }
        }
        for old in info.needed.iter().filter_map(|name| str::from_utf8(name).ok()) {
            let name = path::file_name(old);
            let new =
                self.plan.renamed().find(|&(from, _)| from == name).map_or(name, |(_, to)| to);
            if new != old && !fixups.iter().any(|fixup| fixup.replace_needed.contains_key(old)) {
                edits.replace_needed(old, new);
            }
        }
        for fixup in fixups {
            for name in &fixup.remove_needed {
                edits.remove_needed(name.as_str());
            }
            for (old, new) in &fixup.replace_needed {
                edits.replace_needed(old.as_str(), new.as_str());
            }
            for name in &fixup.add_needed {
                edits.add_needed(name.as_str(), Position::First);
            }
            for (old, new) in &fixup.rename_symbols {
                edits.rename_symbol(old.as_str(), new.as_str());
            }
            if let Some(soname) = &fixup.soname {
                edits.set_soname(soname.as_str());
            }
        }
        edits
    }
}

//! Whether each kept library can serve the chosen GPUs.

use std::collections::BTreeSet;

use elfpatch_amdgpu::Target;
use elfpatch_amdgpu::fatbin::Inventory;

use super::Plan;
use crate::Error;
use crate::record::Kernels;

impl Plan<'_> {
    /// The kept libraries that read kernel files, and from where.
    pub fn kernels(&self) -> Vec<Kernels> {
        let libraries = self.closure.libraries.iter();
        let kernels = libraries.flat_map(|library| {
            let directories =
                self.manifest.rules_for(library.soname).flat_map(|rule| &rule.kernels);
            directories.map(|dir| Kernels { library: library.path(), directory: dir.clone() })
        });
        kernels.collect()
    }

    /// Returns the warnings.
    pub(super) fn judge_gpus(&self) -> Result<Vec<String>, Error> {
        let Some(gfx) = self.manifest.gfx.as_ref().filter(|gfx| !gfx.is_none()) else {
            return Ok(Vec::new());
        };
        let (mut code, mut faults, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for library in &self.closure.libraries {
            let id = self.files[&library.path()].blob();
            match Inventory::read(&self.staged(id).path) {
                Ok(inventory) => code.push((library.name.to_owned(), inventory.targets())),
                // A format that is newer than this crate should not stop a bundle.
                Err(elfpatch_amdgpu::Error::Invalid { reason, .. }) => {
                    warnings.push(format!(
                        "{}: cannot tell which GPUs it has code for: {reason}",
                        library.name
                    ));
                }
                Err(error) => return Err(Error::gpu(library.name, error)),
            }
        }
        for kernels in self.kernels() {
            let files = self.offered.iter().filter(|file| kernels.directory.matches(&file.place));
            let targets = BTreeSet::from_iter(files.flat_map(|file| Target::in_path(&file.place)));
            if targets.is_empty() {
                faults.push(format!("{kernels}: no source has any, so no code for {gfx}"));
            }
            code.push((kernels.to_string(), targets));
        }
        for missing in gfx.judge(code.iter().map(|(name, targets)| (name, targets))) {
            if missing.fatal { &mut faults } else { &mut warnings }.push(missing.to_string());
        }
        if !faults.is_empty() && !self.manifest.allow_missing_gfx {
            let way_out =
                "choose other GPUs, add the packages with their code, or pass --allow-missing-gfx";
            return Err(Error::listing(
                "the bundle could not serve every chosen GPU",
                &faults,
                way_out,
            ));
        }
        Ok([faults, warnings].concat())
    }
}

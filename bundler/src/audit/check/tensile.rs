//! Whether the bundle has each kernel file that an index of rocBLAS or hipBLASLt names.

use elfpatch_amdgpu::{Selection, tensile};
use elfpatch_archive::text;

use super::checker::Checker;
use crate::error::gpu_problem;

impl Checker<'_> {
    pub(super) fn check_tensile_indexes(&mut self) {
        let gfx = self.record.gfx.clone().unwrap_or_else(Selection::all);
        for entry in &self.record.files {
            let mut missing = match tensile::missing_files(&self.root.join(&entry.path)) {
                Ok(missing) => missing,
                Err(error) => {
                    self.fault(&entry.path, "unreadable", gpu_problem(&error));
                    continue;
                }
            };
            missing.retain(|name| gfx.keeps_path(name));
            if !missing.is_empty() {
                let names = text::some_of(missing);
                let message = format!("the bundle lacks {names}, which it names");
                self.fault(&entry.path, "gpu-code", message);
            }
        }
    }
}

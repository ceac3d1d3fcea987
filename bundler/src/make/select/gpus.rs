//! Whether each kept library can serve the chosen GPUs.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_amdgpu::Target;
use elfpatch_slim::Targets;

use super::closure::Closure;
use super::fault::Fault;
use super::plan::{Code, Plan};
use crate::elf::GpuCode;

impl Closure<'_> {
    /// The paths of the libraries that the rest can do without on some GPU.
    pub fn gpu_optional(&self) -> BTreeSet<String> {
        let rules =
            self.found.libraries.keys().flat_map(|soname| self.settings.vendor.rules_for(soname));
        let dispensable = Vec::from_iter(rules.flat_map(|rule| &rule.works_without));
        let optional = self.found.libraries.iter().filter(|(soname, kept)| {
            kept.is_optional
                || dispensable.iter().any(|glob| glob.matches(soname))
                    && !self.settings.asks_for(soname)
        });
        optional.map(|(_, kept)| kept.library.path()).collect()
    }

    /// The targets of each kept library, and of its kernel files.
    pub fn gpu_code(&self) -> Vec<Code> {
        let mut code = Vec::new();
        for library in self.kept_libraries() {
            if let GpuCode::Embedded(targets) = &library.elf.gpu {
                let name = library.name.to_owned();
                code.push(Code { library: library.path(), name, targets: targets.clone() });
            }
        }
        for (kernels, files) in &self.found.kernels {
            let targets = files.iter().flat_map(|file| Target::in_path(&file.at.place)).collect();
            code.push(Code {
                library: kernels.library.clone(),
                name: kernels.to_string(),
                targets,
            });
        }
        code
    }

    /// See [`Plan::cuda_code`]. NVIDIA's own libraries say nothing about the package around them.
    pub fn cuda_code(&self) -> BTreeMap<usize, Targets> {
        let mut code = BTreeMap::<usize, Targets>::new();
        for (&id, blob) in &self.index.blobs {
            if let Some(elf) = blob.facts.elf().filter(|elf| !elf.cuda.is_empty())
                && self.index.packages[&id.package].distributions.len() == 1
                && self.index.owner(&BTreeSet::from([id])).is_none()
            {
                code.entry(id.package).or_default().extend(elf.cuda.iter().cloned());
            }
        }
        code
    }

    /// Refuses a mistyped `--sm`, and returns the warning for one that has no effect.
    pub fn judge_sm(&self) -> Result<Option<String>, Fault> {
        let binaries = self.index.blobs.values().filter_map(|blob| blob.facts.elf());
        let targets = binaries.flat_map(|elf| elf.cuda.iter().cloned()).collect();
        if let Some(lack) = self.settings.gpus.mistake(&targets) {
            return Err(Fault::UnknownGpu { lack });
        }
        let obstacle = match self.settings.slim {
            _ if self.settings.sm.is_none() => return Ok(None),
            _ if self.settings.is_unmodified() => "--unmodified",
            Some(false) => "--no-slim",
            _ => return Ok(None),
        };
        Ok(Some(format!("--sm cuts nothing, since {obstacle} keeps all code; drop one of them")))
    }

    /// Returns the warnings.
    pub fn judge_gpus(&self, plan: &Plan) -> Result<Vec<String>, Fault> {
        let Some(gfx) = self.settings.gfx.as_ref().filter(|gfx| !gfx.is_none()) else {
            return Ok(self.found.gpu_gaps.clone());
        };
        let mut gaps = self.found.gpu_gaps.clone();
        let mut warnings = self.settings.gpus.stand_ins();
        for library in self.kept_libraries() {
            if let GpuCode::Unknown { problem } = &library.elf.gpu {
                let name = library.name;
                warnings.push(format!("{name}: cannot tell which GPUs it has code for: {problem}"));
            }
        }
        for (kernels, files) in &self.found.kernels {
            if files.iter().all(|file| Target::in_path(&file.at.place).is_empty()) {
                let is_optional = plan.gpu_optional.contains(&kernels.library);
                let list = if is_optional { &mut warnings } else { &mut gaps };
                list.push(format!("{kernels}: no source has any, so no code for {gfx}"));
            }
        }
        for is_optional in [false, true] {
            let mut served = Vec::new();
            for code in &plan.gpu_code {
                if plan.gpu_optional.contains(&code.library) == is_optional {
                    served.push((&code.name, self.settings.served_by(&code.targets)));
                }
            }
            for missing in gfx.judge(served.iter().map(|(name, targets)| (name, targets))) {
                let list = if missing.fatal && !is_optional { &mut gaps } else { &mut warnings };
                list.push(missing.to_string());
            }
        }
        if gaps.is_empty() || self.settings.allow_missing_gfx {
            Ok([gaps, warnings].concat())
        } else {
            Err(Fault::Gpus { gaps })
        }
    }
}

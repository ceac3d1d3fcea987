//! Deciding what happens to each file of one package.

use std::collections::BTreeSet;
use std::path::Path;

use super::offer::{Offer, Part, parts};
use super::packages::{GpuFile, PackageId};
use super::plan::Plan;
use crate::code::Form;
use crate::gpus::Rule;
use crate::tree::{Input, parent};

/// Applies one vendor's rule.
pub struct Judge<'r> {
    pub rule: &'r Rule,
    /// The rule's position among all.
    pub number: usize,
    pub compress: bool,
}

impl Judge<'_> {
    /// Adds a package's files to the plan. If it has no code for the chosen GPUs, it stays whole,
    /// and the result says what it lacks.
    pub fn plan_package(
        &self,
        id: PackageId,
        files: &[GpuFile],
        plan: &mut Plan,
    ) -> Option<String> {
        let offer = Offer::of_package(files);
        if let Some(lack) = offer.fatal_lack(self.rule) {
            for input in inputs_of(files) {
                plan.refuse(input, id.path(), lack.clone());
            }
            return Some(lack);
        }

        let parts = parts(files);
        let may_empty = self.may_empty_parts(id, &offer, &parts);
        for part in &parts {
            let inputs = inputs_of(part.files.iter().copied());
            let lack = part.offer.fatal_lack(self.rule);
            if let Some(lack) = &lack
                && !may_empty
                && !part.is_optional(self.rule)
            {
                for &input in &inputs {
                    plan.refuse(input, part.path, lack.clone());
                }
                continue;
            }
            for lack in part.offer.lacks(self.rule) {
                let outcome =
                    if lack.is_fatal { ", so its code for other GPUs all goes" } else { "" };
                for &input in &inputs {
                    plan.warn(input, part.path, format!("{}{outcome}", lack.text));
                }
            }
            if part.is_home() {
                plan.homes.insert(part.path.to_owned());
            } else if part.files[0].code.is_some_and(|code| code.form == Form::Index) {
                plan.homes.insert(parent(part.path).to_owned());
            }
            for file in part.files.iter().filter(|file| file.input.is_some()) {
                self.plan_file(file, plan);
            }
        }
        None
    }

    /// Takes the place of [`Judge::plan_package`] for a vendor whose libraries may lack a GPU.
    pub fn plan_libraries(
        &self,
        id: PackageId,
        files: &[GpuFile],
        inputs: &[Input],
        plan: &mut Plan,
    ) {
        // The vendor's own libraries stay whole anyway, and say nothing about the package around them.
        let is_judged = |file: &GpuFile| file.is_library() && !file.is_vendors_own();
        // Libraries that merely share a directory say nothing about each other either.
        let distribution = match id {
            PackageId::Distribution(_) => Offer::of(files.iter().filter(|it| is_judged(it))),
            _ => Offer::default(),
        };
        let may_empty = self.rule.may_empty_libraries(&distribution.targets);
        let shared_lack = distribution.fatal_lack(self.rule).filter(|_| !distribution.is_empty());

        let mut warned = BTreeSet::new();
        for file in files {
            let Some(input) = file.input else { continue };
            let is_named = inputs[input].is_single_file;
            let Some(lack) = self.rule.fatal_lack(&file.targets).filter(|_| is_judged(file)) else {
                self.plan_file(file, plan);
                continue;
            };
            if may_empty {
                if is_named {
                    plan.warn(
                        input,
                        file.path,
                        format!(
                            "{lack}; the rest of its package has some, so it is cut all the same"
                        ),
                    );
                }
                self.plan_file(file, plan);
            } else if let Some(lack) = shared_lack.as_ref().filter(|_| !is_named) {
                if warned.insert(input) {
                    plan.warn(input, id.path(), format!("not slimmed: {lack}"));
                }
            } else {
                plan.warn(input, file.path, format!("not slimmed: {lack}"));
            }
        }
    }

    /// Whether the parts that have nothing for the chosen GPUs lose all their code. That takes
    /// evidence that the package is meant for these GPUs, and works on them without those parts.
    fn may_empty_parts(&self, id: PackageId, offer: &Offer, parts: &[Part]) -> bool {
        if !offer.has_own_code(self.rule) {
            return false;
        }
        match id {
            PackageId::Distribution(_) => true,
            // Libraries that merely share a directory say nothing about each other.
            PackageId::Prefix(_) => parts.iter().all(|part| {
                let is_library = !part.is_home() && part.files[0].is_library();
                !is_library
                    || part.is_optional(self.rule)
                    || part.offer.fatal_lack(self.rule).is_none()
            }),
            PackageId::Loose(_) => false,
        }
    }

    fn plan_file(&self, gpu_file: &GpuFile, plan: &mut Plan) {
        // A symlink goes only when its file does.
        let Some(file) = gpu_file.file else { return };
        let kept = &self.rule.kept;
        let name = gpu_file.name.as_ref();
        let is_named_for_others = name.is_some_and(|name| !kept.keeps_name(&name.text));
        let Some(code) = gpu_file.code else {
            if let Some(kind) = name.and_then(|name| name.known_kind)
                && is_named_for_others
            {
                plan.deletions.insert(gpu_file.path.to_owned(), kind);
            }
            return;
        };

        let is_for_others = !code.bytes.is_empty() && !code.bytes.keys().any(|it| kept.keeps(it));
        let may_have_more = code.has_unknown || file.code.len() > 1 || file.problem.is_some();
        if is_named_for_others && is_for_others && !may_have_more {
            match &file.binary {
                None => {
                    plan.deletions.insert(gpu_file.path.to_owned(), "kernel files");
                }
                Some(binary) if binary.is_library && !binary.is_python_module => {
                    plan.deletions.insert(gpu_file.path.to_owned(), "other GPUs' libraries");
                }
                Some(_) => {}
            }
            return;
        }

        let drops_code = code.bytes.keys().any(|target| !kept.keeps(target));
        let compresses = self.compress && code.form != Form::Index;
        let name = name.map_or("", |name| &name.text);
        if (drops_code || compresses || code.needs_mending) && self.rule.may_cut(code, name) {
            plan.cuts.entry(gpu_file.path.to_owned()).or_default().rules.push(self.number);
        }
    }
}

fn inputs_of<'a>(files: impl IntoIterator<Item = &'a GpuFile<'a>>) -> BTreeSet<usize> {
    files.into_iter().filter_map(|file| file.input).collect()
}

/// Shows the rule each part of a package, so that it keeps the stand-ins that they call for.
pub fn consider_package(rule: &mut Rule, files: &[GpuFile], describe: impl Fn(&Path) -> String) {
    for part in parts(files) {
        // Tuning data for a sibling is no sign that a GPU runs the sibling's code.
        if part.is_home() && part.is_optional(rule) {
            continue;
        }
        let name = describe(part.path);
        rule.consider(&name, &part.offer.targets);
        // A symlink gives a sibling's index the GPU's name, but the index still names the sibling's files.
        let real_files = part.files.iter().copied().filter(|file| file.file.is_some());
        rule.consider(&name, &Offer::of(real_files).targets);
    }
}

//! The source wheels that are kept whole, with their Python code.

use std::collections::BTreeSet;

use elfpatch_archive::path;

use super::closure::Closure;
use crate::make::index::{File, Kind, split_scheme};
use crate::record::Relation;

impl Closure<'_> {
    /// Keeps all of each wheel that has its own layout, unless `libs` narrows it.
    pub fn keep_whole_wheels(&mut self) {
        let (settings, index) = (self.settings, self.index);
        let with_python = self.wheels_with_python();
        let mut replaced = BTreeSet::new();
        if settings.is_wheel && !settings.libs.is_empty() {
            replaced.extend(self.wheels_with_kept_plugins());
            replaced.extend(self.wheels_with_included_packages());
            replaced.extend(self.wheels_that_lose_no_binary());
            replaced.extend(self.wheels_of_the_outputs_name());
        }
        for file @ File { package: number, at, .. } in index.all_files() {
            let package = &index.packages[number];
            let is_whole = package.kind == Kind::Wheel
                && package.input.source.include.is_empty()
                && (settings.libs.is_empty() || replaced.contains(number));
            // No import reaches a stray `__init__.py` at a wheel's top, and the new wheel has its own.
            if !is_whole || settings.is_wheel && at.place == "__init__.py" {
                continue;
            }
            let top = at.origin.split('/').next().unwrap_or_default();
            let is_own = at.place == at.origin
                && !package.is_in_prefix(&at.origin)
                && !top.ends_with(".dist-info");
            if is_own || top.ends_with(".data") && with_python.contains(number) {
                self.keep_companion(file, &at.place, Relation::PartOf.by(&package.identity.name));
            }
        }
    }

    /// If the output is a wheel, the packages that have modules or scripts for it to install.
    fn wheels_with_python(&self) -> BTreeSet<usize> {
        let is_python = |file: &&File| {
            let origin = &file.at.origin;
            let elf = self.index.facts(file).elf();
            origin.ends_with(".py")
                || origin.contains(".data/scripts/")
                || elf.is_some_and(|elf| elf.is_python_module(path::file_name(origin)))
        };
        let files = self.index.all_files().filter(|_| self.settings.is_wheel);
        files.filter(is_python).map(|file| file.package).collect()
    }

    /// The packages in which a kept library lies among Python code.
    /// Nothing but that code would load it.
    fn wheels_with_kept_plugins(&self) -> BTreeSet<usize> {
        let mut packages = BTreeSet::new();
        for library in self.kept_libraries() {
            for file in library.files.iter().filter(|file| file.at.origin.ends_with(&file.at.place))
            {
                let init = path::join(path::parent(&file.at.place), "__init__.py");
                if library.is_python_module() || self.index.files.contains_key(&init) {
                    packages.insert(file.package);
                }
            }
        }
        packages
    }

    /// The packages of which a top-level Python package or module is kept. The new wheel stands in
    /// for such a one, so no installer would add the rest.
    fn wheels_with_included_packages(&self) -> BTreeSet<usize> {
        let is_top_level = |file: &&File| {
            let (None, path) = split_scheme(&file.at.origin) else { return false };
            let module = path.strip_suffix("/__init__.py").or(path.strip_suffix(".py"));
            module.is_some_and(|module| !module.contains('/')) && file.at.place == path
        };
        let kept = self.found.files.values().map(|kept| kept.file);
        kept.filter(is_top_level).map(|file| file.package).collect()
    }

    /// The packages with Python code of which `libs` leaves no ELF file out, such as pure ones.
    fn wheels_that_lose_no_binary(&self) -> BTreeSet<usize> {
        let mut with_code = BTreeSet::new();
        let mut narrowed = BTreeSet::new();
        for file in self.index.all_files() {
            let has_text = || file.blobs.iter().any(|id| self.index.blobs[id].size > 0);
            let is_asked_for = !self.index.packages[&file.package].is_dependency;
            if file.at.origin.ends_with(".py") && has_text() && is_asked_for {
                with_code.insert(file.package);
            }
            if self.index.facts(file).elf().is_none() || !self.settings.gfx_keeps(&file.at.place) {
                continue;
            }
            let is_kept = match self.offered.at(file) {
                Some(library) => self.has(library),
                None => self.found.files.contains_key(&file.at.place),
            };
            if !is_kept {
                narrowed.insert(file.package);
            }
        }
        &with_code - &narrowed
    }

    /// The packages that an installer would remove to make room for the new wheel.
    fn wheels_of_the_outputs_name(&self) -> BTreeSet<usize> {
        let normalize = |name: &str| name.replace(['-', '.'], "_").to_ascii_lowercase();
        let output = self.settings.wheel_name.as_deref().map(normalize);
        let mut packages = BTreeSet::new();
        for (&number, package) in &self.index.packages {
            if package.distributions.iter().any(|it| Some(normalize(&it.name)) == output) {
                packages.insert(number);
            }
        }
        packages
    }
}

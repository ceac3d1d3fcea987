//! What the wheel that holds a bundle takes over from the wheels that were its sources.

mod abi;
mod exports;
mod metadata;
mod source;
mod version;

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_archive::text;
use elfpatch_fetch::marker_always_holds;

pub use abi::Abis;
pub use exports::{Export, Exports};
pub use metadata::Requirement;
use source::SourceWheel;

use super::bundle::Bundle;
use crate::error::Error;

/// It is empty unless the output is a wheel.
#[derive(Default)]
pub struct Merged {
    pub exports: Exports,
    pub abis: Abis,
    pub requirements: BTreeSet<Requirement>,
    pub extras: BTreeSet<String>,
    /// The clauses of Requires-Python.
    pub pythons: BTreeSet<String>,
    /// By their group, and then by their name.
    pub entry_points: BTreeMap<String, BTreeMap<String, EntryPoint>>,
    /// The version of each distribution that the wheel stands for, by its normalized name.
    pub versions: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

pub struct EntryPoint {
    pub target: String,
    /// The path of the file that declares it, in its wheel.
    declared_in: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{first} and {second} both have the entry point {name} in [{group}], and a wheel can have it \
     only once; leave one of the files out with --exclude"
)]
struct TwoEntryPoints<'a> {
    first: &'a str,
    second: &'a str,
    group: &'a str,
    name: &'a str,
}

impl Merged {
    /// Call it while the staged files are still in the store.
    pub fn of(bundle: &Bundle) -> Result<Self, Error> {
        let mut merged = Self::default();
        if !bundle.settings.is_wheel {
            return Ok(merged);
        }
        let wheels = SourceWheel::all(bundle)?;
        merged.exports = Exports::of(bundle, &wheels)?;
        merged.abis = Abis::of(bundle, &wheels);
        for wheel in wheels.iter().filter(|wheel| wheel.is_carried) {
            merged.check_versions(bundle, wheel, &wheels)?;
            merged.add_requirements(wheel, &wheels);
            merged.add_entry_points(wheel)?;
            merged.versions.insert(wheel.metadata.name.clone(), wheel.metadata.version.clone());
        }
        wheels.iter().for_each(|wheel| merged.warn_of_left_out_code(wheel));
        Ok(merged)
    }

    fn warn_of_left_out_code(&mut self, wheel: &SourceWheel) {
        let name = &wheel.metadata.name;
        let is_required = self.requirements.iter().any(|requirement| {
            matches!(requirement, Requirement::Other(line) if metadata::required_name(line) == *name)
        });
        if !wheel.lost_modules.is_empty() {
            self.warnings.push(format!(
                "the preset takes {name} apart for its libraries, so the new wheel cannot import {}; \
                 if you use that code, install the original too, and --exclude silences this",
                text::some_of(&wheel.lost_modules)
            ));
        }
        if wheel.left_out.is_empty() || is_required {
            return;
        }
        let flags = Vec::from_iter(wheel.left_out.iter().map(|top| format!("--include {top}")));
        self.warnings.push(format!(
            "the new wheel lacks the Python code and the entry points of {name}, since --lib keeps \
             only libraries; to keep them, add {}, or drop --lib",
            flags.join(" ")
        ));
    }

    /// No installer will see a requirement on a merged wheel, so its version is checked here.
    fn check_versions(
        &mut self,
        bundle: &Bundle,
        wheel: &SourceWheel,
        all: &[SourceWheel],
    ) -> Result<(), Error> {
        let machine = bundle.plan.machine.map(|machine| machine.to_string().replace('-', "_"));
        let machine = machine.unwrap_or_default();
        for line in &wheel.metadata.requirements {
            let name = metadata::required_name(line);
            let merged = all.iter().find(|other| other.is_merged && other.metadata.name == name);
            let Some(version) = merged.map(|other| &other.metadata.version) else { continue };
            if version::satisfies(version, metadata::required_versions(line)) {
                continue;
            }
            let asker = &wheel.metadata.name;
            let problem = format!("{asker} requires `{line}`, but the source is {name} {version}");
            // A requirement for an extra, or for some Pythons, may never apply.
            let marker = line.split_once(';').map(|(_, marker)| marker);
            let applies = marker.is_none_or(|marker| marker_always_holds(marker, &machine));
            if applies && !bundle.settings.allow_faults {
                return Err(Error::Unsatisfied(format!(
                    "{problem}; give a version that fits, or pass --allow-faults"
                )));
            }
            self.warnings.push(problem);
        }
        Ok(())
    }

    fn add_requirements(&mut self, wheel: &SourceWheel, all: &[SourceWheel]) {
        self.extras.extend(wheel.metadata.extras.iter().cloned());
        self.pythons.extend(wheel.metadata.pythons.iter().cloned());
        for line in &wheel.metadata.requirements {
            let name = metadata::required_name(line);
            let merged = all.iter().find(|other| other.is_merged && other.metadata.name == name);
            match merged {
                None => _ = self.requirements.insert(Requirement::Other(line.clone())),
                Some(other) if other.is_carried => {
                    self.requirements.extend(Requirement::own_extras(line));
                }
                Some(_) => {}
            }
        }
    }

    fn add_entry_points(&mut self, wheel: &SourceWheel) -> Result<(), Error> {
        let declared_in = format!("{}/entry_points.txt", wheel.info);
        for [group, name, target] in &wheel.entry_points {
            let module = target.split([':', '[']).next().unwrap_or_default();
            if wheel.has_lost(&module.trim().replace('.', "/")) {
                continue;
            }
            let new = EntryPoint { target: target.clone(), declared_in: declared_in.clone() };
            let names = self.entry_points.entry(group.clone()).or_default();
            let known = names.entry(name.clone()).or_insert(new);
            if known.target != *target {
                let first = &known.declared_in;
                let clash = TwoEntryPoints { first, second: &declared_in, group, name };
                return Err(Error::Unsatisfied(clash.to_string()));
            }
        }
        Ok(())
    }
}

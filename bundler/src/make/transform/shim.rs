//! The shim, and its rules file.

use std::collections::BTreeSet;

use elfpatch_amdgpu::fatbin::Inventory;
use elfpatch_archive::digest;
use elfpatch_shim::{Rule, Rules, RulesError};

use super::bundle::Bundle;
use super::job::PROGRAM;
use super::shim_files::ShimFiles;
use super::tree::Tree;
use super::{allowed, compiled_in, placeholder};
use crate::elf::is_musl;
use crate::error::Error;
use crate::interpose::{FINGERPRINT_START, ShimLibrary};
use crate::make::manifest::NEUTRAL_SHIM;
use crate::make::select::Plan;
use crate::record::{Entry, HostLibrary, Relation, Role};
use crate::vendor::Vendor;

impl Plan<'_> {
    /// Whether its files are for the machine and the C library of the shims that elfpatch has in it.
    pub fn suits_embedded_shim(&self) -> bool {
        let Ok(shim) = ShimLibrary::load(NEUTRAL_SHIM, None) else { return false };
        self.machine == Some(shim.elf.machine)
            && !self.host.iter().any(|library| is_musl(&library.name))
    }
}

impl Bundle<'_> {
    /// Whether the settings leave the shim open, and the bundle points outside itself without one.
    pub fn needs_neutral_shim(&self) -> Result<bool, Error> {
        if !self.may_take_neutral_shim() {
            return Ok(false);
        }
        Ok(compiled_in::names_own_directory(self) || placeholder::is_in_a_file(self)?)
    }

    fn may_take_neutral_shim(&self) -> bool {
        if self.settings.vendor.shim.is_some() || self.settings.is_unmodified() {
            return false;
        }
        let Ok(shim) = ShimLibrary::load(NEUTRAL_SHIM, None) else { return false };
        let is_bundled = |name: &String| self.plan.files.contains_key(&format!("lib/{name}"));
        self.plan.suits_embedded_shim()
            && (self.plan.loader.is_none() || shim.elf.needed.iter().all(is_bundled))
    }
}

pub fn add(bundle: &Bundle, tree: &mut Tree) -> Result<(), Error> {
    let is_compressed = |entry: &Entry| {
        Inventory::read(&tree.root.join(&entry.path)).is_ok_and(|code| code.compressed)
    };
    let mut caches = bundle.faulty_caches(&tree.root)?;
    caches.retain(|_| tree.record.files.iter().any(is_compressed));
    for variable in caches.iter().filter(|_| !bundle.settings.is_hooked()) {
        tree.record.warnings.push(format!(
            "the runtime's cache mixes up compressed code, and only a patched bundle can turn it \
             off; run programs with {variable}=/dev/null"
        ));
    }
    if !bundle.settings.is_hooked() && !bundle.may_take_neutral_shim() {
        tree.record.warnings.extend(compiled_in::unreachable_directories(bundle, &tree.root));
    }
    let Some(files @ ShimFiles { library, .. }) = bundle.shim else { return Ok(()) };
    let (soname, machine) = (library.shim.soname(), library.elf.machine);
    if let Some(theirs) = bundle.plan.machine.filter(|&theirs| theirs != machine) {
        return Err(Error::Unsatisfied(format!(
            "the libraries are for {theirs}, and {soname} for {machine}; pass a shim built for {theirs} with --shim-file"
        )));
    }
    let cause = Some(Relation::AskedFor.by(format!("the {} shim", library.shim)));
    let entry = |name| Entry {
        path: format!("lib/{name}"),
        role: Role::Shim,
        cause: cause.clone(),
        ..Entry::default()
    };
    for name in library
        .elf
        .needed
        .iter()
        .filter(|name| !bundle.plan.files.contains_key(&format!("lib/{name}")))
    {
        if bundle.plan.loader.is_some() && bundle.settings.vendor.libc_libraries.matches(name) {
            return Err(Error::Unsatisfied(format!(
                "{soname} needs {name}, which no source has; add that part of the same glibc"
            )));
        }
        let host = &mut tree.record.host;
        let index = host.binary_search_by(|known| known.name.cmp(name));
        let index = index.inspect_err(|&at| host.insert(at, HostLibrary::new(name)));
        let needed = &mut host[index.unwrap_or_else(|at| at)];
        needed.needed_by.insert(format!("lib/{soname}"));
        needed.optional = false;
        needed.add_versions(&library.elf.versions);
    }
    let mut bytes = library.bytes.to_vec();
    if !bundle.plan.preloads.is_empty() {
        bytes.extend(fingerprint(&tree.record.files).into_bytes());
    }
    tree.add(Entry { mode: Some(PROGRAM), dynamic: true, ..entry(soname) }, &bytes)?;

    let name = library.shim.rules_file_name();
    let rules = all_rules(bundle, files, &caches, tree)
        .map_err(|error| Error::Unsatisfied(format!("cannot write {name}: {error}")))?;
    if rules.is_empty() { Ok(()) } else { tree.add(entry(name), rules.to_string().as_bytes()) }
}

/// Text for the end of the shim's file, so that it differs from the shims of other bundles.
///
/// uv and Nix turn equal files into hard links, and the loader loads an inode only once. A shim
/// preloads from the directory that it was loaded from, so each bundle's must be loaded separately.
fn fingerprint(files: &[Entry]) -> String {
    let line =
        |entry: &Entry| format!("{} {}\n", entry.sha256.as_deref().unwrap_or_default(), entry.path);
    let listing = String::from_iter(BTreeSet::from_iter(files.iter().map(line)));
    format!("{FINGERPRINT_START}{}\n", digest::of_bytes(listing.as_bytes()))
}

fn all_rules(
    bundle: &Bundle,
    files: &ShimFiles,
    caches: &[&str],
    tree: &Tree,
) -> Result<Rules, RulesError> {
    let (settings, shim, mut rules) = (bundle.settings, files.library.shim, files.rules.clone());
    let built_in = Rules::parse(shim.built_in_rules().as_bytes())?;
    let hooked = bundle.plan.libraries().filter(|_| settings.is_hooked());
    let hidden = hooked
        .flat_map(|(soname, _)| settings.vendor.rules_for(soname))
        .flat_map(|rule| &rule.hide_env);
    for variable in BTreeSet::from_iter(hidden.map(|name| name.0.as_str())) {
        // The first rule whose files exist decides, so the bundle's own answers go first.
        let answers = |rule: &&Rule| matches!(rule, Rule::Env { name, .. } if name == variable);
        built_in.iter().filter(answers).try_for_each(|rule| rules.push(rule.clone()))?;
        rules.push(Rule::Unset { name: variable.into(), marker: shim.soname().into() })?;
    }
    // A cache whose directory is a file is neither read nor written.
    for &name in caches {
        rules.push(Rule::Env { name: name.into(), path: shim.soname().into(), marker: None })?;
    }
    if settings.is_hooked() {
        let moved = compiled_in::moved_directories(bundle, &tree.root);
        // The directories of the shim's vendor stay the host's, unless the bundle has files of them.
        for rule in built_in.iter().filter(|_| settings.has_neutral_shim) {
            if let Rule::Prefix { pattern } = rule
                && !moved.iter().any(|(path, _)| path.starts_with(pattern.trim_end_matches('*')))
            {
                rules.push(Rule::Host { pattern: pattern.clone() })?;
            }
        }
        for (pattern, path) in moved {
            rules.push(Rule::File { pattern, path })?;
        }
        if tree.record.files.iter().any(placeholder::has_own_prefix) {
            rules.push(Rule::Prefix { pattern: placeholder::OWN_PREFIX.to_owned() })?;
        }
    }
    if settings.is_hooked() && !settings.has_neutral_shim && files.library.knows_strict() {
        rules.push(Rule::Strict)?;
        let chosen = settings.vendor.host.iter().filter(|glob| !Vendor::base().host.contains(glob));
        let patterns = chosen.flat_map(|glob| allowed::patterns(glob.as_str()));
        for pattern in BTreeSet::from_iter(patterns) {
            if !pattern.is_empty() && !pattern.contains('/') {
                rules.push(Rule::Allow { pattern })?;
            }
        }
    }
    if !bundle.preloads_on_import() {
        for name in &bundle.plan.preloads {
            rules.push(Rule::Preload { name: name.clone() })?;
        }
    }
    Ok(rules)
}

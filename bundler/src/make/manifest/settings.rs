//! A manifest with its presets' rules behind its own, ready to answer questions about files.

use std::collections::BTreeSet;
use std::ops::Deref;

use elfpatch_amdgpu::{Selection, Target};
use elfpatch_shim::Shim;
use elfpatch_slim::{Gpus, Targets};
use toml::Table;

use super::fixup::Fixup;
use super::keys::Manifest;
use super::source::Source;
use crate::error::Error;
use crate::glob::{NameGlobs, PathGlob, PathGlobs};
use crate::vendor::{Preset, ShimName, add_presets, inherit};

/// The shim of a bundle that needs one and has no vendor. Either would serve.
pub const NEUTRAL_SHIM: Shim = Shim::Rocm;

#[derive(Clone)]
pub(crate) struct Settings {
    manifest: Manifest,
    /// The rule for which GPU code stays.
    pub gpus: Gpus,
    /// Whether the output holds symlinks.
    pub has_links: bool,
    /// Whether the output is a Python package.
    pub is_wheel: bool,
    /// The name of the distribution that the output is, if it is a wheel.
    pub wheel_name: Option<String>,
    /// Whether the shim serves only the bundle's own directories, and not its vendor's.
    pub has_neutral_shim: bool,
    roots: NameGlobs,
    included: PathGlobs,
    excluded: PathGlobs,
    fixed: PathGlobs,
}

/// Settings that cannot go together.
#[derive(Debug, thiserror::Error)]
enum Contradiction {
    #[error("nothing to bundle: name packages or directories, or a manifest with a [[source]]")]
    NoSource,
    #[error(
        "this preset needs --gfx (`gfx` in a manifest): a target such as gfx1100, a family such as \
         gfx110X-all, `all` or `none`"
    )]
    NoGfx,
    #[error("{flag} changes vendor files, which an unmodified bundle may not; drop one of them")]
    Modifies { flag: &'static str },
    #[error("--compress is part of slimming, so it needs --gfx and cannot go with --no-slim")]
    CompressWithoutSlim,
    #[error(
        "a [[fixup]] changes a vendor file, which an unmodified bundle may not; drop it, or set \
         `unmodified = false` if the licence allows"
    )]
    Fixup,
    #[error(
        "a shim file or rules are given, but the bundle has no shim; choose a preset, or set `shim` \
         in a manifest"
    )]
    NoShim,
}

impl Settings {
    pub fn new(manifest: &Manifest) -> Result<Self, Error> {
        let mut manifest = manifest.clone();
        if let Some(file) = manifest.preset_file.take() {
            let mut own = Manifest::read(&file)?;
            if !own.sources.is_empty() || own.preset_file.is_some() {
                let problem =
                    "a preset has no [[source]] or `preset-file`; move them to the manifest";
                return Err(Error::input(&file, problem));
            }
            manifest.shim_file = manifest.shim_file.or(own.shim_file.take());
            manifest.shim_rules = manifest.shim_rules.or(own.shim_rules.take());
            let own = own.to_table()?;
            manifest = edit_as_table(manifest, |table| inherit(table, own))?;
        }
        let settings = Self::completed(manifest)?;
        match settings.contradiction() {
            Some(problem) => Err(Error::Usage(problem.to_string())),
            None => Ok(settings),
        }
    }

    /// A preset's rules, and behind them those that hold for every bundle.
    pub fn of_preset(preset: Option<Preset>) -> Self {
        Self::completed(Manifest { preset, ..Manifest::default() }).expect("the presets are valid")
    }

    /// The same settings with a preset. `given` is the manifest that they were made from. Without
    /// `gfx`, the code of every GPU stays.
    pub fn with_preset(&self, given: &Manifest, preset: Preset) -> Result<Self, Error> {
        let manifest = Manifest { preset: Some(preset), gfx: self.gfx.clone(), ..given.clone() };
        Ok(Self {
            gpus: self.gpus.clone(),
            has_links: self.has_links,
            is_wheel: self.is_wheel,
            wheel_name: self.wheel_name.clone(),
            ..Self::completed(manifest)?
        })
    }

    /// The same settings with a shim for the bundle's own directories.
    pub fn with_neutral_shim(&self) -> Self {
        let mut settings = self.clone();
        settings.manifest.vendor.shim = Some(ShimName(Some(NEUTRAL_SHIM)));
        settings.has_neutral_shim = true;
        settings
    }

    fn completed(manifest: Manifest) -> Result<Self, Error> {
        let preset = manifest.preset;
        let mut manifest = edit_as_table(manifest, |table| add_presets(table, preset))?;
        manifest.vendor.host = manifest.host.iter().cloned().collect();
        Ok(Self {
            gpus: chosen_gpus(&manifest),
            has_links: manifest.links != Some(false),
            is_wheel: false,
            wheel_name: None,
            has_neutral_shim: false,
            roots: manifest.libs.iter().filter(|root| root.is_literal()).cloned().collect(),
            included: manifest.include.iter().cloned().collect(),
            excluded: manifest.exclude.iter().cloned().collect(),
            fixed: manifest.fixups.iter().map(|fixup| fixup.files.clone()).collect(),
            manifest,
        })
    }

    /// The same settings for other GPUs.
    pub fn with_gfx(&self, gfx: Selection) -> Self {
        let mut settings = self.clone();
        settings.manifest.gfx = Some(gfx);
        settings.gpus = chosen_gpus(&settings.manifest);
        settings
    }

    /// Takes note of a library's targets. If a chosen GPU can run it only as another GPU, that GPU's
    /// code is kept too.
    pub fn consider(&mut self, library: &str, targets: &BTreeSet<Target>) {
        self.gpus.consider(library, &to_neutral(targets));
    }

    /// The targets whose code is kept because a chosen GPU runs it.
    pub fn stand_ins(&self) -> BTreeSet<Target> {
        from_neutral(&self.gpus.siblings())
    }

    /// The chosen GPUs and their stand-ins.
    pub fn kept_gfx(&self) -> Option<Selection> {
        Some(self.stand_ins().into_iter().fold(self.gfx.clone()?, Selection::with))
    }

    /// These targets, and the chosen GPUs that they stand in for.
    pub fn served_by(&self, targets: &BTreeSet<Target>) -> BTreeSet<Target> {
        targets | &from_neutral(&self.gpus.lent_by(&to_neutral(targets)))
    }

    fn contradiction(&self) -> Option<Contradiction> {
        let has_rules =
            self.shim_file.is_some() || self.shim_rules.is_some() || self.rules.is_some();
        let changes =
            [("--compress", self.compress), ("--own-libc", self.own_libc), ("--strip", self.strip)];
        if self.sources.is_empty() {
            return Some(Contradiction::NoSource);
        }
        if self.vendor.require_gfx && self.gfx.is_none() {
            return Some(Contradiction::NoGfx);
        }
        if self.is_unmodified()
            && let Some((flag, _)) = changes.iter().find(|(_, is_on)| *is_on)
        {
            return Some(Contradiction::Modifies { flag });
        }
        if self.compress && (self.slim == Some(false) || self.gfx.is_none()) {
            return Some(Contradiction::CompressWithoutSlim);
        }
        if self.is_unmodified() && self.fixups.iter().any(Fixup::changes_bytes) {
            return Some(Contradiction::Fixup);
        }
        if has_rules && self.shim().is_none() {
            return Some(Contradiction::NoShim);
        }
        None
    }

    pub fn shim(&self) -> Option<Shim> {
        self.vendor.shim?.0
    }

    pub fn is_unmodified(&self) -> bool {
        self.unmodified == Some(true)
    }

    /// Whether a file keeps its bytes. `owner` is the vendor whose own it is.
    pub fn leaves_unmodified(&self, owner: Option<&str>) -> bool {
        self.unmodified.unwrap_or(owner.is_some())
    }

    /// Whether the lookups of the libraries that are patched go through a shim.
    pub fn is_hooked(&self) -> bool {
        self.shim().is_some() && !self.is_unmodified()
    }

    /// Whether a file's or a package's name leaves it in for the chosen GPUs.
    pub fn gfx_keeps(&self, name: &str) -> bool {
        // Headers may be named after a GPU, and are included whatever the target.
        self.gpus.keeps_name(name)
            || self.vendor.dev_files.matches(name)
            || self.vendor.every_gpu.matches(name)
    }

    /// Whether a source's package is worth downloading, going by its name.
    pub fn keeps_package(&self, source: &Source, name: &str) -> bool {
        let is_hosts = self.vendor.libc_packages.matches(name) && self.leaves_to_host("libc.so.6");
        !is_hosts && !source.skip_packages.matches(name) && self.gfx_keeps(name)
    }

    pub fn fixups_for(&self, path: &str) -> Vec<&Fixup> {
        self.fixed.matching(path).into_iter().map(|index| &self.fixups[index]).collect()
    }

    /// The `include` globs that match a file of this source.
    pub fn includers<'a>(&'a self, source: &'a Source, paths: [&str; 2]) -> Vec<&'a PathGlob> {
        let lists = [&source.include, &self.included].into_iter();
        let found = lists.flat_map(|list| {
            paths.into_iter().flat_map(|path| list.matching(path)).map(|index| &list[index])
        });
        found.collect()
    }

    /// The first `exclude` glob that matches a file of this source.
    pub fn excluder<'a>(&'a self, source: &'a Source, paths: [&str; 2]) -> Option<&'a PathGlob> {
        source.exclude.first_match(paths).or_else(|| self.excluded.first_match(paths))
    }

    /// Whether `libs` asks for this library by name, and not only by a wildcard.
    pub fn asks_for(&self, library: &str) -> bool {
        self.roots.matches(library)
    }

    pub fn leaves_to_host(&self, library: &str) -> bool {
        let is_own = self.own_libc
            && (self.vendor.libc_libraries.matches(library)
                || self.vendor.compiler_runtime.matches(library));
        self.vendor.names_host(library) && !self.asks_for(library) && !is_own
    }
}

impl Deref for Settings {
    type Target = Manifest;

    fn deref(&self) -> &Manifest {
        &self.manifest
    }
}

fn chosen_gpus(manifest: &Manifest) -> Gpus {
    let mut gpus = Gpus::default();
    if let Some(gfx) = &manifest.gfx {
        gpus.choose("gfx", &gfx.to_string()).expect("a selection reads what it prints");
    }
    if let Some(sm) = &manifest.sm {
        gpus.choose("sm", &sm.to_string()).expect("a selection reads what it prints");
    }
    gpus
}

fn to_neutral(targets: &BTreeSet<Target>) -> Targets {
    targets.iter().map(|&target| target.into()).collect()
}

fn from_neutral(targets: &Targets) -> BTreeSet<Target> {
    targets.iter().filter_map(|target| target.name.parse().ok()).collect()
}

/// The manifest once `edit` has changed its keys.
fn edit_as_table(mut manifest: Manifest, edit: impl FnOnce(&mut Table)) -> Result<Manifest, Error> {
    // Paths need not be text, so they stay out of the table.
    let sources = std::mem::take(&mut manifest.sources);
    let shim_file = manifest.shim_file.take();
    let shim_rules = manifest.shim_rules.take();
    let mut table = manifest.to_table()?;
    edit(&mut table);
    let edited =
        table.try_into().map_err(|error: toml::de::Error| Error::Usage(error.to_string()))?;
    Ok(Manifest { sources, shim_file, shim_rules, ..edited })
}

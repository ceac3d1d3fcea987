//! The preset that a bundle's libraries call for, when its manifest names none, or the wrong one.

use elfpatch_archive::path;
use elfpatch_shim::{Rule, Rules};

use super::index::{Listed, Listing};
use super::inputs::Input;
use super::manifest::{Manifest, Settings};
use crate::error::Error;
use crate::glob::NameGlobs;
use crate::vendor::{Preset, Vendor};

/// The names that show a preset to be needed.
struct Signs {
    preset: Preset,
    vendor: Vendor,
    /// The vendor's own libraries. A preset also has rules for others', such as clang's.
    own: NameGlobs,
}

impl Signs {
    fn of(preset: Preset) -> Self {
        let rules = Rules::parse(preset.shim().built_in_rules().as_bytes());
        let own = rules.into_iter().flatten().filter_map(|rule| match rule {
            Rule::Library { pattern } => pattern.parse().ok(),
            _ => None,
        });
        Self { preset, vendor: Vendor::of_preset(Some(preset)), own: own.collect() }
    }

    fn include(&self, name: &str) -> bool {
        self.own.matches(name) && self.vendor.rules_for(name).any(|rule| !rule.bare_name)
    }

    /// Whether a member of a source is the vendor's, or is built to run on the vendor's libraries.
    fn show_in(&self, member: &str, listed: &Listed) -> bool {
        let is_known = |name: &str| {
            self.own.matches(name) || self.vendor.rules_for(name).any(|rule| !rule.bare_name)
        };
        if path::ancestors(member).take(1).any(|top| self.vendor.site_packages.matches(top)) {
            return true;
        }
        let Listed::File { facts, .. } = listed else { return false };
        let Some(elf) = facts.elf() else { return false };
        // NVIDIA's runtime is usually linked statically, and then only the GPU code shows it.
        let is_nvidias = elf.owner.is_some() || !elf.cuda.is_empty();
        is_known(path::file_name(member))
            || elf.needed.iter().any(|name| is_known(name))
            || is_nvidias && self.vendor.own_files.is_some()
    }
}

/// Refuses a whole Python environment if no source has anything of the preset's vendor. The bundle
/// would be of whatever else is installed there.
pub fn refuse_foreign_environment(
    settings: &Settings,
    inputs: &[Input],
    listings: &[Listing],
) -> Result<(), Error> {
    let Some(preset) = settings.preset.filter(|_| settings.libs.is_empty()) else { return Ok(()) };
    let Some(environment) = inputs.iter().find(|input| is_whole_environment(input)) else {
        return Ok(());
    };
    let signs = Signs::of(preset);
    let mut members = listings.iter().flat_map(|listing| listing.members.values());
    if members.any(|(member, listed)| signs.show_in(member, listed)) {
        return Ok(());
    }
    let problem = format!(
        "this Python environment has nothing for --preset {preset}: none of the vendor's wheels, and \
         no library that uses the vendor's; install them there, choose another preset, or name the \
         libraries to keep with --lib"
    );
    Err(Error::input(&environment.label, problem))
}

fn is_whole_environment(input: &Input) -> bool {
    let Ok(real) = input.path.canonicalize() else { return false };
    let is_site = real.ends_with("site-packages") || real.ends_with("dist-packages");
    input.source.include.is_empty() && (is_site || real.join("pyvenv.cfg").is_file())
}

/// What a bundle is like without a preset.
pub struct Kept {
    pub sonames: Vec<String>,
    /// Whether its libraries can load the shims that elfpatch has in it.
    pub suits_embedded_shim: bool,
}

/// What follows from a library that calls for a preset.
#[derive(Default)]
pub struct Implied {
    /// The preset to take, if its shim can serve the libraries.
    pub preset: Option<Preset>,
    pub warning: Option<String>,
}

/// `kept` takes a selection, so it is asked only if the sources hold a library that calls for a preset.
pub fn implied_preset(
    manifest: &Manifest,
    listings: &[Listing],
    kept: impl FnOnce() -> Result<Kept, Error>,
) -> Result<Implied, Error> {
    let names_vendor = manifest.preset.is_some()
        || manifest.preset_file.is_some()
        || manifest.vendor.shim.is_some()
        || !manifest.vendor.layout.is_empty()
        || !manifest.vendor.libraries.is_empty();
    if names_vendor {
        return Ok(Implied::default());
    }
    let members = listings.iter().flat_map(|listing| listing.members.values());
    let names = members.map(|(member, _)| path::file_name(member));
    let names = Vec::from_iter(names.filter(|name| name.contains(".so")));
    let mut candidates = Vec::from_iter(Preset::ALL.iter().copied().map(Signs::of));
    candidates.retain(|signs| names.iter().any(|name| signs.include(name)));
    if candidates.is_empty() {
        return Ok(Implied::default());
    }
    let kept = kept()?;
    let called_for = Vec::from_iter(candidates.iter().filter_map(|signs| {
        let library = kept.sonames.iter().find(|soname| signs.include(soname))?;
        Some((signs.preset, library))
    }));
    match called_for[..] {
        [] => Ok(Implied::default()),
        [(preset, library), ..] if !kept.suits_embedded_shim => {
            let warning = format!(
                "{library} is bundled without a preset, since elfpatch's own shim is for another \
                 machine or C library; build one for it, and pass --preset {preset} and --shim-file"
            );
            Ok(Implied { preset: None, warning: Some(warning) })
        }
        [(preset, library)] => {
            let warning = format!(
                "{library} is bundled without a preset and needs one, so --preset {preset} is taken; \
                 `shim = \"none\"` in a manifest does without"
            );
            Ok(Implied { preset: Some(preset), warning: Some(warning) })
        }
        [(first, its_library), (second, other_library), ..] => Err(Error::Unsatisfied(format!(
            "{its_library} needs --preset {first} and {other_library} needs --preset {second}, but a \
             bundle has one preset; make a bundle for each with --preset and --lib, or do without \
             both by `shim = \"none\"` in a manifest"
        ))),
    }
}

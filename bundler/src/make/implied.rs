//! The preset that a bundle's libraries call for, when its manifest says nothing of a vendor.

use elfpatch_archive::path;
use elfpatch_shim::{Rule, Rules};

use super::index::Listing;
use super::manifest::Manifest;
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
}

/// The preset, and the library that calls for it. `kept` gives the sonames that the bundle has
/// without a preset. That takes a selection, so it is asked only if the sources hold such a library.
pub fn implied_preset(
    manifest: &Manifest,
    listings: &[Listing],
    kept: impl FnOnce() -> Result<Vec<String>, Error>,
) -> Result<Option<(Preset, String)>, Error> {
    let names_vendor = manifest.preset.is_some()
        || manifest.preset_file.is_some()
        || manifest.vendor.shim.is_some()
        || !manifest.vendor.layout.is_empty()
        || !manifest.vendor.libraries.is_empty();
    if names_vendor {
        return Ok(None);
    }
    let members = listings.iter().flat_map(|listing| listing.members.values());
    let names = members.map(|(member, _)| path::file_name(member));
    let names = Vec::from_iter(names.filter(|name| name.contains(".so")));
    let mut candidates = Vec::from_iter(Preset::ALL.iter().copied().map(Signs::of));
    candidates.retain(|signs| names.iter().any(|name| signs.include(name)));
    if candidates.is_empty() {
        return Ok(None);
    }
    let kept = kept()?;
    Ok(candidates.iter().find_map(|signs| {
        let library = kept.iter().find(|soname| signs.include(soname))?;
        Some((signs.preset, library.clone()))
    }))
}

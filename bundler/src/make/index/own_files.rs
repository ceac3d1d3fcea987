//! Finding the files that are a vendor's own by where they lie, or by their distribution's licence.

use std::collections::BTreeMap;
use std::path::PathBuf;

use elfpatch_archive::path;
use elfpatch_slim::{Sign, own_files_around, owner};

use super::facts::Facts;
use super::listing::{Listed, Listing};
use crate::make::inputs::Input;

/// What a vendor's own distributions have installed in the Python environments around some inputs.
pub struct OwnFiles(BTreeMap<PathBuf, &'static str>);

impl OwnFiles {
    /// Each environment is read once, however many of its files are inputs.
    pub fn around<'a>(inputs: impl Iterator<Item = (&'a Input, &'a Listing)>) -> Self {
        let paths = Vec::from_iter(inputs.filter_map(|(input, listing)| real_path(input, listing)));
        Self(BTreeMap::from_iter(own_files_around(&paths)))
    }

    /// The members of an input that are a vendor's own, each with the vendor's name.
    pub fn of<'a>(&self, input: &Input, listing: &'a Listing) -> Vec<(&'a str, &'static str)> {
        let mut own = listed_inside(listing);
        let Some(root) = real_path(input, listing) else { return own };
        for (member, listed) in listing.members.values() {
            let Listed::File { facts, .. } = listed else { continue };
            let file = if input.is_directory { root.join(member) } else { root.clone() };
            let by_path = || facts.elf().and_then(|_| owner(Sign::Path(&file)));
            let vendor = self.0.get(&file).copied().or_else(by_path);
            own.extend(vendor.map(|vendor| (member.as_str(), vendor)));
        }
        own
    }
}

/// Where an input really lies, if it is a directory or an ELF file. An archive's place tells nothing.
fn real_path(input: &Input, listing: &Listing) -> Option<PathBuf> {
    // No archive is as large as its only member.
    let is_input = |(_, listed): &(String, Listed)| matches!(listed, Listed::File { facts: Facts::Elf(_), size, .. } if *size == input.size);
    let is_lone_file = listing.members.len() == 1 && listing.members.values().all(is_input);
    if input.is_directory || is_lone_file { input.path.canonicalize().ok() } else { None }
}

/// The members that a RECORD in the input lists for a vendor's own distribution.
fn listed_inside(listing: &Listing) -> Vec<(&str, &'static str)> {
    let mut owners = BTreeMap::new();
    let mut records = Vec::new();
    for (path, listed) in listing.members.values() {
        match listed {
            Listed::File { facts: Facts::Distribution { owner: Some(vendor), .. }, .. } => {
                owners.insert(path::parent(path), *vendor);
            }
            Listed::File { facts: Facts::Installed(files), .. } => {
                records.push((path::parent(path), files));
            }
            _ => {}
        }
    }
    let mut own = Vec::new();
    for (directory, files) in records {
        if let Some(&vendor) = owners.get(directory) {
            own.extend(files.iter().map(|(file, _)| (file.as_str(), vendor)));
        }
    }
    own
}

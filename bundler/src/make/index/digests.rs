//! The digests in a wheel's RECORD and in a conda package's `info/paths.json`.
//!
//! Either list may come after the files, so a file is compared once it is staged. A deb's and an
//! RPM's are compared as they are read. An installed environment is no package, and its owner may
//! have changed it.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_archive::format::{Refusal, Stated};
use elfpatch_archive::path;

use super::conda;
use super::facts::Facts;
use super::listing::{Listed, Listing};

/// The digest of each path in an archive that states one. It fails if one of them is absent,
/// unless that `is_excluded` or is Python's bytecode.
pub fn of(
    listing: &Listing,
    is_excluded: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, Stated>, Refusal> {
    let mut digests = BTreeMap::new();
    let mut records = Vec::new();
    for (path, listed) in listing.members.values() {
        let Listed::File { facts, .. } = listed else { continue };
        match facts {
            Facts::CondaFiles(list) if path == conda::PATHS => {
                digests.extend(list.files.iter().filter_map(conda::File::digest));
            }
            Facts::Installed(files) if !path::parent(path).contains('/') => records.push(files),
            _ => {}
        }
    }
    // With several, it is a packed site-packages.
    if let [files] = records[..] {
        for (path, digest) in files {
            // Vendors edit METADATA and WHEEL after they have written RECORD, as in PyTorch 1.
            let is_metadata = path::parent(path).ends_with(".dist-info");
            if let Some(digest) = digest
                && !is_metadata
            {
                digests.insert(path.clone(), digest.clone());
            }
        }
    }

    let present = BTreeSet::from_iter(listing.members.values().map(|(path, _)| path));
    let mut absent = digests.keys().filter(|path| !present.contains(path));
    match absent.find(|path| !is_bytecode(path) && !is_excluded(path)) {
        Some(absent) => Err(Refusal::Incomplete { member: absent.clone() }),
        None => Ok(digests),
    }
}

/// Packagers often delete these after they have listed them. Python makes them again.
fn is_bytecode(path: &str) -> bool {
    path.ends_with(".pyc") || path::file_name(path::parent(path)) == "__pycache__"
}

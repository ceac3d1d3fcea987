//! The packages that are installed in an input, such as a virtual environment or one of conda's.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_archive::format::{Identity, purl};
use elfpatch_archive::path;

use super::facts::Facts;
use super::listing::{Listed, Listing};

/// The installed packages that own one of these `members`.
pub fn owners(listing: &Listing, members: &BTreeSet<&str>) -> Vec<Identity> {
    let mut owners = Vec::new();
    let mut distributions = Vec::new();
    let mut records = BTreeMap::new();
    for (path, listed) in listing.members.values() {
        let Listed::File { facts, .. } = listed else { continue };
        match facts {
            Facts::CondaFiles(list) if list.files.iter().any(|it| members.contains(&*it.path)) => {
                owners.extend(list.installed.clone());
            }
            Facts::Installed(files) if !files.is_empty() => {
                records.insert(path::parent(path), files);
            }
            Facts::Distribution { .. } => {
                distributions.extend(distribution(path, facts).map(|it| (path::parent(path), it)));
            }
            _ => {}
        }
    }
    for (directory, identity) in distributions {
        let is_owner = match records.get(directory) {
            Some(files) => files.iter().any(|(file, _)| members.contains(file.as_str())),
            // Without a RECORD, any file beside it may be its own.
            None => members.iter().any(|member| member.starts_with(path::parent(directory))),
        };
        if is_owner {
            owners.push(identity);
        }
    }
    owners
}

/// The Python distribution that a `NAME-VERSION.dist-info/METADATA` stands for.
pub fn distribution(path: &str, facts: &Facts) -> Option<Identity> {
    let directory = path::file_name(path::parent(path));
    let (name, version) = directory.strip_suffix(".dist-info")?.split_once('-')?;
    let license = match facts {
        Facts::Distribution { license, .. } => license.clone(),
        _ => None,
    };
    Some(Identity {
        name: name.replace('_', "-"),
        version: Some(version.to_owned()),
        license,
        purl: Some(purl(&["pypi", &name.to_lowercase().replace('_', "-")], Some(version), &[])),
        ..Identity::default()
    })
}

//! Finding the files that are a vendor's own, and that its licence does not allow to be changed.
//!
//! They are protected whichever vendors' GPUs are chosen.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use elfpatch_archive::text;
use elfpatch_archive::wheel::Record;

use crate::code::Sign;
use crate::records;
use crate::sites::{entries_of, sites_around};
use crate::tree::{File, Tree, is_record, site_of};
use crate::vendors::VENDORS;

/// The vendor whose own a file is by this sign. Such a file must not be changed.
pub fn owner(sign: Sign) -> Option<&'static str> {
    VENDORS.iter().find(|vendor| vendor.owns(sign)).map(|vendor| vendor.name())
}

/// The vendor whose licence the METADATA file of a Python distribution declares.
pub fn owner_of_distribution(metadata: &str) -> Option<&'static str> {
    const KEYS: [&str; 3] = ["License", "License-Expression", "Classifier"];
    // The description, behind the first empty line, may speak of any licence.
    let lines = metadata.lines().skip_while(|line| line.is_empty());
    let fields = lines.take_while(|line| !line.is_empty());
    let fields = fields.filter_map(|line| line.split_once(':'));
    let licenses = fields.filter(|(key, _)| KEYS.iter().any(|it| it.eq_ignore_ascii_case(key)));
    licenses.into_iter().find_map(|(_, license)| owner(Sign::License(license)))
}

/// The files that a vendor's own distributions have installed in the Python environments around
/// some real paths, each with the vendor.
pub fn own_files_around(paths: &[PathBuf]) -> Vec<(PathBuf, &'static str)> {
    let mut files = Vec::new();
    let sites = sites_around(paths.iter().map(PathBuf::as_path));
    for directory in sites.iter().flat_map(|site| entries_of(site)) {
        let read = |name| text::read(&directory.join(name)).unwrap_or_default();
        let path = directory.join("RECORD");
        if is_record(&path)
            && let Some(owner) = owner_of_distribution(&read("METADATA"))
        {
            let record = Record::parse(&read("RECORD"));
            files.extend(records::listed_paths(&path, &record).map(|(_, file)| (file, owner)));
        }
    }
    files
}

/// The owners of one tree's binaries and GPU code. A sign on one hard link holds for all.
pub struct Owners(HashMap<*const File, &'static str>);

impl Owners {
    pub fn of(tree: &Tree) -> Self {
        let mut owners = HashMap::new();
        for (path, _, file) in tree.files() {
            if file.binary.is_none() && file.code.is_empty() {
                continue;
            }
            if let Some(owner) = file.owner.or_else(|| owner(Sign::Path(path))) {
                owners.insert(Arc::as_ptr(file), owner);
            }
        }
        for (path, _, file) in tree.files() {
            let Some(record) = &file.record else { continue };
            let metadata = file_at(tree, &path.with_file_name("METADATA"));
            let Some(owner) = metadata.and_then(|metadata| metadata.owner) else { continue };
            let files: HashSet<_> = if tree.is_one_package && site_of(path) == Path::new("/") {
                tree.files().map(|(.., file)| Arc::as_ptr(file)).collect()
            } else {
                let listed = records::listed_paths(path, record);
                listed.filter_map(|(_, listed)| file_at(tree, &listed).map(Arc::as_ptr)).collect()
            };
            owners.extend(files.into_iter().map(|file| (file, owner)));
        }
        Self(owners)
    }

    pub fn get(&self, file: &Arc<File>) -> Option<&'static str> {
        self.0.get(&Arc::as_ptr(file)).copied()
    }
}

fn file_at<'a>(tree: &'a Tree, path: &Path) -> Option<&'a Arc<File>> {
    tree.entries.get(&tree.resolve(path)?)?.file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_distributions_own_licence_counts() {
        for (metadata, owner) in [
            ("Name: a\r\nLicense-Expression: LicenseRef-NVIDIA-Proprietary\r\n", Some("NVIDIA")),
            ("license: NVIDIA Proprietary Software\n", Some("NVIDIA")),
            ("License: MIT\nSummary: for NVIDIA Proprietary Software\n", None),
            ("License: MIT\r\n\r\nLicense: LicenseRef-NVIDIA-Proprietary\r\n", None),
            ("License: Copyright (c) NVIDIA Corporation, Apache-2.0\n", None),
        ] {
            assert_eq!(owner_of_distribution(metadata), owner, "{metadata}");
        }
    }
}

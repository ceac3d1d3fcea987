//! Whether each library that another one opens is there in the version that it asks for.

use std::collections::BTreeSet;
use std::path::Path;

use elfpatch_archive::digest;
use elfpatch_archive::path::{self, bare_name};

use super::bundle::Bundle;
use crate::error::Error;
use crate::record::{Absent, Record};

const LONGEST_NAME: usize = 255;

/// A vendor's rule has the name without a version, and the library's own text has the version.
/// An optional library of another version is recorded as absent, since that is what its user finds.
pub fn check_versions(bundle: &Bundle, record: &mut Record) -> Result<(), Error> {
    let Bundle { settings, plan, index, .. } = *bundle;
    let paths = plan.files.keys().chain(plan.links.keys());
    let names = paths.filter_map(|path| path.strip_prefix("lib/"));
    let versioned = Vec::from_iter(names.filter(|&name| bare_name(name) != name));
    for (soname, file) in plan.libraries() {
        let rules = || settings.vendor.rules_for(soname);
        let is_required =
            |name: &str| rules().flat_map(|rule| &rule.dlopen).any(|glob| glob.matches(name));
        let is_optional =
            |name: &str| rules().flat_map(|rule| &rule.optional).any(|glob| glob.matches(name));
        let opened = versioned.iter().filter(|name| is_required(name) || is_optional(name));
        let mut bare_names = BTreeSet::from_iter(opened.map(|name| bare_name(name)));
        // The name in a DT_NEEDED entry is judged elsewhere, and a fix-up may replace it.
        let elf = index.blobs[&plan.files[file].blob()].facts.elf();
        for needed in elf.iter().flat_map(|elf| &elf.needed) {
            bare_names.remove(bare_name(needed));
        }
        let in_text = library_names(&bundle.staged(file), &bare_names)?;

        for bare in bare_names {
            let is_version = |name: &&str| bare_name(name) == bare && *name != bare;
            let bundled = Vec::from_iter(versioned.iter().copied().filter(is_version));
            let wanted = Vec::from_iter(in_text.iter().map(String::as_str).filter(is_version));
            let is_bundled = |name: &&str| bundled.iter().any(|other| agree(name, other));
            if wanted.is_empty() || wanted.iter().any(is_bundled) {
                continue;
            }
            let wanted = wanted.join(" or ");
            let problem = format!(
                "{} opens {wanted}, but the sources have {}; use packages of one release",
                path::file_name(file),
                bundled.join(", ")
            );
            if bundled.iter().any(|name| is_required(name)) {
                return Err(Error::Unsatisfied(problem));
            }
            // It may try the name without a version next, which any version serves.
            if in_text.contains(bare) {
                continue;
            }
            if settings.strict_versions {
                return Err(Error::Unsatisfied(problem));
            }
            record.warnings.push(problem);
            record.absent.push(Absent { name: wanted, wanted_by: [file.to_owned()].into() });
        }
    }
    Ok(())
}

/// The strings in `file` that are one of `bare_names`, with or without a version.
fn library_names(file: &Path, bare_names: &BTreeSet<&str>) -> Result<BTreeSet<String>, Error> {
    let mut names = BTreeSet::new();
    let bare_names = Vec::from_iter(bare_names.iter().copied());
    if bare_names.is_empty() {
        return Ok(names);
    }
    for (offset, index) in digest::find_all(file, &bare_names)? {
        let name = digest::string_at(file, offset, LONGEST_NAME)?;
        let name = String::from_utf8_lossy(&name);
        let Some(version) = name.strip_prefix(bare_names[index]) else { continue };
        let mut numbers = version.split('.');
        if numbers.next() == Some("") && numbers.all(|number| number.parse::<u32>().is_ok()) {
            names.insert(name.into_owned());
        }
    }
    Ok(names)
}

/// Whether two names have the same version, as far as both give one.
fn agree(a: &str, b: &str) -> bool {
    a.split('.').zip(b.split('.')).all(|(a, b)| a == b)
}

//! The libraries that a run loaded, and that lacked a symbol version which another needed. The
//! loader then gives up, and a program that opened the library may carry on without a word.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::bundles::Bundles;
use super::findings::{Findings, Weight};
use super::processes::{Process, Processes};
use crate::elf::LIBC;
use crate::record::split_version;

/// A version that a file needs, and the library that lacks it.
struct Gap<'a> {
    library: &'a Path,
    version: &'a str,
    needed_by: &'a Path,
}

pub fn judge(bundles: &Bundles, processes: &Processes, findings: &mut Findings) {
    let mut newest = BTreeMap::<&Path, Gap>::new();
    for process in processes.iter().filter(|process| !process.bundles.is_empty()) {
        for gap in gaps(process, processes) {
            let is_ours = [gap.library, gap.needed_by].iter().any(|f| bundles.holder(f).is_some());
            if is_ours && newest.get(gap.library).is_none_or(|known| rank(&gap) > rank(known)) {
                newest.insert(gap.library, gap);
            }
        }
    }
    for gap in newest.values() {
        let message = describe(gap, bundles, processes);
        findings.add(Weight::Fault, &bundles.show(gap.library), "too-old", message);
    }
}

fn rank<'a>(gap: &Gap<'a>) -> (Vec<u32>, &'a str, &'a Path) {
    (split_version(gap.version).1, gap.version, gap.needed_by)
}

fn gaps<'a>(process: &'a Process, processes: &'a Processes) -> Vec<Gap<'a>> {
    let infos = process.files.iter().filter_map(|file| Some((file, processes.info(file)?)));
    let mut by_soname = BTreeMap::<_, Vec<_>>::new();
    for (file, info) in infos.clone() {
        by_soname.entry(info.soname.as_ref()).or_default().push((file, &info.version_definitions));
    }
    let mut gaps = Vec::new();
    for (needed_by, info) in infos {
        for need in info.version_needs.iter().filter(|need| !need.weak) {
            let Some(copies) = by_soname.get(&Some(&need.library)) else { continue };
            // The loader accepts a library that defines no versions at all.
            let is_met =
                copies.iter().any(|(_, has)| has.is_empty() || has.contains(&need.version));
            if !is_met && let Ok(version) = str::from_utf8(&need.version) {
                gaps.push(Gap { library: copies[0].0, version, needed_by });
            }
        }
    }
    gaps
}

fn describe(gap: &Gap, bundles: &Bundles, processes: &Processes) -> String {
    let Gap { library, version, needed_by } = *gap;
    let soname = processes.soname(library).unwrap_or_default();
    let series = split_version(version).0;
    let defined = processes.info(library).into_iter().flat_map(|info| &info.version_definitions);
    let defined = defined.filter_map(|version| str::from_utf8(version).ok()).map(split_version);
    let own = BTreeSet::from_iter(defined.filter(|own| own.0 == series).map(|own| own.1));
    let has = own.last().map_or(String::new(), |numbers| {
        let numbers = Vec::from_iter(numbers.iter().map(u32::to_string));
        format!(", and it has only {series}_{}", numbers.join("."))
    });

    let is_glibc = soname == LIBC || version.starts_with("GLIBC_");
    let way_out = match (bundles.holder(library), bundles.holder(needed_by)) {
        (None, Some(_)) if is_glibc => {
            "use a newer system, or bundle the program with --own-libc and a newer glibc".to_owned()
        }
        (None, Some(bundle)) => {
            // The first --lib drops every library that is not named.
            let others =
                if bundle.has_roots() { "" } else { ", with --lib 'lib*' to keep the others too" };
            format!(
                "upgrade it, or bundle a newer {soname}: add its package to the sources and pass \
                 --lib {soname}{others}"
            )
        }
        _ => "make the bundle with a newer one".to_owned(),
    };
    let what = if is_glibc { "this glibc" } else { "it" };
    format!("{what} is too old: {} needs {version}{has}; {way_out}", bundles.show(needed_by))
}

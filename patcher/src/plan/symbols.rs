//! Renaming symbols and clearing their versions.

use foldhash::{HashMap, HashSet};

use super::linkage::{Linkage, Original};
use crate::edits::{Edits, RenamedVersions};
use crate::elf::strings::Name;
use crate::elf::symbols::Sym;
use crate::elf::versions::{HIDDEN, UNVERSIONED, Version};
use crate::error::{Error, Result};
use crate::report::{Report, Text, Warning};

/// How the libraries that make up a C library start their names.
const C_LIBRARY: [&str; 11] = [
    "libc.so",
    "libdl.so",
    "libpthread.so",
    "libm.so",
    "librt.so",
    "libutil.so",
    "libresolv.so",
    "libanl.so",
    "ld-linux",
    "ld.so",
    "ld64.so",
];

pub(crate) fn edit<'a>(
    original: &Original<'a>,
    edits: &'a Edits,
    linkage: &mut Linkage<'a>,
    report: &mut Report,
) -> Result<()> {
    if edits.renames.is_empty()
        && edits.import_renames.is_empty()
        && edits.clear_versions.is_empty()
    {
        return Ok(());
    }
    let names = original.symbols.names(&original.dynamic)?;
    let symbols: Vec<(usize, &Sym, &[u8])> = (original.symbols.list.iter().zip(names).enumerate())
        .filter(|(_, (symbol, _))| !symbol.is_local())
        .map(|(index, (symbol, name))| (index, symbol, name))
        .collect();
    let (renames, redirects) = (by_old_name(&edits.renames)?, by_old_name(&edits.import_renames)?);
    let to_clear: HashSet<&[u8]> = edits.clear_versions.iter().map(Vec::as_slice).collect();
    let is_hidden =
        |index: usize| original.symbols.versions.get(index).is_some_and(|v| v & HIDDEN != 0);

    let mut found = HashSet::default();
    let mut clearing = Vec::new();
    for &(index, symbol, old) in &symbols {
        let redirect = redirects.get(old).filter(|_| !symbol.is_defined());
        let rename = renames.get(old);
        let new = rename.or(redirect).copied().filter(|&new| new != old);
        let version = original.symbols.versions.get(index).and_then(|&v| original.versions.get(v));
        let listed = to_clear.contains(old);
        let is_first = (listed || rename.or(redirect).is_some()) && found.insert(old);
        if let Some(new) = new {
            linkage.renamed.push((index, Name::new(new)));
            if is_first {
                report.change(format!("{} renamed to {}", Text(old), Text(new)));
            }
        }
        let Some(version) = version else { continue };
        let policy = if rename.is_some() { edits.renamed_versions } else { RenamedVersions::Clear };
        match (new, policy, version.library) {
            _ if listed => clearing.push((index, old, version)),
            (None, ..) | (_, RenamedVersions::Keep, _) | (_, RenamedVersions::Auto, None) => {}
            (Some(new), RenamedVersions::Auto, Some(library)) if !is_c_library(library) => {
                let (symbol, version, library) =
                    (new.to_vec(), version.name.to_vec(), library.to_vec());
                report.warnings.push(Warning::VersionKept { symbol, version, library });
            }
            _ => clearing.push((index, old, version)),
        }
    }

    // Were `foo@V1` cleared beside `foo@@V2`, the older of two plain `foo`s could win.
    let cleared_names: HashSet<&[u8]> = clearing.iter().map(|&(_, name, _)| name).collect();
    let defaults = symbols.iter().filter(|&&(index, symbol, name)| {
        !cleared_names.is_empty()
            && symbol.is_defined()
            && !is_hidden(index)
            && cleared_names.contains(name)
    });
    let has_default: HashSet<&[u8]> = defaults.map(|&(.., name)| name).collect();
    for (index, old, Version { name, .. }) in clearing {
        if !(is_hidden(index) && has_default.contains(old)) {
            linkage.symbol_versions[index] = UNVERSIONED;
            report.change(format!("version {} cleared from {}", Text(name), Text(old)));
        }
    }

    warn_of_absent(edits, &symbols, &found, report);
    check_for_clashes(&symbols, &linkage.renamed)
}

fn is_c_library(name: &[u8]) -> bool {
    C_LIBRARY.iter().any(|start| name.starts_with(start.as_bytes()))
}

fn by_old_name(renames: &[(Vec<u8>, Vec<u8>)]) -> Result<HashMap<&[u8], &[u8]>> {
    let mut map = HashMap::default();
    for (old, new) in renames {
        if let Some(other) = map.insert(&old[..], &new[..]).filter(|other| other != new) {
            let (old, other, new) = (Text(old), Text(other), Text(new));
            return Err(Error::InvalidEdit(format!(
                "{old} is renamed to both {other} and {new}; choose one"
            )));
        }
    }
    Ok(map)
}

/// A file that has the new name and not the old one has had the rename already.
fn warn_of_absent(
    edits: &Edits,
    symbols: &[(usize, &Sym, &[u8])],
    found: &HashSet<&[u8]>,
    report: &mut Report,
) {
    let renames = edits.renames.iter().map(|(old, new)| (old, Some(new)));
    let clears = edits.clear_versions.iter().map(|name| (name, None));
    let absent: Vec<_> =
        renames.chain(clears).filter(|(old, _)| !found.contains(&old[..])).collect();
    if absent.is_empty() {
        return;
    }
    let present: HashSet<&[u8]> = symbols.iter().map(|&(.., name)| name).collect();
    let done = absent.iter().filter(|(_, new)| new.is_some_and(|new| present.contains(&new[..])));
    let mut mentioned: HashSet<_> = done.map(|(old, _)| *old).collect();
    let unknown = absent.iter().filter(|(old, _)| mentioned.insert(old));
    report.warnings.extend(unknown.map(|(old, _)| Warning::NoSuchSymbol(old.to_vec())));
}

/// A renamed symbol must not end up with the name of a different definition.
fn check_for_clashes(symbols: &[(usize, &Sym, &[u8])], renamed: &[(usize, Name)]) -> Result<()> {
    let new_names: HashMap<usize, &[u8]> =
        renamed.iter().map(|(index, name)| (*index, &*name.text)).collect();
    // For each new name, the old names of the symbols that take it.
    let mut takers: HashMap<&[u8], Vec<&[u8]>> = HashMap::default();
    for (index, _, old) in symbols {
        if let Some(new) = new_names.get(index) {
            takers.entry(new).or_default().push(old);
        }
    }
    takers.values_mut().for_each(Vec::dedup);
    for &(index, _, owner) in symbols.iter().filter(|(_, symbol, _)| symbol.is_defined()) {
        let name = new_names.get(&index).copied().unwrap_or(owner);
        if let Some(old) = takers.get(name).and_then(|olds| olds.iter().find(|&&old| old != owner))
        {
            return Err(Error::NameTaken { old: old.to_vec(), new: name.to_vec() });
        }
    }
    Ok(())
}

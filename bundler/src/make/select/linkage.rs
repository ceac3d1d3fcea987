//! How each ELF file finds its libraries from every directory that it can be opened in.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_archive::path;

use super::closure::Closure;
use super::plan::{Linkage, Plan, Planned};
use crate::elf::Elf;

pub fn link(closure: &Closure, plan: &mut Plan) {
    let (settings, index) = (closure.settings, closure.index);
    let mut other_paths = BTreeMap::<_, Vec<_>>::new();
    for (path, (to, _)) in &plan.links {
        other_paths.entry(to).or_default().push(path.as_str());
    }
    let is_module = |planned: &Planned| {
        index.blobs[&planned.blob()].facts.elf().is_some_and(|elf| elf.is_library)
    };
    let modules = plan
        .files
        .iter()
        .filter(|(path, planned)| is_module(planned) && !settings.vendor.verbatim.matches(path));
    let homes = BTreeSet::from_iter(modules.map(|(path, _)| path::parent(path).to_owned()));
    for (path, planned) in &mut plan.files {
        let elf = index.blobs[&planned.blob()].facts.elf();
        let Some(elf) =
            elf.filter(|elf| closure.offered.fits(elf) && !settings.vendor.verbatim.matches(path))
        else {
            continue;
        };
        let paths = Vec::from_iter(
            [path.as_str()].into_iter().chain(other_paths.get(path).into_iter().flatten().copied()),
        );
        let mut renames = renames(closure, elf);
        renames.retain(|(old, _)| {
            !planned.fixups.iter().any(|fixup| fixup.replace_needed.contains_key(old))
        });
        // glibc's loader, which needs nothing, aborts if it has a run path.
        let is_loader = elf.needed.is_empty() && settings.vendor.names_host(path::file_name(path));
        // Its code may open a module by name, in a directory that its own run path leads to.
        let searched = path::searched(&elf.run_path, &index.blobs[&planned.blob()].at.origin);
        let searched = searched.filter_map(|origin| {
            // A Python package stays where it is, though the layout has a rule for its name.
            let clashing = &index.packages[&planned.blob().package].clashing;
            let place = clashing.path_of(&origin).map(str::to_owned);
            homes.get(&place.unwrap_or_else(|| settings.vendor.place(&origin)))
        });
        let searched = Vec::from_iter(searched.map(String::as_str));
        let run_path =
            if is_loader { Vec::new() } else { run_path(closure, elf, &paths, &searched) };
        planned.linkage = Some(Linkage { run_path, renames });
    }
}

/// `paths` are the file's own, and then those of the links to it.
fn run_path(closure: &Closure, elf: &Elf, paths: &[&str], searched: &[&str]) -> Vec<String> {
    // A library's `$ORIGIN` is the directory of the name that it was opened by. A program's is
    // where the file really is.
    let count = if elf.is_library && closure.settings.has_links { paths.len() } else { 1 };
    let origins = Vec::from_iter(paths[..count].iter().map(|path| path::parent(path)));
    let has_several = origins.iter().any(|&origin| origin != origins[0]);
    let modules =
        paths.iter().filter_map(|&path| closure.found.module_directories.get(path)).flatten();
    let directories = Vec::from_iter(["lib"].into_iter().chain(modules.chain(searched).copied()));

    let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
    for &origin in &origins {
        let name = path::file_name(origin);
        let is_shared = |other: &&str| *other != origin && path::file_name(other) == name;
        let guard = if origins.iter().any(is_shared) { origin } else { name };
        let up = "../".repeat(path::names(guard).count());
        for directory in &directories {
            let way = path::relative(origin, directory);
            // From another origin, going up could leave the bundle. A way that first passes through
            // its own origin by name leads nowhere from there.
            let is_guarded = has_several && way.starts_with("..") && !guard.contains([':', '$']);
            let entry = path::join(
                &if is_guarded { format!("$ORIGIN/{up}{guard}") } else { "$ORIGIN".to_owned() },
                &way,
            );
            entries.extend(seen.insert(entry.clone()).then_some(entry));
        }
    }
    entries
}

/// The needed names that are paths, that a fix-up has changed, or that would take a symlink.
fn renames(closure: &Closure, elf: &Elf) -> Vec<(String, String)> {
    let renames = elf.needed.iter().map(|old| {
        let name = path::file_name(old);
        let library = closure.offered.named(name).filter(|library| closure.has(library));
        let library =
            library.filter(|library| library.soname == name || !closure.settings.has_links);
        (old.clone(), library.map_or(name, |library| library.name).to_owned())
    });
    renames.filter(|(old, new)| old != new).collect()
}

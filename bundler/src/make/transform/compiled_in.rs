//! The absolute directories in which bundled code looks for files that are now in the bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use elfpatch_archive::path;
use memchr::memmem;
use object::read::ReadCache;
use object::{Object, ObjectSection};

use super::bundle::Bundle;
use super::placeholder::OWN_PREFIX;
use crate::make::index::Kind;
use crate::record::Role;

/// The directories of a prefix that all packages share. No rule may hide the host's.
const SHARED: [&str; 11] =
    ["", "bin", "sbin", "lib", "libexec", "share", "include", "etc", "opt", "var", "var/lib"];

/// A package that has one of these at its top is installed into `/`.
const ROOTS: [&str; 2] = ["usr/", "opt/"];

/// A package's files below these are only a start for the host's configuration and state.
const HOSTS_OWN: [&str; 4] = ["etc/", "var/", "usr/local/etc/", "usr/local/var/"];

/// A package's own directory, such as `lib/acme`, of which the bundle has files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Directory<'a> {
    /// Its path in the package.
    origin: &'a str,
    /// Its path in the bundle.
    path: &'a str,
}

/// Each absolute directory that has moved into the bundle at `root`, with its path there.
pub fn moved_directories(bundle: &Bundle, root: &Path) -> BTreeSet<(String, String)> {
    let mut moved = BTreeSet::new();
    let mut unplaced = Vec::new();
    for directory in own_directories(bundle) {
        // A compiler may inline a path's text, so a search would miss some. It is the last resort.
        if ROOTS.iter().any(|top| directory.origin.starts_with(top)) {
            moved.insert((format!("/{}", directory.origin), directory.path.to_owned()));
        } else {
            unplaced.push(directory);
        }
    }
    moved.extend(named_directories(bundle, &unplaced, |file| root.join(file)).into_keys());
    // A `prefix` rule covers these.
    moved.retain(|(absolute, _)| {
        !bundle.settings.vendor.vendor_paths.matches(&absolute[1..])
            && !Path::new(absolute).starts_with(OWN_PREFIX)
    });
    moved
}

/// Warnings for a bundle without hooks, whose code would read the host's directories.
pub fn unreachable_directories(bundle: &Bundle, root: &Path) -> Vec<String> {
    let directories = Vec::from_iter(own_directories(bundle));
    let named = named_directories(bundle, &directories, |file| root.join(file));
    let warnings = named.into_iter().map(|((absolute, path), file)| {
        format!("{file} names {absolute}, and the bundle has no shim to lead that to {path}")
    });
    warnings.collect()
}

/// Whether the staged code names a directory that moves into the bundle.
pub fn names_own_directory(bundle: &Bundle) -> bool {
    let directories = Vec::from_iter(own_directories(bundle));
    !named_directories(bundle, &directories, |file| bundle.staged(file)).is_empty()
}

impl Bundle<'_> {
    /// The places of the left-out files whose directory the staged code names, each with that code.
    pub fn named_left_out(&self) -> BTreeMap<String, String> {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for at in &self.plan.left_out {
            if let Some(directory) =
                outermost_own(path::parent(&at.origin), path::parent(&at.place))
            {
                places.entry(directory).or_default().push(&at.place);
            }
        }
        let directories = Vec::from_iter(places.keys().copied());
        let mut named = named_directories(self, &directories, |file| self.staged(file));
        // A preset's rules say what is needed of its vendor's directories.
        named.retain(|(absolute, _), _| !self.settings.vendor.vendor_paths.matches(&absolute[1..]));
        let mut files = BTreeMap::new();
        for (directory, places) in places {
            if let Some((_, &by)) = named.iter().find(|((_, path), _)| path == directory.path) {
                files.extend(places.into_iter().map(|place| (place.clone(), by.to_owned())));
            }
        }
        files
    }
}

fn own_directories<'a>(bundle: &Bundle<'a>) -> BTreeSet<Directory<'a>> {
    let Bundle { settings, index, plan, .. } = *bundle;
    let files = plan
        .files
        .iter()
        .filter(|(_, planned)| matches!(planned.role, Role::Data | Role::Included | Role::Kernels));
    let files = files.map(|(path, planned)| {
        (planned.blob().package, &index.blobs[&planned.blob()].at.origin, path)
    });
    let links = plan.links.keys().flat_map(|path| {
        let files = index.files.get(path).into_iter().flatten();
        files.map(move |file| (file.package, &file.at.origin, path))
    });

    let mut directories = BTreeSet::new();
    for (package, origin, path) in files.chain(links) {
        // A wheel is installed anywhere, and the shim's built-in rules lead to the data of a preset.
        let is_served = index.packages[&package].kind == Kind::Wheel
            || settings.vendor.is_known_data(path)
            || settings.vendor.verbatim.matches(path);
        if !is_served && !HOSTS_OWN.iter().any(|top| origin.starts_with(top)) {
            directories.extend(outermost_own(path::parent(origin), path::parent(path)));
        }
    }
    directories
}

/// Goes up from a directory, as far as package and bundle agree and no other package shares it.
fn outermost_own<'a>(mut origin: &'a str, mut path: &'a str) -> Option<Directory<'a>> {
    let is_shared =
        |path: &str| SHARED.contains(&path) || path::file_name(path).contains("-linux-");
    if is_shared(path) || origin.is_empty() {
        return None;
    }
    while path::file_name(origin) == path::file_name(path) && !is_shared(path::parent(path)) {
        origin = path::parent(origin);
        path = path::parent(path);
    }
    Some(Directory { origin, path })
}

/// The absolute paths by which bundled code names some of `directories`, each with the directory's
/// path in the bundle, and with a file that names it.
fn named_directories<'a>(
    bundle: &Bundle<'a>,
    directories: &[Directory],
    file_at: impl Fn(&str) -> PathBuf,
) -> BTreeMap<(String, String), &'a str> {
    let mut named = BTreeMap::new();
    if directories.is_empty() {
        return named;
    }
    for (file, _) in bundle.hookable_files() {
        for absolute in absolute_paths(&file_at(file)).unwrap_or_default() {
            for start in path::ancestors(&absolute).chain([&*absolute]).skip(1) {
                let is_meant = |directory: &&Directory| {
                    start.ends_with(path::file_name(directory.origin))
                        && (start.ends_with(&format!("/{}", directory.origin))
                            || bundle.settings.vendor.place(&start[1..]) == directory.path)
                };
                for directory in directories.iter().filter(is_meant) {
                    named.entry((start.to_owned(), directory.path.to_owned())).or_insert(file);
                }
            }
        }
    }
    named
}

/// The strings in a file's `.rodata` that start with `/`, other than the names of its source files.
fn absolute_paths(file: &Path) -> Option<BTreeSet<String>> {
    let cache = ReadCache::new(File::open(file).ok()?);
    let elf = object::File::parse(&cache).ok()?;
    let data = elf.section_by_name(".rodata")?.data().ok()?;
    let starts = memmem::find_iter(data, b"\0/").map(|at| at + 1);
    let mut paths = BTreeSet::new();
    for start in starts.chain(data.starts_with(b"/").then_some(0)) {
        let bytes = data[start..].split(|&byte| byte == 0).next().unwrap_or_default();
        let Ok(text) = str::from_utf8(bytes) else { continue };
        if ![".c", ".cc", ".cpp", ".h", ".hpp", ".inc"].iter().any(|end| text.ends_with(end)) {
            paths.insert(text.to_owned());
        }
    }
    Some(paths)
}

//! One input as a package: what it is called, and where each of its paths belongs in a bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use elfpatch_archive::format::{Identity, Refusal};
use elfpatch_archive::path;
use elfpatch_slim::{Sign, owner};

use super::conda;
use super::facts::Facts;
use super::installed::distribution;
use super::listing::{Listed, Listing};
use super::own_files::OwnFiles;
use super::python::{ClashingPackages, is_presets_own};
use crate::error::Error;
use crate::glob::PathGlob;
use crate::make::inputs::Input;
use crate::make::manifest::Settings;

/// The directories by which a prefix is known.
const PREFIX_ENTRIES: [&str; 7] = ["bin", "include", "lib", "lib64", "opt", "share", "usr"];

pub struct Package<'a> {
    pub input: &'a Input,
    pub identity: Identity,
    pub kind: Kind,
    /// Whether it came only because a package that was asked for depends on it.
    pub is_dependency: bool,
    /// The Python distributions in it: a wheel has one, a site-packages many.
    pub distributions: BTreeSet<Identity>,
    /// By the path of the file that holds each.
    pub placeholders: BTreeMap<&'a str, &'a str>,
    /// For an installed conda environment: the names that its directory has and had, which any of
    /// its files may hold.
    pub installed_at: Vec<String>,
    /// The files that name the place from which it was moved, if nothing tells where that was.
    pub with_unknown_prefix: BTreeSet<&'a str>,
    /// The vendor whose own all of it is, by the licence of the wheel that it is.
    owner: Option<&'static str>,
    /// The origins of other files that are a vendor's own, with the vendor.
    own_files: BTreeMap<String, &'static str>,
    /// It has none unless both it and the output are wheels.
    pub clashing: ClashingPackages<'a>,
    /// The one directory that holds all of it, with its slash.
    wrapper: Option<String>,
    settings: &'a Settings,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Wheel,
    Conda,
    Other,
}

/// The two paths of a file, by either of which a manifest may name it.
#[derive(Clone, Debug)]
pub struct Location {
    /// Its path in the package, without the source's prefix.
    pub origin: String,
    /// Its path in the bundle, unless it is a library or a licence.
    pub place: String,
}

impl<'a> Package<'a> {
    pub fn new(
        settings: &'a Settings,
        input: &'a Input,
        listing: &'a Listing,
        own_files: &OwnFiles,
    ) -> Result<Self, Error> {
        let (mut conda, mut copyright) = (None, None);
        let mut distributions = BTreeSet::new();
        let mut conda_files = Vec::new();
        let mut owner = None;
        for (path, listed) in listing.members.values() {
            let Listed::File { facts, .. } = listed else { continue };
            match (path.as_str(), facts) {
                ("info/index.json", Facts::Metadata(identity)) => conda = Some(identity),
                (conda::PATHS, Facts::Unreadable { problem })
                    if conda.is_some() || !input.is_directory =>
                {
                    let refusal = Refusal::damaged(format!("{path}: {problem}"));
                    return Err(Error::input(&input.label, refusal));
                }
                (_, Facts::CondaFiles(list)) => conda_files.extend(&list.files),
                (_, Facts::Copyright { license, .. }) if listing.identity.is_some() => {
                    copyright = license.clone()
                }
                _ if path.ends_with(".dist-info/METADATA") && !path::parent(path).contains('/') => {
                    let Some(identity) = distribution(path, facts) else { continue };
                    distributions.insert(identity);
                    if let Facts::Distribution { owner: Some(vendor), .. } = facts {
                        owner = Some(*vendor);
                    }
                }
                _ => {}
            }
        }
        let wheel =
            distributions.first().filter(|_| !input.is_directory && listing.identity.is_none());
        let kind = match (conda, wheel) {
            (Some(_), _) => Kind::Conda,
            (_, Some(_)) => Kind::Wheel,
            _ => Kind::Other,
        };
        let stated = listing.identity.as_ref().or(conda).or(input.identity.as_ref()).or(wheel);
        let mut identity = identify(input, stated);
        identity.license = identity.license.or(copyright);
        let wrapper = wrapper(settings, input, listing);
        let is_dependency = input.is_dependency;
        // A wheel that is unpacked into a directory has one distribution.
        let owner = owner.filter(|_| kind == Kind::Wheel || distributions.len() == 1);
        let mut clashing = ClashingPackages::default();
        if settings.is_wheel && kind == Kind::Wheel && input.strip_prefix.is_none() {
            let is_reserved = |top: &str| is_prefix_entry(settings, top);
            clashing = ClashingPackages::of(settings, input, listing, is_reserved);
        }
        let placeholders = conda_files.iter().copied().filter_map(conda::File::placeholder);
        let installed_at = conda::prefixes(&input.path, &conda_files);
        let with_unknown_prefix =
            conda::with_unknown_prefix(&input.path, &conda_files, &installed_at);
        let mut package = Self {
            input,
            identity,
            kind,
            is_dependency,
            distributions,
            placeholders: placeholders.collect(),
            installed_at,
            with_unknown_prefix,
            owner,
            own_files: BTreeMap::new(),
            clashing,
            wrapper,
            settings,
        };
        for (path, vendor) in own_files.of(input, listing) {
            if let Some(at) = package.locate(path) {
                package.own_files.insert(at.origin, vendor);
            }
        }

        let is_inside = |(path, listed): &(String, Listed)| {
            let at = package.locate(path).filter(|_| !matches!(listed, Listed::Directory));
            at.is_some_and(|at| !settings.vendor.licenses.matches(&at.place))
        };
        match &input.source.strip_prefix {
            Some(prefix)
                if !input.is_from_lock_file && !listing.members.values().any(is_inside) =>
            {
                let problem = format!("it has nothing under `{prefix}`; correct `strip-prefix`");
                Err(Error::input(&input.label, problem))
            }
            _ => Ok(package),
        }
    }

    /// Where the member at `path` belongs, unless it is not one of the package's files at all.
    pub fn locate(&self, path: &str) -> Option<Location> {
        let (input, settings) = (self.input, self.settings);
        if let Some(place) = self.clashing.path_of(path) {
            return Some(Location { origin: path.to_owned(), place: place.to_owned() });
        }
        let is_license = || settings.vendor.licenses.matches(&settings.vendor.place(path));
        let origin = match &input.strip_prefix {
            _ if self.kind == Kind::Conda && path.starts_with("info/") => {
                is_license().then_some(path)
            }
            // Licences are taken from outside the prefix too.
            Some(prefix) => prefix
                .strip(path)
                .or_else(|| (input.is_from_lock_file || is_license()).then_some(path)),
            None => Some(path),
        }?;
        let place = settings.vendor.place(origin);
        // A layout rule that names the wrapper comes first.
        let inner = self
            .wrapper
            .as_ref()
            .filter(|_| place == origin)
            .and_then(|top| origin.strip_prefix(top));
        Some(Location {
            origin: origin.to_owned(),
            place: inner.map_or(place, |inner| settings.vendor.place(inner)),
        })
    }

    /// The place that any path stands for, even one outside the source's prefix.
    pub fn place_of(&self, path: &str) -> String {
        self.locate(path).map_or_else(|| self.settings.vendor.place(path), |at| at.place)
    }

    /// Whether its libraries are kept when `libs` names none.
    pub fn gives_roots(&self) -> bool {
        !self.is_dependency && self.input.source.include.is_empty()
    }

    pub fn excluder(&self, at: &Location) -> Option<&'a PathGlob> {
        let glob = self.settings.excluder(&self.input.source, [&at.origin, &at.place])?;
        let is_python = self.clashing.path_of(&at.origin).is_some();
        if is_python && is_presets_own(self.settings, glob, &at.place) { None } else { Some(glob) }
    }

    /// Whether a file lies in a top-level directory that is a prefix's, and no Python package.
    pub fn is_in_prefix(&self, origin: &str) -> bool {
        let top = origin.split('/').next().unwrap_or_default();
        is_prefix_entry(self.settings, top) && self.clashing.path_of(origin).is_none()
    }

    /// The vendor whose own a file is, by its path or by this package's licence.
    pub fn owner_of(&self, at: &Location) -> Option<&'static str> {
        // The origin lacks a source's prefix, and the directories above a source.
        let mut tops = vec![Path::new(""), Path::new(&self.input.name)];
        if self.input.is_directory && self.input.path.is_absolute() {
            tops.push(&self.input.path);
        }
        let by_path = tops.iter().find_map(|top| owner(Sign::Path(&top.join(&at.origin))));
        let by_license = || owner(Sign::License(self.identity.license.as_deref()?));
        let by_record = self.own_files.get(&at.origin).copied();
        by_path.or(by_record).or(self.owner).or_else(by_license)
    }

    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.distributions.iter().chain([&self.identity])
    }
}

fn is_prefix_entry(settings: &Settings, name: &str) -> bool {
    PREFIX_ENTRIES.contains(&name) || settings.vendor.dev_files.matches(name)
}

/// The one directory, such as `acme-1.2/`, in which an archive has a whole prefix, unless the
/// manifest or its preset has a use for that directory.
fn wrapper(settings: &Settings, input: &Input, listing: &Listing) -> Option<String> {
    let files = listing.members.values().filter(|(_, listed)| !matches!(listed, Listed::Directory));
    let (top, _) = files.clone().next()?.0.split_once('/')?;
    let wrapper = format!("{top}/");
    let inner = files.map(|(path, _)| path.strip_prefix(&wrapper)).collect::<Option<Vec<_>>>()?;
    let mut entries = inner.iter().filter_map(|path| Some(path.split_once('/')?.0));
    let is_known = PREFIX_ENTRIES.contains(&top)
        || settings.vendor.place(top) != top
        || settings.vendor.dev_files.matches(top)
        || input.strip_prefix.is_some()
        || input.is_directory;
    (!is_known && entries.any(|entry| PREFIX_ENTRIES.contains(&entry))).then_some(wrapper)
}

/// What to call an input: as the manifest does, else as it states itself, else by its file name.
fn identify(input: &Input, stated: Option<&Identity>) -> Identity {
    let mut identity = stated.cloned().unwrap_or_else(|| {
        let suffixes = [".tar", ".tgz", ".txz", ".zip", ".whl"];
        let stem = suffixes.iter().find_map(|suffix| Some(input.name.rsplit_once(suffix)?.0));
        Identity { name: stem.unwrap_or(&input.name).to_owned(), ..Identity::default() }
    });
    identity.name = input.source.name.clone().unwrap_or(identity.name);
    // It becomes the name of the directory with the package's licences.
    if !path::is_file_name(&identity.name) {
        identity.name = format!("_{}", identity.name.replace(['/', '\0'], "_"));
    }
    identity
}

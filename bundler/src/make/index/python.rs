//! The Python packages of a source wheel whose names mean something else in a bundle.
//!
//! `lib` is a directory of the bundle, and the layout dissolves `usr` or `cuda`. A wheel that takes
//! its source's place must keep such a package where Python finds it.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use elfpatch_archive::path;

use super::facts::Facts;
use super::listing::{Listed, Listing};
use crate::elf::Elf;
use crate::glob::PathGlob;
use crate::make::inputs::Input;
use crate::make::manifest::Settings;
use crate::vendor::Vendor;

/// The paths of those packages in site-packages.
#[derive(Default)]
pub struct ClashingPackages<'a>(BTreeSet<&'a str>);

impl<'a> ClashingPackages<'a> {
    /// `is_reserved` says whether a bundle has a use of its own for a top-level directory.
    pub fn of(
        settings: &Settings,
        input: &Input,
        listing: &'a Listing,
        is_reserved: impl Fn(&str) -> bool,
    ) -> Self {
        let built_in = LazyCell::new(|| Vendor::of_preset(settings.preset));
        let mut packages = BTreeSet::new();
        let mut prefixes = BTreeSet::new();
        for (member, listed) in listing.members.values() {
            let Listed::File { facts, .. } = listed else { continue };
            let (None, path) = split_scheme(member) else { continue };
            let Some((top, rest)) = path.split_once('/') else { continue };
            let place = settings.vendor.place(path);
            let has_left_top = path::names(&place).next() != Some(top);
            // A preset's own `cuda/lib` or `rocm/include` stays the vendor's tree.
            let is_vendors = has_left_top
                && !path.ends_with(".py")
                && (place.starts_with("lib/") || place.starts_with("include/"))
                && Vendor::base().place(path) != place;
            if is_vendors || settings.vendor.site_packages.matches(top) {
                prefixes.insert(top);
            }
            if packages.contains(top) || !shows_package(rest, facts) {
                continue;
            }
            // A layout rule of the user's is obeyed.
            let clashes =
                if has_left_top { built_in.place(path) == place } else { is_reserved(top) };
            let excluder = settings.excluder(&input.source, [member, &place]);
            if clashes && excluder.is_none_or(|glob| is_presets_own(settings, glob, path)) {
                packages.insert(top);
            }
        }
        let mut packages = &packages - &prefixes;
        packages.extend(in_vendors_namespace(settings, listing));
        Self(packages)
    }

    /// For a member of the wheel that is in one of them, its path in site-packages.
    pub fn path_of<'m>(&self, member: &'m str) -> Option<&'m str> {
        let (None, path) = split_scheme(member) else { return None };
        path::ancestors(path).any(|dir| self.0.contains(dir)).then_some(path)
    }
}

/// The Python packages such as `nvidia/nvcomp`, which lie where the layout expects a prefix such as
/// `nvidia/cublas`. They have an extension module, or else code and nothing that a prefix has.
fn in_vendors_namespace<'a>(settings: &Settings, listing: &'a Listing) -> BTreeSet<&'a str> {
    let mut with_extension = BTreeSet::new();
    let mut with_code = BTreeSet::new();
    let mut prefixes = BTreeSet::new();
    for (member, listed) in listing.members.values() {
        let Listed::File { facts, size, .. } = listed else { continue };
        let (None, path) = split_scheme(member) else { continue };
        let mut ancestors = path::ancestors(path);
        let (Some(top), Some(package)) = (ancestors.next(), ancestors.next()) else { continue };
        if !settings.vendor.site_packages.matches(top) || !settings.vendor.place(package).is_empty()
        {
            continue;
        }
        let place = settings.vendor.place(path);
        let is_in_prefix = place.starts_with("lib/") || settings.vendor.dev_files.matches(&place);
        let is_extension = |elf: &Elf| elf.is_python_module(path::file_name(path));
        if !is_in_prefix && facts.elf().is_some_and(is_extension) {
            with_extension.insert(package);
        } else if is_in_prefix || facts.elf().is_some() {
            prefixes.insert(package);
        } else if path.ends_with(".py") && *size > 0 {
            with_code.insert(package);
        }
    }
    &with_extension | &(&with_code - &prefixes)
}

/// Whether a file, by its path below a top-level directory, shows that one to be a Python package.
/// A prefix has Python files too, but deeper down.
fn shows_package(inner: &str, facts: &Facts) -> bool {
    match inner.split_once('/') {
        Some((_, rest)) => rest == "__init__.py",
        None => {
            inner.ends_with(".py") || facts.elf().is_some_and(|elf| elf.is_python_module(inner))
        }
    }
}

/// Whether `glob` excludes an `__init__.py` only because the vendor's wheels have needless ones.
pub fn is_presets_own(settings: &Settings, glob: &PathGlob, path: &str) -> bool {
    let is_it = |own: &PathGlob| own.as_str() == glob.as_str();
    path.ends_with("/__init__.py") && Settings::of_preset(settings.preset).exclude.iter().any(is_it)
}

/// Splits `NAME.data/SCHEME/PATH`. Site-packages is no scheme.
pub fn split_scheme(member: &str) -> (Option<&str>, &str) {
    let inner = member.split_once('/').filter(|(top, _)| top.ends_with(".data"));
    match inner.and_then(|(_, rest)| rest.split_once('/')) {
        Some(("purelib" | "platlib", path)) => (None, path),
        Some((scheme, path)) => (Some(scheme), path),
        None => (None, member),
    }
}

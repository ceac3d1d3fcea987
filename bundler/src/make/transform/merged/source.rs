//! A wheel among the sources, and which of its files the bundle has.

use std::collections::BTreeSet;

use elfpatch_archive::{path, text};

use super::metadata::{self, Metadata};
use crate::error::Error;
use crate::make::index::{BlobId, Facts, Kind, Listed, Package, split_scheme};
use crate::make::transform::bundle::Bundle;
use crate::record::FILE_NAME;
use crate::vendor::Vendor;

pub struct SourceWheel<'a> {
    /// The number of its input.
    pub number: usize,
    /// Its `.dist-info` directory.
    pub info: &'a str,
    pub metadata: Metadata,
    /// Its tags, such as `cp311-cp311-linux_x86_64`.
    pub tags: Vec<String>,
    pub entry_points: Vec<[String; 3]>,
    /// Those that its own code can still find. A wheel that the preset takes apart has none.
    pub files: Vec<SourceFile<'a>>,
    /// Whether the bundle takes its place, so that nothing need install it.
    pub is_merged: bool,
    /// Whether its requirements and entry points carry over.
    pub is_carried: bool,
    /// Its top-level packages and modules, if `--lib` left all its Python code out.
    pub left_out: BTreeSet<String>,
    /// If the preset takes it apart, the modules that can no longer be imported.
    pub lost_modules: Vec<&'a str>,
}

pub struct SourceFile<'a> {
    pub id: BlobId,
    pub facts: &'a Facts,
    /// The directory in `.data` that has it, such as `scripts`. With none, it goes to site-packages.
    pub scheme: Option<&'a str>,
    /// Its path below where the installer puts those files.
    pub path: &'a str,
    /// Its path in the bundle, if the bundle has it.
    pub place: Option<String>,
}

impl SourceFile<'_> {
    /// For a Python module, its path without the suffix.
    pub fn module(&self) -> Option<&str> {
        let name = path::file_name(self.path);
        let (stem, suffix) = name.split_once('.').filter(|_| self.scheme.is_none())?;
        let is_module = match self.facts.elf() {
            Some(elf) => elf.is_python_module(name),
            None => matches!(suffix, "py" | "pyc"),
        };
        is_module.then(|| &self.path[..self.path.len() - name.len() + stem.len()])
    }
}

impl<'a> SourceWheel<'a> {
    pub fn all(bundle: &Bundle<'a>) -> Result<Vec<Self>, Error> {
        let mut wheels = Vec::new();
        for (&number, package) in &bundle.index.packages {
            if package.kind == Kind::Wheel && package.distributions.len() == 1 {
                wheels.extend(Self::read(bundle, number, package)?);
            }
        }
        Ok(wheels)
    }

    fn read(bundle: &Bundle<'a>, number: usize, package: &Package) -> Result<Option<Self>, Error> {
        let mut members = Vec::new();
        for (&ordinal, (path, listed)) in &bundle.store.listings[number].members {
            if let Listed::File { facts, .. } = listed {
                members.push((BlobId { package: number, ordinal }, path.as_str(), facts));
            }
        }
        let infos = members.iter().filter_map(|&(_, path, _)| path.strip_suffix("/METADATA"));
        let mut infos = infos.filter(|dir| dir.ends_with(".dist-info") && !dir.contains('/'));
        let (Some(info), Some(identity)) = (infos.next(), package.distributions.first()) else {
            return Ok(None);
        };
        let is_excluded =
            |path| package.locate(path).is_none_or(|at| package.excluder(&at).is_some());
        let read = |name: &str| {
            let wanted = path::join(info, name);
            let member = members.iter().find(|(_, path, _)| *path == wanted);
            match member.filter(|(_, path, _)| name != "entry_points.txt" || !is_excluded(path)) {
                Some(&(id, ..)) => read_text(bundle, id),
                None => Ok(String::new()),
            }
        };
        let version = identity.version.as_deref().unwrap_or_default();
        let metadata = Metadata::parse(&identity.name, version, &read("METADATA")?);
        let tags = metadata::fields(&read("WHEEL")?, "Tag");
        let entry_points = metadata::entry_points(&read("entry_points.txt")?);

        members.retain(|(_, path, _)| path::ancestors(path).all(|dir| dir != info));
        let files = own_files(bundle, package, &members);
        let has_kept = |file: &SourceFile| file.place.is_some();
        let modules = Vec::from_iter(files.iter().filter(|file| file.module().is_some()));
        let has_its_code = modules.is_empty() || modules.iter().any(|file| has_kept(file));
        let contributes = members.is_empty() || bundle.plan.blobs().any(|id| id.package == number);
        let is_merged = contributes && has_its_code;
        let is_whole = bundle.settings.libs.is_empty() && package.input.source.include.is_empty();
        let has_script = files.iter().any(|file| file.scheme == Some("scripts") && has_kept(file));
        let is_intact = members.is_empty() || !files.is_empty();
        let is_carried = is_merged && (is_whole && is_intact || !modules.is_empty() || has_script);
        let mut left_out = BTreeSet::new();
        if !has_its_code && !bundle.settings.libs.is_empty() {
            let wanted = modules.iter().filter(|file| !is_excluded(file.path));
            left_out.extend(wanted.filter_map(|file| file.path.split('/').next()).map(Into::into));
        }
        let mut lost_modules = Vec::new();
        let is_bundle = members.iter().any(|(_, path, _)| path::file_name(path) == FILE_NAME);
        if !is_intact && !is_bundle {
            let code = members.iter().filter(|(_, path, facts)| has_code(package, path, facts));
            lost_modules.extend(code.map(|&(_, path, _)| path));
        }
        Ok(Some(Self {
            number,
            info,
            metadata,
            tags,
            entry_points,
            files,
            is_merged,
            is_carried,
            left_out,
            lost_modules,
        }))
    }

    pub fn kept_files(&self) -> impl Iterator<Item = (&SourceFile<'a>, &str)> {
        self.files.iter().filter_map(|file| Some((file, file.place.as_deref()?)))
    }

    pub fn has_kept_modules(&self) -> bool {
        self.kept_files().any(|(file, _)| file.module().is_some())
    }

    /// Whether the module or package at this path was the wheel's, and is not in the bundle.
    pub fn has_lost(&self, module: &str) -> bool {
        let package = format!("{module}/__init__");
        let is_it =
            |file: &SourceFile| file.module().is_some_and(|at| at == module || at == package);
        self.files.iter().any(is_it) && !self.kept_files().any(|(file, _)| is_it(file))
    }
}

/// Whether a member is a module that could be imported. A vendor's `__init__.py` only marks a directory.
fn has_code(package: &Package, member: &str, facts: &Facts) -> bool {
    let name = path::file_name(member);
    let is_module = match facts.elf() {
        Some(elf) => elf.is_python_module(name),
        None => name.ends_with(".py") && name != "__init__.py",
    };
    let Some(at) = package.locate(member) else { return false };
    is_module && !package.is_in_prefix(&at.place) && package.excluder(&at).is_none()
}

/// The members that lie in the bundle as they would once installed.
fn own_files<'a>(
    bundle: &Bundle,
    package: &Package,
    members: &[(BlobId, &'a str, &'a Facts)],
) -> Vec<SourceFile<'a>> {
    let mut files = Vec::new();
    for &(id, member, facts) in members {
        let (scheme, path) = split_scheme(member);
        let at = package.locate(member);
        let has_moved = scheme.is_none() && at.as_ref().is_none_or(|at| at.place != path);
        let is_laid_out_by_preset =
            || at.as_ref().is_none_or(|at| at.place != Vendor::base().place(path));
        let is_taken_apart = has_moved && facts.elf().is_some() && is_laid_out_by_preset();
        // The code of a vendor's wheel, or of an earlier bundle, would not find its libraries.
        if is_taken_apart || path::file_name(path) == FILE_NAME {
            return Vec::new();
        }
        let is_bundles = scheme.is_none() && (package.is_in_prefix(path) || path == "__init__.py");
        let Some(at) = at.filter(|_| !has_moved && !is_bundles) else { continue };
        let plan = bundle.plan;
        let is_planned = plan.files.contains_key(&at.place) || plan.links.contains_key(&at.place);
        let is_kept = is_planned && package.excluder(&at).is_none();
        files.push(SourceFile { id, facts, scheme, path, place: is_kept.then_some(at.place) });
    }
    files
}

/// The text of a source's member. An error names the source and the member.
fn read_text(bundle: &Bundle, id: BlobId) -> Result<String, Error> {
    bundle.store.fill([id])?;
    text::read(&bundle.store.path(id)).map_err(|error| match Error::from(error) {
        Error::Input { problem, .. } => {
            let (member, _) = &bundle.store.listings[id.package].members[&id.ordinal];
            Error::input(&bundle.store.inputs[id.package].label, format!("{member}: {problem}"))
        }
        other => other,
    })
}

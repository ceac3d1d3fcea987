//! A suite's `Packages` files: getting them, checking them, and keeping what resolving needs.

use std::io::{BufReader, Read};
use std::sync::Arc;

use elfpatch_archive::{Observer, decompress};

use super::control::{self, Paragraph};
use super::release::Release;
use super::repository::Repository;
use crate::error::Error;
use crate::listing::list;
use crate::reader::{Reader, Unread};

/// The limit on an index, packed or not. Debian's has 65 MB.
const MAX_SIZE: u64 = 512 << 20;
/// In order of preference.
const ENDINGS: [&str; 5] = [".xz", ".zst", ".gz", ".bz2", ""];

/// One version of a package. Debian has 70,000, so only these fields are kept.
#[derive(Debug, Default)]
pub(super) struct Deb {
    pub name: Box<str>,
    pub version: Box<str>,
    /// The name of its source package. It is empty if that is its own.
    pub source: Box<str>,
    /// Pre-Depends and Depends.
    pub depends: Box<str>,
    pub provides: Box<str>,
    /// Conflicts and Breaks.
    pub conflicts: Box<str>,
    pub filename: Box<str>,
    pub sha256: Box<str>,
    pub size: Option<u64>,
    /// Its Priority field: 0 for `required`, up to 4 for `extra`.
    pub importance: u8,
    /// The index that lists it, such as `main/binary-amd64/Packages`.
    pub index: Arc<str>,
}

/// The packages of one repository, for one architecture.
pub(super) struct Suite {
    pub repository: Repository,
    pub release: Release,
    pub debs: Vec<Deb>,
}

impl Suite {
    pub fn fetch(
        repository: Repository,
        arch: &str,
        reader: &Reader,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let release = Release::fetch(&repository, reader)?;
        let mut suite = Self { repository, release, debs: Vec::new() };
        for path in suite.index_paths(arch)? {
            let name = format!("{} {path}", suite.repository.suite);
            let progress = |done, total| observer.download(&name, done, total);
            let bytes = suite.download(&path, reader, &progress)?;
            let damaged = |problem| suite.repository.error(format!("{path} is damaged: {problem}"));
            let unpacked = decompress(&bytes).map_err(|error| damaged(error.to_string()))?;
            let debs = parse(unpacked, arch).map_err(damaged)?;
            let index = Arc::<str>::from(path);
            suite.debs.extend(debs.into_iter().map(|deb| Deb { index: index.clone(), ..deb }));
        }
        Ok(suite)
    }

    /// The indexes to read, without the ending that says how they are compressed.
    fn index_paths(&self, arch: &str) -> Result<Vec<String>, Error> {
        let Self { repository, release, .. } = self;
        if repository.is_flat() {
            return Ok(vec!["Packages".into()]);
        }
        let is_listed = |path: &String| self.listed(path).next().is_some();
        let offers =
            |arch| release.arches.is_empty() || release.arches.iter().any(|own| own == arch);
        let mut paths = Vec::new();
        for component in &repository.components {
            let own = format!("{component}/binary-{arch}/Packages");
            let all = format!("{component}/binary-all/Packages");
            if !is_listed(&own) && !is_listed(&all) && offers(arch) && !release.files.is_empty() {
                let components = list(release.components.iter().map(String::as_str));
                let problem =
                    format!("its Release file lists no {own} (its components: {components})");
                return Err(repository.error(problem));
            }
            if is_listed(&all) && offers("all") && !(release.merges_all && is_listed(&own)) {
                paths.push(all);
            }
            if is_listed(&own) || release.files.is_empty() {
                paths.push(own);
            }
        }
        Ok(paths)
    }

    /// The forms of an index that the Release file lists, each with its hash and size.
    fn listed(&self, path: &str) -> impl Iterator<Item = (&String, &(String, u64))> {
        let files = &self.release.files;
        ENDINGS.iter().filter_map(move |ending| files.get_key_value(&format!("{path}{ending}")))
    }

    /// The first form of the index that the server has. It must have the hash that was signed.
    fn download(
        &self,
        path: &str,
        reader: &Reader,
        progress: &(dyn Fn(u64, Option<u64>) + Sync),
    ) -> Result<Vec<u8>, Error> {
        let repository = &self.repository;
        let mut attempts = Vec::new();
        for (name, expected) in self.listed(path) {
            if self.release.has_by_hash {
                let directory = path.trim_end_matches("Packages");
                let by_hash = format!("{directory}by-hash/SHA256/{}", expected.0);
                attempts.push((by_hash, Some(expected)));
            }
            attempts.push((name.clone(), Some(expected)));
        }
        if attempts.is_empty() && repository.is_trusted {
            attempts.extend(ENDINGS.map(|ending| (format!("{path}{ending}"), None)));
        }
        let mut absent = "the Release file does not list it".to_owned();
        for (name, expected) in attempts {
            let url = repository.index_url(&name);
            let read = match expected {
                Some((_, size)) if *size > MAX_SIZE => Err(Unread::over_limit(MAX_SIZE)),
                Some((sha256, size)) => reader.read_known(&url, sha256, *size, progress),
                None => reader.read(&url, MAX_SIZE, progress),
            };
            match read {
                Ok(bytes) => return Ok(bytes),
                Err(unread) if unread.is_absent => absent = unread.to_string(),
                Err(unread) => return Err(repository.error(format!("{name}: {unread}"))),
            }
        }
        Err(repository.error(format!("it has no {path} ({absent}); check the URL and the suite")))
    }
}

/// The packages of an index that are for this architecture.
pub(super) fn parse(index: impl Read, arch: &str) -> Result<Vec<Deb>, String> {
    let mut debs = Vec::new();
    let mut index = BufReader::with_capacity(1 << 16, index.take(MAX_SIZE + 1));
    control::read(&mut index, |paragraph| {
        if paragraph.get("Architecture").is_none_or(|own| own == arch || own == "all") {
            debs.push(Deb::of(&paragraph)?);
        }
        Ok(())
    })?;
    if index.get_ref().limit() == 0 {
        return Err(format!("it is over the limit of {} MiB", MAX_SIZE >> 20));
    }
    Ok(debs)
}

impl Deb {
    fn of(paragraph: &Paragraph) -> Result<Self, String> {
        let field = |name| paragraph.get(name).unwrap_or_default().into_boxed_str();
        let joined = |names: [&str; 2]| {
            let lists = names.into_iter().filter_map(|name| paragraph.get(name));
            Vec::from_iter(lists).join(",").into_boxed_str()
        };
        let deb = Self {
            name: field("Package"),
            version: field("Version"),
            source: field("Source").split(' ').next().unwrap_or_default().into(),
            depends: joined(["Pre-Depends", "Depends"]),
            provides: field("Provides"),
            conflicts: joined(["Conflicts", "Breaks"]),
            filename: field("Filename"),
            sha256: field("SHA256"),
            size: field("Size").parse().ok(),
            index: Arc::default(),
            importance: match &*field("Priority") {
                "required" => 0,
                "important" => 1,
                "standard" => 2,
                "extra" => 4,
                _ => 3,
            },
        };
        if deb.name.is_empty() {
            return Err("this paragraph names no package".into());
        }
        // Versions are compared as ASCII.
        let versioned = [&deb.version, &deb.depends, &deb.provides, &deb.conflicts];
        if !versioned.iter().all(|text| text.is_ascii()) {
            return Err(format!("{} has a version or a relation that is not ASCII", deb.name));
        }
        Ok(deb)
    }
}

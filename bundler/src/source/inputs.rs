//! From a manifest's sources to files and directories on this machine.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Identity, lossy};
use crate::error::{Context, Error};
use crate::manifest::{Manifest, Origin, PathGlob, Source, any_matches};
use crate::remote::{self, Cache, Package};
use crate::report::Download;
use crate::{Observer, Options, digest};

/// Debian's packages of the C library, whose files are the host's unless `libs` asks for libc.
const C_LIBRARY: [&str; 2] = ["libc6", "libc-gconv-modules-extra"];

/// One archive, library or directory.
pub struct Input<'m> {
    pub source: &'m Source,
    /// Its file name, which is the same on every machine.
    pub name: String,
    /// What messages call it.
    pub label: PathBuf,
    pub path: PathBuf,
    pub size: u64,
    /// A directory has none.
    pub sha256: Option<String>,
    /// What an index says it is.
    pub identity: Option<Identity>,
    pub strip_prefix: Option<PathGlob>,
    /// Whether members outside the prefix are used too, as they are.
    pub prefix_is_optional: bool,
}

pub struct Inputs<'m> {
    /// In an order that does not depend on how they were given.
    pub available: Vec<Input<'m>>,
    /// What a dry run did not fetch.
    pub to_fetch: Vec<Download>,
}

enum Wanted {
    Local(PathBuf),
    Remote(Package),
}

impl<'m> Inputs<'m> {
    pub fn gather(
        manifest: &'m Manifest,
        options: &Options,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (mut local, mut remote) = (Vec::new(), Vec::new());
        for source in &manifest.sources {
            for wanted in list(source, manifest)? {
                match wanted {
                    Wanted::Local(path) => local.push((source, path)),
                    Wanted::Remote(package) => remote.push((source, package)),
                }
            }
        }
        // A wrong path should not wait for gigabytes of downloads.
        let local = local.into_par_iter().map(|(source, path)| Input::local(source, path));
        let mut available = local.collect::<Result<Vec<_>, _>>()?;

        let cache = Cache::new(options.cache.clone(), options.offline);
        let files = remote.par_iter().map(|(_, package)| match options.dry_run {
            true => Ok(cache.lookup(package)),
            false => {
                let progress = |done, total| observer.download(&package.name, done, total);
                cache.fetch(package, &progress).map(Some)
            }
        });
        let mut to_fetch = Vec::new();
        for (file, (source, package)) in
            files.collect::<Result<Vec<_>, _>>()?.into_iter().zip(remote)
        {
            match file {
                Some(path) => available.push(Input::fetched(source, package, path)?),
                None => to_fetch.push(Download {
                    url: package.urls.first().map(|url| remote::redact(url)).unwrap_or_default(),
                    package: package.name,
                    size: package.size,
                }),
            }
        }
        available.sort_by(|a, b| (&a.name, &a.sha256).cmp(&(&b.name, &b.sha256)));
        Ok(Self { available, to_fetch })
    }
}

fn list(source: &Source, manifest: &Manifest) -> Result<Vec<Wanted>, Error> {
    let packages = match source.origin().map_err(Error::Usage)? {
        Origin::Path(path) => return Ok(expand(path)?.into_iter().map(Wanted::Local).collect()),
        Origin::Urls { urls, sha256 } => {
            let (urls, sha256) = (urls.to_vec(), sha256.to_owned());
            let name = "download".to_owned();
            let unnamed =
                Package { name, version: None, urls, sha256, size: None, strip_prefix: None };
            vec![Package { name: unnamed.file_name(), ..unnamed }]
        }
        Origin::DebLock { lock, packages, skip, arch } => {
            remote::bazel_lock_packages(lock, packages, arch, |name| {
                let is_hosts = C_LIBRARY.contains(&name) && manifest.leaves_to_host("libc.so.6");
                !is_hosts && !any_matches(skip, name) && manifest.gfx_keeps(name)
            })?
        }
        Origin::Redistrib { index, urls, packages, platform, variant } => {
            remote::redistrib_packages(index, urls, packages, platform, variant)?
        }
    };
    Ok(packages.into_iter().map(Wanted::Remote).collect())
}

/// The path itself if it exists, or else the files that its last name matches as a glob.
fn expand(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let glob = path.file_name().and_then(|name| name.to_str()?.parse::<PathGlob>().ok());
    let Some(glob) = glob.filter(|glob| !glob.is_literal() && !path.exists()) else {
        return Ok(vec![path.to_owned()]);
    };
    let dir = path.with_file_name(".");
    let mut matches = Vec::new();
    for entry in fs::read_dir(&dir).context("read", &dir)? {
        let name = entry.context("read", &dir)?.file_name();
        if glob.matches(&name.to_string_lossy()) {
            matches.push(path.with_file_name(name));
        }
    }
    if matches.is_empty() {
        return Err(Error::input(path, "no file matches this pattern"));
    }
    Ok(matches)
}

impl<'m> Input<'m> {
    fn local(source: &'m Source, path: PathBuf) -> Result<Self, Error> {
        let metadata = path.metadata().context("read", &path)?;
        if !metadata.is_file() && !metadata.is_dir() {
            return Err(Error::input(&path, "it is neither a file nor a directory"));
        }
        let sha256 = metadata.is_file().then(|| digest::of_file(&path)).transpose()?;
        if let Some(expected) = source.sha256.as_ref().filter(|&hash| Some(hash) != sha256.as_ref())
        {
            let actual = sha256.as_deref().unwrap_or("none, as it is a directory");
            let problem = format!(
                "its sha256 is {actual}, and the manifest says {expected}; \
                 get the file again, or correct the manifest"
            );
            return Err(Error::input(&path, problem));
        }
        let named = match path.file_name() {
            Some(_) => path.clone(),
            None => path.canonicalize().context("read", &path)?,
        };
        Ok(Self {
            source,
            name: named.file_name().map_or("root".to_owned(), |name| lossy(name.as_ref())),
            label: path.clone(),
            size: if metadata.is_file() { metadata.len() } else { 0 },
            path,
            sha256,
            identity: None,
            strip_prefix: source.strip_prefix.clone(),
            prefix_is_optional: false,
        })
    }

    fn fetched(source: &'m Source, package: Package, path: PathBuf) -> Result<Self, Error> {
        let name = package.file_name();
        let Package { name: package, version, sha256, strip_prefix, .. } = package;
        Ok(Self {
            source,
            label: name.clone().into(),
            name,
            size: path.metadata().context("read", &path)?.len(),
            path,
            sha256: Some(sha256.to_ascii_lowercase()),
            identity: version.is_some().then_some(Identity { name: package, version }),
            strip_prefix: source.strip_prefix.clone().or_else(|| strip_prefix?.parse().ok()),
            // A lock file mixes the vendor's packages with the distribution's.
            prefix_is_optional: matches!(source.origin(), Ok(Origin::DebLock { .. })),
        })
    }

    pub fn is_directory(&self) -> bool {
        self.sha256.is_none()
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::input(&self.label, problem)
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        self.error(format!("it is truncated or damaged ({cause}); get it again"))
    }
}

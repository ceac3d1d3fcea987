//! apt repositories: from the names of packages to checked URLs and hashes.
//!
//! The chain of trust is: a key signs the Release file (`release`), which has the hash of each index
//! (`index`), which has the hash of each package, which the cache checks.

mod auth;
mod catalog;
mod config;
mod control;
mod date;
mod index;
mod lock;
#[cfg_attr(not(feature = "openpgp"), path = "no_openpgp.rs")]
mod openpgp;
mod pattern;
mod pins;
mod relation;
mod release;
mod repository;
mod solve;
mod sources;
mod system;

use std::collections::BTreeSet;
use std::path::Path;

use elfpatch_archive::Observer;
use rayon::prelude::*;

use catalog::{Catalog, Id};
use index::Suite;
pub use lock::Lock;
use lock::{Header, Locked};
use relation::Relation;
pub use relation::dependency_names;
use repository::Repository;
pub use sources::rebased;
use sources::{MAX_REPOSITORIES, SYSTEM};

use crate::bazel_lock;
use crate::checksum::is_sha256;
use crate::error::Error;
use crate::package::Package;
use crate::reader::Reader;
use crate::request::{Answer, Request, name_and_version, own_arch};
use crate::secrets::without_secrets;

/// The package with the licence texts that other packages' copyright files point to.
const LICENSE_TEXTS: &str = "base-files";

/// Asks the repositories for the packages, with all that they depend on.
pub(crate) fn resolve(
    request: &Request,
    reader: &Reader,
    observer: &dyn Observer,
) -> Result<Lock, Error> {
    let given = request.repositories.iter().map(|given| read_given(given));
    let repositories = given.collect::<Result<Vec<_>, _>>()?.concat();
    let arch = request.arch.unwrap_or_else(|| default_arch(&repositories));
    let fetch = |repository| Suite::fetch(repository, arch, reader, observer);
    // Collecting twice makes the error that of the first repository, whichever fails first.
    let suites: Vec<_> = serving(&repositories, arch)?.into_par_iter().map(fetch).collect();
    let suites = suites.into_iter().collect::<Result<Vec<_>, _>>()?;

    let mut pins = Vec::new();
    if request.repositories.iter().any(|given| given == SYSTEM) {
        pins = system::pins(arch, observer)?;
    }
    let catalog = Catalog::new(&suites, arch, &pins);
    let solution =
        solve::solve(&catalog, request.packages, request.keep).map_err(Error::Unresolved)?;
    let name = |&id: &Id| catalog.deb(id).name.to_string();
    let mut lock = Lock {
        header: Header {
            repositories: describe(request.repositories)?,
            packages: request.packages.iter().cloned().collect(),
            arch: arch.to_owned(),
            selection: request.selection.clone(),
            roots: solution.roots.iter().map(name).collect(),
            skipped: solution.skipped,
            unused: BTreeSet::new(),
            glibc: None,
        },
        debs: Default::default(),
    };
    for (id, dependencies) in &solution.packages {
        let locked = Locked {
            package: package(&catalog, *id)?,
            dependencies: dependencies.iter().map(name).collect(),
            glibc: relation::lower_bound(&catalog.deb(*id).depends, "libc6").map(Into::into),
        };
        lock.debs.insert(name(id), locked);
    }
    // Every system has this package, so none depends on it. Its own dependencies are of no use here.
    if !lock.debs.contains_key(LICENSE_TEXTS)
        && (request.keep)(LICENSE_TEXTS)
        && let Some(&id) = catalog.satisfying(&Relation::parse(LICENSE_TEXTS)).first()
    {
        for root in &lock.header.roots {
            lock.debs.get_mut(root).expect("a root is locked").dependencies.push(name(&id));
        }
        let locked =
            Locked { package: package(&catalog, id)?, dependencies: Vec::new(), glibc: None };
        lock.debs.entry(name(&id)).or_insert(locked);
    }
    Ok(lock)
}

/// Reads a lock of ours, which must fit the request, or one of Bazel's, which must have its packages.
pub(crate) fn read_lock(text: &str, path: &Path, request: &Request) -> Result<Answer, Error> {
    let refused = |problem| Error::Index { path: path.into(), problem };
    let select = |names, arch| bazel_lock::select(text, names, arch, request.keep).map_err(refused);
    let mut answer = Answer::default();
    let mut with_logins = request.repositories.to_vec();
    if let Some(header) = Header::of(text).map_err(refused)? {
        if let Some(change) = header.misfit(request, &describe(request.repositories)?) {
            // Bazel gives a link to the user's lock, and deleting the link would renew nothing.
            let path =
                if path.is_symlink() { elfpatch_archive::resolve(path)? } else { path.into() };
            return Err(Error::StaleLock { path, change });
        }
        answer.packages = select(&Vec::from_iter(header.roots.iter().cloned()), &header.arch)?;
        with_logins.extend(header.repositories.get(SYSTEM).cloned());
        answer.roots = header.roots;
        answer.unused = header.unused;
        answer.glibc = header.glibc;
    } else {
        answer.packages = select(request.packages, request.arch.unwrap_or(own_arch()))?;
        answer.roots =
            request.packages.iter().map(|name| name_and_version(name).0.into()).collect();
    }
    // A lock has no credentials, and a repository's line may.
    for given in &with_logins {
        let repositories = match read_given(given) {
            // The lock also serves on a machine that has no apt.
            Err(_) if given == SYSTEM => continue,
            read => read?,
        };
        for repository in repositories {
            let urls = answer.packages.iter_mut().flat_map(|package| &mut package.urls);
            urls.for_each(|url| crate::url::copy_user(&repository.url, url));
        }
    }
    Ok(answer)
}

/// The repositories that a line, the name of a file, or `system` stands for.
fn read_given(given: &str) -> Result<Vec<Repository>, Error> {
    if given == SYSTEM {
        return system::repositories();
    }
    let refused = |problem| Error::Repository { repository: without_secrets(given), problem };
    let repositories = match sources::is_line(given) {
        true => sources::parse_lines(given, Path::new("")).map_err(refused)?,
        false if Path::new(given).is_dir() => {
            return Err(refused(format!("it is a directory; {}", sources::LINE_FORM)));
        }
        false => sources::read_file(Path::new(given))?,
    };
    if repositories.is_empty() {
        return Err(refused("it names no repository of type `deb`".into()));
    }
    Ok(repositories)
}

/// How a lock records repositories: without their keys' paths, which differ between machines.
fn describe(given: &[String]) -> Result<BTreeSet<String>, Error> {
    let mut descriptions = BTreeSet::new();
    for given in given {
        if given == SYSTEM {
            descriptions.insert(given.clone());
            continue;
        }
        for repository in read_given(given)? {
            let mut words = vec![repository.name()];
            words.extend(repository.components);
            words.extend(repository.arches.iter().map(|arch| format!("arch={arch}")));
            // Hashes that no signature covered must not serve a line that asks for one.
            if repository.is_trusted {
                words.push("trusted=yes".to_owned());
            }
            descriptions.insert(words.join(" "));
        }
    }
    Ok(descriptions)
}

/// This machine's architecture, unless every repository is limited to others.
fn default_arch(repositories: &[Repository]) -> &str {
    if repositories.iter().any(|repository| repository.serves(own_arch())) {
        return own_arch();
    }
    repositories.iter().find_map(|each| each.arches.first()).map_or(own_arch(), String::as_str)
}

/// The repositories for an architecture, each once.
fn serving(repositories: &[Repository], arch: &str) -> Result<Vec<Repository>, Error> {
    let mut serving = Vec::new();
    for repository in repositories.iter().filter(|repository| repository.serves(arch)) {
        let located = repository.located(arch)?;
        if !serving.contains(&located) {
            serving.push(located);
        }
        if serving.len() > MAX_REPOSITORIES {
            return Err(repository
                .error(format!("it is past the limit of {MAX_REPOSITORIES} repositories")));
        }
    }
    if serving.is_empty() {
        return Err(Error::Unresolved(format!(
            "no repository is for {arch}; check their arch options"
        )));
    }
    Ok(serving)
}

fn package(catalog: &Catalog, id: Id) -> Result<Package, Error> {
    let deb = catalog.deb(id);
    let repository = &catalog.suite(id).repository;
    if !is_sha256(&deb.sha256) || deb.filename.is_empty() {
        return Err(
            repository.error(format!("its index gives {} no SHA256 or no Filename", deb.name))
        );
    }
    Ok(Package {
        name: deb.name.to_string(),
        version: Some(deb.version.to_string()),
        urls: vec![repository.file_url(&deb.filename)],
        sha256: deb.sha256.to_ascii_lowercase(),
        size: deb.size,
        ..Package::default()
    })
}

/// Runs this module's parsers on any text, and resolves the first package of an index.
pub(crate) fn fuzz(text: &str) {
    let _ = date::parse(text);
    let _ = config::value_in(text, "Dir::Etc");
    let _ = rebased(text, Path::new("a b"));
    let _ = Header::of(text);
    for repository in sources::parse(text, Path::new("")).into_iter().flatten() {
        let _ = (repository.name(), repository.index_url("a+b"));
    }
    let release = release::Release::parse(text).unwrap_or_default();
    let debs = index::parse(text.as_bytes(), "amd64").unwrap_or_default();
    let names = Vec::from_iter(debs.first().map(|deb| deb.name.to_string()));
    let suites = [Suite { repository: Repository::default(), release, debs }];
    let pins = pins::parse(text, "amd64", |_| {}).unwrap_or_default();
    let _ = solve::solve(&Catalog::new(&suites, "amd64", &pins), &names, &|name| name != "libc6");
}

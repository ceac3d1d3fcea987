//! `pylock.toml`, Python's standard lock file, which pip, uv and PDM write.

mod marker;
mod wheels;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::listing::{list, require_known};
use crate::package::Package;
use crate::request::{Answer, Request, name_and_version, own_arch};
use crate::url;
use marker::Environment;
pub use marker::marker_always_holds;

const NAME_PYTHON: &str = "say which Python it is for with --python, such as --python 3.12";
const LOCK_AGAIN: &str = "make the lock file again for your Python and platform";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    lock_version: String,
    requires_python: Option<String>,
    /// Markers, of which one must hold.
    #[serde(default)]
    environments: Vec<String>,
    #[serde(default)]
    default_groups: Vec<String>,
    #[serde(default)]
    packages: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    version: Option<String>,
    marker: Option<String>,
    #[serde(default)]
    dependencies: Vec<Dependency>,
    #[serde(default)]
    wheels: Vec<Download>,
    /// A file that was asked for by its URL. It may be a wheel.
    archive: Option<Download>,
    /// Its source, from which an installer builds it where no wheel fits.
    sdist: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Dependency {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Download {
    url: Option<String>,
    path: Option<String>,
    size: Option<u64>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

/// A wheel for each named package and for the dependencies that the file records, or for every
/// package that its marker admits. `base` is the URL of the file's directory.
pub(crate) fn select(text: &str, base: &str, request: &Request) -> Result<Answer, String> {
    let file = parse(text)?;
    let environment = Environment {
        machine: machine(request.arch.unwrap_or(own_arch())),
        python: request.python,
        groups: &file.default_groups,
        wants_extras: false,
    };
    file.check_fit(&environment)?;
    let roots = request.packages.iter().map(|name| normalize(name_and_version(name).0));
    let mut answer = Answer { roots: roots.collect(), ..Answer::default() };
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for entry in &file.packages {
        let is_named = answer.roots.contains(&normalize(&entry.name));
        let environment = Environment { wants_extras: is_named, ..environment };
        let marker = entry.marker.as_deref().map(|marker| environment.admits(marker));
        if marker.unwrap_or(Ok(true)).map_err(|problem| format!("{}: {problem}", entry.name))? {
            entries.entry(normalize(&entry.name)).or_default().push(entry);
        }
    }
    require_known(
        answer.roots.iter().map(|name| &**name),
        &entries.keys().map(|name| &**name).collect(),
    )?;

    let mut pending = Vec::from_iter(answer.roots.iter().cloned());
    if pending.is_empty() {
        pending.extend(entries.keys().cloned());
    }
    let mut unbuilt = BTreeSet::new();
    while let Some(name) = pending.pop() {
        let Some(versions) = entries.remove(&name) else { continue };
        if !(request.keep)(&name) {
            continue;
        }
        let [entry] = versions[..] else {
            let versions = list(versions.iter().filter_map(|entry| entry.version.as_deref()));
            return Err(format!("it has {name} in the versions {versions}; {NAME_PYTHON}"));
        };
        pending
            .extend(entry.dependencies.iter().filter_map(|it| it.name.as_deref()).map(normalize));
        match entry.wheel(&name, base, &environment)? {
            Some(package) => answer.packages.push(package),
            None if answer.roots.contains(&name) => {
                let python = request.python.map(|version| format!(" and Python {version}"));
                let platform = format!("{}{}", environment.machine, python.unwrap_or_default());
                return Err(format!(
                    "{name} has no wheel for Linux on {platform}; build one, and name it as a source"
                ));
            }
            None => _ = unbuilt.insert(name),
        }
    }
    if !unbuilt.is_empty() {
        let names = list(unbuilt.iter().map(String::as_str));
        answer.warnings.push(format!(
            "left out, since the lock has no wheel of them for this platform: {names}"
        ));
    }
    request.check_versions(&answer.packages, normalize)?;
    Ok(answer)
}

fn parse(text: &str) -> Result<File, String> {
    let file: File = toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!(
            "it is not a deb lock file, a conda list with @EXPLICIT, or a pylock.toml (line {}: {})",
            before.matches('\n').count() + 1,
            error.message()
        )
    })?;
    if file.lock_version.split('.').next() != Some("1") {
        return Err(format!("lock-version {}; this elfpatch reads version 1", file.lock_version));
    }
    Ok(file)
}

impl File {
    /// Fails if the lock was made for another Python or another platform.
    fn check_fit(&self, environment: &Environment) -> Result<(), String> {
        let range = self.requires_python.as_deref().unwrap_or_default();
        if let Some(python) = environment.python
            && !marker::is_in_range(python, range)
        {
            return Err(format!("it is for Python {range}; change --python, or {LOCK_AGAIN}"));
        }
        let is_refused = |marker: &String| environment.admits(marker) == Ok(false);
        if !self.environments.is_empty() && self.environments.iter().all(is_refused) {
            let markers = self.environments.join(", or ");
            return Err(format!("it is only for {markers}; {LOCK_AGAIN}"));
        }
        Ok(())
    }
}

impl Entry {
    fn wheel(
        &self,
        name: &str,
        base: &str,
        environment: &Environment,
    ) -> Result<Option<Package>, String> {
        let mut packages = Vec::new();
        for Download { url, path, size, hashes } in self.wheels.iter().chain(&self.archive) {
            let local = path.iter().map(|path| url::resolve(base, path));
            let sha256 = hashes.iter().find(|(kind, _)| kind.eq_ignore_ascii_case("sha256"));
            packages.push(Package {
                name: name.to_owned(),
                version: self.version.clone(),
                urls: local.chain(url.clone()).collect(),
                sha256: sha256.map(|(_, hash)| hash.clone()).unwrap_or_default(),
                size: *size,
                ..Package::default()
            });
        }
        let best = wheels::best(packages.clone(), environment.machine, environment.python)
            .map_err(|pythons| format!("{name} has wheels for {pythons}; {NAME_PYTHON}"))?;
        // With its source the lock does fit this Python, and the package is like one without wheels.
        if best.is_none()
            && self.sdist.is_none()
            && let Some(python) = environment.python
            && wheels::best(packages, environment.machine, None) != Ok(None)
        {
            return Err(format!(
                "{name} has wheels only for other Pythons than {python}; change --python, or {LOCK_AGAIN}"
            ));
        }
        if best.as_ref().is_some_and(|package| package.sha256.is_empty()) {
            return Err(format!("{name}'s wheel has no sha256; make the lock file again"));
        }
        Ok(best)
    }
}

/// The form in which Python compares the names of packages.
fn normalize(name: &str) -> String {
    let parts = name.split(['-', '_', '.']).filter(|part| !part.is_empty());
    Vec::from_iter(parts).join("-").to_lowercase()
}

/// What `uname -m` calls one of Debian's architectures.
fn machine(arch: &str) -> &str {
    match arch {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        "i386" => "i686",
        "ppc64el" => "ppc64le",
        "loong64" => "loongarch64",
        other => other,
    }
}

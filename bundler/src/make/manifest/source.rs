//! A `[[source]]` table: where packages come from, and what to take of them.

use std::path::{Path, PathBuf};

use elfpatch_archive::digest;
use elfpatch_fetch::{may_hide_password, rebased, without_secrets};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error};
use crate::glob::{PathGlob, PathGlobs};
use crate::values;

/// One archive or directory, or some packages of an index.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Source {
    path: Option<PathBuf>,
    #[serde(deserialize_with = "values::one_or_more")]
    pub(super) apt: Vec<String>,
    pub(crate) lock: Option<PathBuf>,
    deb_lock: Option<PathBuf>,
    redistrib: Option<PathBuf>,
    #[serde(alias = "url", deserialize_with = "values::one_or_more")]
    urls: Vec<String>,
    #[serde(deserialize_with = "values::sha256")]
    pub(crate) sha256: Option<String>,
    #[serde(alias = "package", deserialize_with = "values::one_or_more")]
    pub(super) packages: Vec<String>,
    pub(crate) skip_packages: PathGlobs,
    arch: Option<String>,
    pub(super) python: Option<String>,
    platform: Option<String>,
    variant: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) strip_prefix: Option<PathGlob>,
    pub(crate) include: PathGlobs,
    pub(crate) exclude: PathGlobs,
}

/// The keys of a source that say where it is, in the combinations that make sense.
pub(crate) enum Origin<'a> {
    Path(&'a Path),
    Urls {
        urls: &'a [String],
        sha256: &'a str,
    },
    DebLock {
        lock: &'a Path,
        packages: &'a [String],
        arch: &'a str,
    },
    /// Packages by their names, from repositories or from a lock file.
    Named {
        apt: &'a [String],
        lock: Option<&'a Path>,
        packages: &'a [String],
        arch: Option<&'a str>,
        python: Option<&'a str>,
    },
    Redistrib {
        index: &'a Path,
        urls: &'a [String],
        packages: &'a [String],
        platform: &'a str,
        variant: Option<&'a str>,
    },
}

impl Source {
    /// An archive, a library or a directory on this machine.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..Self::default() }
    }

    /// An archive to download, and its SHA-256 in hexadecimal.
    pub fn url(url: impl Into<String>, sha256: &str) -> Self {
        let sha256 = Some(sha256.to_ascii_lowercase());
        Self { urls: vec![url.into()], sha256, ..Self::default() }
    }

    /// The packages of a deb lock file, a `pylock.toml` or an explicit list of conda's.
    pub fn lock(path: impl Into<PathBuf>) -> Self {
        Self { lock: Some(path.into()), ..Self::default() }
    }

    /// Takes the credentials out of its URLs, and says whether there were any.
    pub fn remove_secrets(&mut self) -> bool {
        let mut had_any = false;
        for text in self.urls.iter_mut().chain(&mut self.apt) {
            let clean = without_secrets(text);
            had_any |= clean != *text;
            *text = clean;
        }
        had_any
    }

    /// One of its URLs or repositories in which an `@` may end a password, or be part of the path.
    pub fn doubtful_url(&self) -> Option<&str> {
        self.urls.iter().chain(&self.apt).map(String::as_str).find(|text| may_hide_password(text))
    }

    /// Whether it lists packages of which some are skipped by their names.
    pub(crate) fn is_filtered(&self) -> bool {
        self.is_named() || self.deb_lock.is_some()
    }

    pub(super) fn is_named(&self) -> bool {
        !self.apt.is_empty() || self.lock.is_some()
    }

    /// Its lock file, if an earlier run wrote that from its repositories.
    pub(crate) fn written_lock(&self) -> Option<&Path> {
        self.lock.as_deref().filter(|lock| !self.apt.is_empty() && lock.exists())
    }

    /// The source with its hash, or one for each file that its glob matches.
    pub(super) fn pinned(&self) -> Result<Vec<Self>, Error> {
        let paths = self.path.as_deref().filter(|_| self.sha256.is_none()).map(expand);
        let Some(Ok(paths)) = paths else { return Ok(vec![self.clone()]) };
        let pin = |path: PathBuf| {
            let sha256 = path.is_file().then(|| digest::of_file(&path)).transpose()?;
            Ok(Self { path: Some(path), sha256, ..self.clone() })
        };
        paths.into_iter().map(pin).collect()
    }

    /// The files and directories on this machine that it names.
    pub(crate) fn local_files(&self) -> Result<Vec<PathBuf>, Error> {
        let mut files = self.path.as_deref().map(expand).transpose()?.unwrap_or_default();
        files.extend([&self.lock, &self.deb_lock, &self.redistrib].into_iter().flatten().cloned());
        for given in &self.apt {
            if given == "system" {
                files.push("/etc/apt".into());
            } else if Path::new(given).is_file() {
                files.push(given.into());
            }
        }
        Ok(files)
    }

    /// Whether its packages are known only once its repositories have been asked.
    pub(crate) fn asks_repositories(&self) -> bool {
        !self.apt.is_empty() && self.written_lock().is_none()
    }

    /// Makes its relative paths start at `dir`.
    pub(super) fn rebase(&mut self, dir: &Path) {
        let paths = [&mut self.path, &mut self.lock, &mut self.deb_lock, &mut self.redistrib];
        paths.into_iter().flatten().for_each(|path| *path = dir.join(&path));
        self.apt.iter_mut().for_each(|given| *given = rebased(given, dir));
    }

    pub(crate) fn origin(&self) -> Result<Origin<'_>, String> {
        let (urls, packages) = (&self.urls[..], &self.packages[..]);
        let (key, takes, origin): (_, &[_], _) = match (&self.path, &self.deb_lock, &self.redistrib)
        {
            (Some(path), None, None) => ("path", &["sha256", "name"], Origin::Path(path)),
            (None, None, None) if self.is_named() => {
                if !self.apt.is_empty() && packages.is_empty() && self.written_lock().is_none() {
                    return Err("name what to take from the repositories, with --package (`packages` in a manifest)".into());
                }
                let python = self.python.as_deref();
                let is_minor =
                    |minor: &str| minor.split('.').all(|number| number.parse::<u8>().is_ok());
                if python.is_some_and(|version| !version.strip_prefix("3.").is_some_and(is_minor)) {
                    return Err(
                        "--python (`python` in a manifest) takes a version such as 3.12".into()
                    );
                }
                let lock = self.lock.as_deref();
                let origin = Origin::Named {
                    apt: &self.apt,
                    lock,
                    packages,
                    arch: self.arch.as_deref(),
                    python,
                };
                match self.apt.is_empty() {
                    true => {
                        ("lock", &["lock", "packages", "skip-packages", "arch", "python"], origin)
                    }
                    false => ("apt", &["apt", "lock", "packages", "skip-packages", "arch"], origin),
                }
            }
            (None, Some(lock), None) => {
                let arch = self.arch.as_deref().unwrap_or("amd64");
                let origin = Origin::DebLock { lock, packages, arch };
                ("deb-lock", &["packages", "skip-packages", "arch"], origin)
            }
            (None, None, Some(index)) => {
                let platform = self.platform.as_deref().unwrap_or("linux-x86_64");
                let variant = self.variant.as_deref();
                let origin = Origin::Redistrib { index, urls, packages, platform, variant };
                ("redistrib", &["urls", "packages", "platform", "variant"], origin)
            }
            (None, None, None) if !urls.is_empty() => {
                let sha256 = self.sha256.as_deref().ok_or("a download needs its `sha256`")?;
                ("urls", &["urls", "sha256", "name"], Origin::Urls { urls, sha256 })
            }
            _ => {
                return Err(
                    "it needs one of `path`, `urls`, `apt`, `lock`, `deb-lock` and `redistrib`"
                        .into(),
                );
            }
        };
        for (other, is_set) in [
            ("urls", !urls.is_empty()),
            ("apt", !self.apt.is_empty()),
            ("lock", self.lock.is_some()),
            ("python", self.python.is_some()),
            ("packages", !packages.is_empty()),
            ("sha256", self.sha256.is_some()),
            ("name", self.name.is_some()),
            ("skip-packages", !self.skip_packages.is_empty()),
            ("arch", self.arch.is_some()),
            ("platform", self.platform.is_some()),
            ("variant", self.variant.is_some()),
        ] {
            if is_set && !takes.contains(&other) {
                return Err(format!("`{other}` does not go with `{key}`"));
            }
        }
        Ok(origin)
    }
}

/// The path itself if it exists, or else the files that its last name matches as a glob.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let glob = path.file_name().and_then(|name| name.to_str()?.parse::<PathGlob>().ok());
    let Some(glob) = glob.filter(|glob| !glob.is_literal() && !path.exists()) else {
        return Ok(vec![path.to_owned()]);
    };
    let dir = path.with_file_name(".");
    let mut matches = Vec::new();
    for entry in dir.read_dir().context("read", &dir)? {
        let name = entry.context("read", &dir)?.file_name();
        if glob.matches(&name.to_string_lossy()) {
            matches.push(path.with_file_name(name));
        }
    }
    if matches.is_empty() {
        return Err(Error::input(path, "no file matches this pattern"));
    }
    matches.sort();
    Ok(matches)
}

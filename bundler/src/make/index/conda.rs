//! What conda records of a package, and of an installed environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use elfpatch_archive::format::{Identity, Stated, purl};
use elfpatch_archive::{digest, path, text};
use serde::Deserialize;

use super::prefix::Prefix;

/// The directory that makes a prefix an installed environment.
const RECORDS: &str = "conda-meta";

/// A package's list of its files.
pub const PATHS: &str = "info/paths.json";

/// What a line of `has_prefix` stands for if it has only a path.
const OLDEST_PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

/// The subcommands whose `-p` names the environment that they change.
const CHANGING: [&str; 6] = ["create", "install", "update", "upgrade", "remove", "uninstall"];

/// One of conda's lists of files.
#[derive(Debug)]
pub struct List {
    pub files: Vec<File>,
    /// In an environment, the package that has installed them.
    pub installed: Option<Identity>,
}

/// What one of conda's lists says of a file.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct File {
    #[serde(rename = "_path")]
    pub path: String,
    /// The build directory that an installer replaces in it. micromamba's records leave this out.
    prefix_placeholder: Option<String>,
    /// Its hash in the package.
    sha256: Option<String>,
    /// Its hash once it is installed.
    sha256_in_prefix: Option<String>,
}

#[derive(Deserialize)]
struct Paths {
    paths: Vec<File>,
}

/// A file in `conda-meta`.
#[derive(Deserialize)]
struct Installed {
    paths_data: Option<Paths>,
    /// Old records have only this.
    files: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Index {
    #[serde(flatten)]
    identity: Identity,
    build: Option<String>,
    subdir: Option<String>,
}

/// Reads `info/index.json`, or a file in `conda-meta`.
pub fn identity(json: &[u8]) -> Option<Identity> {
    let Index { mut identity, build, subdir } = serde_json::from_slice(json).ok()?;
    let qualifiers = [("build", build.as_deref()), ("subdir", subdir.as_deref())];
    identity.purl =
        Some(purl(&["conda", &identity.name], identity.version.as_deref(), &qualifiers));
    Some(identity)
}

impl Installed {
    fn into_files(self) -> Vec<File> {
        let bare = |path| File { path, ..File::default() };
        match self.paths_data {
            Some(data) => data.paths,
            None => self.files.into_iter().flatten().map(bare).collect(),
        }
    }
}

impl File {
    /// Its path and its build directory, if it names one.
    pub fn placeholder(&self) -> Option<(&str, &str)> {
        let placeholder = self.prefix_placeholder.as_deref().filter(|name| !name.is_empty())?;
        Some((&self.path, placeholder))
    }

    /// Its path and its digest in the package.
    pub fn digest(&self) -> Option<(String, Stated)> {
        Some((path::normalize(&self.path)?, Stated::of_sha256(self.sha256.as_deref()?)?))
    }

    /// Whether an installer has written the environment's prefix into it.
    fn is_rewritten(&self) -> bool {
        let has_changed = self.sha256_in_prefix.is_some() && self.sha256_in_prefix != self.sha256;
        has_changed || self.placeholder().is_some()
    }
}

/// The absolute paths that `root` has and had, if it is an installed environment. One that was
/// moved, or mounted elsewhere, still has the old path in its files.
pub fn prefixes(root: &Path, files: &[&File]) -> Vec<String> {
    if !root.join(RECORDS).is_dir() {
        return Vec::new();
    }
    let mut prefixes = Vec::new();
    for present in [std::path::absolute(root), root.canonicalize()].iter().flatten() {
        prefixes.extend(present.to_str().and_then(as_prefix).map(str::to_owned));
    }
    prefixes.dedup();
    let present = Vec::from_iter(prefixes.iter().map(String::as_str));
    // Packages that were installed after a move have the present path, and the others the old one.
    let is_stale = |file: &&File| file.is_rewritten() && held_by(root, file, &present).is_empty();
    let stale = Vec::from_iter(files.iter().copied().filter(is_stale));
    prefixes.extend(old_prefix(root, &stale));
    prefixes
}

fn as_prefix(name: &str) -> Option<&str> {
    Some(name.trim_end_matches('/')).filter(|name| name.starts_with('/'))
}

/// Where a moved environment was. Its history and its pkg-config files give candidates. The one
/// that most of the rewritten `files` hold wins, and of equals the longest.
fn old_prefix(root: &Path, files: &[&File]) -> Option<String> {
    let history = text::read(&root.join(RECORDS).join("history")).unwrap_or_default();
    let mut names = BTreeSet::from_iter(history.lines().flat_map(prefixes_in_command));
    names.extend(prefix_in_pkg_config(root, files));
    let candidates = Vec::from_iter(names.iter().filter_map(|name| as_prefix(name)));
    if candidates.is_empty() {
        return None;
    }
    let mut counts = BTreeMap::<&str, usize>::new();
    for file in files {
        for prefix in held_by(root, file, &candidates) {
            *counts.entry(prefix).or_default() += 1;
        }
    }
    let (best, _) = counts.into_iter().max_by_key(|&(prefix, count)| (count, prefix.len()))?;
    Some(best.to_owned())
}

/// Those of `prefixes` that a file holds, other than as a part of another path.
fn held_by<'a>(root: &Path, file: &File, prefixes: &[&'a str]) -> BTreeSet<&'a str> {
    let file = root.join(&file.path);
    let mut held = BTreeSet::new();
    for (offset, number) in digest::find_all(&file, prefixes).unwrap_or_default() {
        let prefix = Prefix { path: prefixes[number], is_installed: true };
        if !held.contains(prefix.path) && prefix.is_whole_at(&file, offset).unwrap_or(false) {
            held.insert(prefix.path);
        }
    }
    held
}

/// The files of an environment that name a prefix which is none of its known `prefixes`.
pub fn with_unknown_prefix<'a>(
    root: &Path,
    files: &[&'a File],
    prefixes: &[String],
) -> BTreeSet<&'a str> {
    let rewritten = Vec::from_iter(files.iter().copied().filter(|file| file.is_rewritten()));
    let names_known = |file: &&File| {
        let mut known = Vec::from_iter(prefixes.iter().map(String::as_str));
        known.extend(file.placeholder().map(|(_, placeholder)| placeholder));
        !held_by(root, file, &known).is_empty()
    };
    // All have the same prefix, so one that has a known one settles it.
    if prefixes.is_empty() || rewritten.iter().any(names_known) {
        return BTreeSet::new();
    }
    rewritten.into_iter().map(|file| file.path.as_str()).collect()
}

/// What the prefix may be in a line of the history, such as `# cmd: conda create -p /a/env zlib`.
/// conda writes no quotes there, so any word up to the next option may be the path's last.
fn prefixes_in_command(line: &str) -> Vec<String> {
    let Some(command) = line.strip_prefix("# cmd:") else { return Vec::new() };
    if !command.split_whitespace().any(|word| CHANGING.contains(&word)) {
        return Vec::new();
    }
    let options = [" -p ", " --prefix ", " --prefix="];
    let Some((_, rest)) = options.iter().find_map(|option| command.split_once(option)) else {
        return Vec::new();
    };
    let words = rest.split(" -").next().unwrap_or_default().trim();
    let ends = words.match_indices(' ').map(|(end, _)| end).chain([words.len()]);
    ends.map(|end| words[..end].to_owned()).collect()
}

/// The prefix that an installer has written into most pkg-config files. The history has no path
/// for an environment that was made by its name.
fn prefix_in_pkg_config(root: &Path, files: &[&File]) -> Option<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for file in files {
        let is_pkg_config = matches!(path::parent(&file.path), "lib/pkgconfig" | "share/pkgconfig");
        if !is_pkg_config {
            continue;
        }
        let text = text::read(&root.join(&file.path)).unwrap_or_default();
        let prefix = text.lines().find_map(|line| line.strip_prefix("prefix=")).map(str::trim);
        // conda-pack puts the placeholders back. A file may also have its prefix only in other lines.
        if let Some(prefix) = prefix
            && Some(prefix) != file.prefix_placeholder.as_deref()
            && !matches!(prefix, "/usr" | "/usr/local")
        {
            *counts.entry(prefix.to_owned()).or_default() += 1;
        }
    }
    // Of equals the last wins, which is then the shortest.
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(prefix, _)| prefix)
}

pub fn lists_files(path: &str) -> bool {
    let is_record = path::parent(path) == RECORDS && path.ends_with(".json");
    is_record || path == PATHS || path == "info/has_prefix"
}

/// Reads a file that [`lists_files`].
pub fn list(path: &str, bytes: &[u8]) -> serde_json::Result<List> {
    let files = match path {
        "info/has_prefix" => String::from_utf8_lossy(bytes).lines().map(of_line).collect(),
        PATHS => serde_json::from_slice::<Paths>(bytes)?.paths,
        _ => serde_json::from_slice::<Installed>(bytes)?.into_files(),
    };
    let installed = if path::parent(path) == RECORDS { identity(bytes) } else { None };
    Ok(List { files, installed })
}

/// A line of `has_prefix` is `PLACEHOLDER MODE PATH`, or only a path. Either name may be quoted.
fn of_line(line: &str) -> File {
    let fields = [" text ", " binary "].iter().find_map(|mode| line.split_once(mode));
    let (prefix, path) = fields.unwrap_or((OLDEST_PLACEHOLDER, line));
    let unquoted = |name: &str| name.trim().trim_matches(['"', '\'']).to_owned();
    File { path: unquoted(path), prefix_placeholder: Some(unquoted(prefix)), ..File::default() }
}

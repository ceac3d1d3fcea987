//! Having pkg-config files lead into the bundle, wherever it is.

use std::collections::HashMap;
use std::fs;

use elfpatch_archive::path;
use elfpatch_archive::text::MAX_TEXT;

use super::bundle::Bundle;
use super::job::Job;
use super::text;
use super::tree::Tree;
use crate::error::{Context, Error};
use crate::make::manifest::Settings;
use crate::make::select::Plan;
use crate::record::{Entry, Relation, Role};

const LONGEST_PATH: usize = 4096;

/// One pkg-config file of a bundle.
struct File<'a> {
    settings: &'a Settings,
    plan: &'a Plan<'a>,
    /// Its directory in the bundle.
    directory: &'a str,
    /// The variables whose value is an absolute path, without a final slash.
    variables: HashMap<String, String>,
}

pub fn is_named(path: &str) -> bool {
    path::file_name(path::parent(path)) == "pkgconfig" && path.ends_with(".pc")
}

/// A fix-up expects the package's text, so a file that has one waits for [`relocate_fixed_up`].
pub fn relocate(job: &mut Job) -> Result<(), Error> {
    if is_fixed_up(job) { Ok(()) } else { rewrite(job) }
}

pub fn relocate_fixed_up(job: &mut Job) -> Result<(), Error> {
    if is_fixed_up(job) { rewrite(job) } else { Ok(()) }
}

fn is_fixed_up(job: &Job) -> bool {
    job.planned.fixups.iter().any(|fixup| fixup.edits_text())
}

fn rewrite(job: &mut Job) -> Result<(), Error> {
    if !is_named(&job.entry.path) || job.planned.is_unmodified || job.blob.size > MAX_TEXT {
        return Ok(());
    }
    let old = text::read(job)?;
    let new = relocated(job.settings, job.plan, &job.entry.path, &old);
    if new == old {
        return Ok(());
    }
    job.entry.edits.push("made its paths start at ${pcfiledir}".to_owned());
    fs::write(&job.file, new).context("write", &job.file)
}

/// Gives each `NAME.pc` that keeps its bytes a `NAME-uninstalled.pc`, which pkg-config prefers.
pub fn add_companions(bundle: &Bundle, tree: &mut Tree) -> Result<(), Error> {
    let Bundle { settings, plan, index, .. } = *bundle;
    for path in plan.files.keys().chain(plan.links.keys()).filter(|path| is_named(path)) {
        let target = plan.links.get(path).map_or(path, |(to, _)| to);
        let needs_one = plan.files.get(target).is_some_and(|planned| {
            planned.is_unmodified && index.blobs[&planned.blob()].size <= MAX_TEXT
        });
        let companion = format!("{}-uninstalled.pc", path.trim_end_matches(".pc"));
        if !needs_one || tree.root.join(&companion).exists() {
            continue;
        }
        let file = tree.root.join(target);
        let old = fs::read(&file).context("read", &file)?;
        let new = relocated(settings, plan, path, &old);
        if new != old {
            let cause = Some(Relation::DataOf.by(path));
            tree.add(Entry { path: companion, role: Role::Dev, cause, ..Entry::default() }, &new)?;
        }
    }
    Ok(())
}

/// The text of the file at `path`, with `${pcfiledir}` at the start of each path into the bundle.
fn relocated(settings: &Settings, plan: &Plan, path: &str, old: &[u8]) -> Vec<u8> {
    let variables = variables(&String::from_utf8_lossy(old));
    let file = File { settings, plan, directory: path::parent(path), variables };
    let mut new = Vec::new();
    for word in old.chunk_by(|&a, &b| !is_separator(a) && !is_separator(b)) {
        let moved = str::from_utf8(word).ok().and_then(|word| file.replacement(word));
        new.extend(moved.as_ref().map_or(word, String::as_bytes));
    }
    new
}

fn is_separator(byte: u8) -> bool {
    byte.is_ascii_whitespace() || b"=,\"'".contains(&byte)
}

fn variables(text: &str) -> HashMap<String, String> {
    let mut variables = HashMap::<String, String>::new();
    let lines = text.trim_start_matches('\u{feff}').lines();
    for (name, value) in lines.filter_map(|line| line.split_once('=')) {
        let value = value.trim().trim_matches('"').trim_end_matches('/');
        let value = match split_at_variable(value) {
            Some(("", start, rest)) if variables.contains_key(start) => {
                format!("{}{rest}", variables[start])
            }
            _ => value.to_owned(),
        };
        if value.starts_with('/') && value.len() <= LONGEST_PATH {
            variables.entry(name.trim().to_owned()).or_insert(value);
        }
    }
    variables
}

/// `-I`, `prefix` and `/include` for `-I${prefix}/include`.
fn split_at_variable(word: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = word.split_once("${")?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}

impl File<'_> {
    fn replacement(&self, word: &str) -> Option<String> {
        let Some((flag, name, rest)) = split_at_variable(word) else { return self.moved(word) };
        // The bundle's layout may differ below the variable, as it does for CUDA's `targets`.
        let start = format!("{flag}{}", self.variables.get(name)?);
        let whole = self.moved(&format!("{start}{rest}"))?;
        let follows = self.moved(&start).is_some_and(|start| start + rest == whole);
        (!follows).then_some(whole)
    }

    /// What replaces an absolute path or a flag with one, if that is now in the bundle.
    fn moved(&self, word: &str) -> Option<String> {
        let Self { settings, plan, directory, .. } = *self;
        let (flag, absolute) = word.split_at(word.find('/')?);
        if !["", "-I", "-L", "-isystem"].contains(&flag) || absolute == "/" {
            return None;
        }
        let absolute = absolute.trim_end_matches('/');
        let place_of = |path: &str| Some(settings.vendor.place(&path::normalize(path)?));
        let prefix = self.variables.get("prefix");
        let below_prefix = prefix.and_then(|prefix| absolute.strip_prefix(prefix.as_str()));
        // The file lies in PREFIX/lib/pkgconfig or PREFIX/share/pkgconfig.
        let new_prefix = path::parent(path::parent(directory));
        let place = match below_prefix {
            Some("") => new_prefix.to_owned(),
            Some(rest) if rest.starts_with('/') => path::join(new_prefix, &place_of(&rest[1..])?),
            _ => place_of(absolute.strip_prefix('/')?)?,
        };
        let is_bundled = place.is_empty()
            || plan.files.contains_key(&place)
            || plan.links.contains_key(&place)
            || path::below(&plan.files, &place).next().is_some();
        let up = "/..".repeat(path::names(directory).count());
        let down = if place.is_empty() { place } else { format!("/{place}") };
        is_bundled.then(|| format!("{flag}${{pcfiledir}}{up}{down}"))
    }
}

//! Wheels. The bundle is the directory of a Python package that has the wheel's name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use elfpatch_archive::wheel::{Record, Row, WheelFile};
use elfpatch_archive::{NewMember, Observer, digest, path, write_zip};
use elfpatch_patcher::Machine;
use serde_json::json;
use tempfile::NamedTempFile;

use super::archive::Archive;
use super::outside::{self, Outside};
use super::packed::OUTSIDE_LIST;
use super::platform;
use crate::error::{Context, Error};
use crate::make::manifest::Settings;
use crate::make::transform::{Merged, Requirement, Tree};
use crate::record::{Entry, FILE_NAME, SBOM};

#[derive(Debug, thiserror::Error)]
enum Misnamed<'a> {
    #[error(
        "{0}: a wheel's name must be like acme_runtime-1.0-py3-none-linux_x86_64.whl; write it so, \
         give `name` and `version` in the manifest's [wheel], or end it in / for a directory"
    )]
    Shape(&'a str),
    #[error("a wheel is loaded into the host's Python, which has its own glibc; drop --own-libc")]
    OwnLibc,
}

pub(super) fn for_name(name: &str, settings: &Settings) -> Result<Option<Box<dyn Archive>>, Error> {
    if !name.ends_with(".whl") {
        return Ok(None);
    }
    let stated = settings.wheel.as_ref().map(|wheel| WheelFile {
        name: wheel.name.replace(['-', '.'], "_"),
        version: wheel.version.clone(),
        tags: Vec::new(),
    });
    if settings.own_libc {
        return Err(Error::Usage(Misnamed::OwnLibc.to_string()));
    }
    match WheelFile::parse(name).or(stated).filter(WheelFile::is_valid) {
        Some(wheel) => Ok(Some(Box::new(wheel))),
        None => Err(Error::Usage(Misnamed::Shape(name).to_string())),
    }
}

/// The wheel's name, with tags for its modules and for `machine` unless it has some.
fn with_tags(wheel: &WheelFile, tree: &Tree, machine: Option<Machine>) -> Result<WheelFile, Error> {
    if !wheel.tags.is_empty() {
        return Ok(wheel.clone());
    }
    let [pythons, abis] = tree.merged.abis.widest().map_err(unsatisfied)?;
    let platform = machine.map_or("any".to_owned(), platform::plain_tag);
    Ok(WheelFile { tags: vec![pythons, abis, platform], ..wheel.clone() })
}

fn unsatisfied(problem: impl ToString) -> Error {
    Error::Unsatisfied(problem.to_string())
}

impl Archive for WheelFile {
    fn has_links(&self) -> bool {
        false
    }

    fn wheel_name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn file_name(&self, tree: &Tree, machine: Option<Machine>) -> Result<Option<String>, Error> {
        if !self.tags.is_empty() {
            return Ok(None);
        }
        Ok(Some(with_tags(self, tree, machine)?.to_file_name()))
    }

    fn may_be_named(&self, file_name: &str) -> bool {
        let is_alike = |other: WheelFile| other.name == self.name && other.version == self.version;
        self.tags.is_empty() && WheelFile::parse(file_name).is_some_and(is_alike)
    }

    fn pack(
        &self,
        tree: &Tree,
        machine: Option<Machine>,
        out: &File,
        label: &Path,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let Self { name, version, tags } = with_tags(self, tree, machine)?;
        let wheel = wheel_file(&tags, machine, tree)?;
        let info = format!("{name}-{version}.dist-info");
        let data = format!("{name}-{version}.data");

        let mut members = Members::default();
        for entry in &tree.record.files {
            let mode = entry.mode.map_or(0o644, |mode| mode.0);
            members.add_file(format!("{name}/{}", entry.path), tree, entry, mode);
        }
        members.add_bytes(format!("{name}/{FILE_NAME}"), tree.record.to_json());

        let mut listed = Vec::new();
        let entries =
            BTreeMap::from_iter(tree.record.files.iter().map(|entry| (&entry.path, entry)));
        for (path, member) in outside::members(tree, &name, &data)? {
            listed.push(path.clone());
            let is_script = path.starts_with(&format!("{data}/scripts/"));
            match member {
                Outside::Copy(original) => {
                    let entry = entries[&original];
                    let mode = entry.mode.map_or(0o644, |mode| mode.0);
                    members.add_file(path, tree, entry, if is_script { 0o755 } else { mode });
                }
                Outside::New(bytes) if is_script => members.add_script(path, &bytes)?,
                Outside::New(bytes) => members.add_bytes(path, bytes),
            }
        }

        members.add_bytes(format!("{info}/METADATA"), metadata(&name, &version, &tree.merged));
        members.add_bytes(format!("{info}/WHEEL"), wheel);
        if !tree.merged.entry_points.is_empty() {
            let path = format!("{info}/entry_points.txt");
            listed.push(path.clone());
            members.add_bytes(path, entry_points(&tree.merged));
        }
        if !listed.is_empty() {
            members.add_bytes(format!("{info}/{OUTSIDE_LIST}"), format!("{:#}\n", json!(listed)));
        }
        let sbom = tree.root.join(SBOM);
        if sbom.exists() {
            let path = format!("{info}/sboms/{}", path::file_name(SBOM));
            members.add_bytes(path, fs::read(&sbom).context("read", &sbom)?);
        }

        let path = format!("{info}/RECORD");
        members.record.set(Row::unhashed(&path));
        members.all.push((path, NewMember::Text(members.record.to_string().into())));
        Ok(write_zip(&members.all, out, label, observer)?)
    }
}

/// The members of a new wheel, and its RECORD.
#[derive(Default)]
struct Members {
    all: Vec<(String, NewMember<'static>)>,
    record: Record,
    /// The files that members are read from, and that go once the wheel is written.
    temporary: Vec<NamedTempFile>,
}

impl Members {
    fn add_file(&mut self, path: String, tree: &Tree, entry: &Entry, mode: u32) {
        self.record.set(Row::new(&path, entry.sha256.as_deref().unwrap_or_default(), entry.size));
        self.all.push((path, NewMember::File { file: tree.root.join(&entry.path), mode }));
    }

    fn add_bytes(&mut self, path: String, bytes: impl Into<Vec<u8>>) {
        let bytes = bytes.into();
        self.record.set(Row::new(&path, &digest::of_bytes(&bytes), bytes.len() as u64));
        self.all.push((path, NewMember::Text(bytes)));
    }

    /// pip makes a script executable only if the member is.
    fn add_script(&mut self, path: String, bytes: &[u8]) -> Result<(), Error> {
        let mut file = NamedTempFile::new().context("write to", &std::env::temp_dir())?;
        file.write_all(bytes).context("write to", &std::env::temp_dir())?;
        self.record.set(Row::new(&path, &digest::of_bytes(bytes), bytes.len() as u64));
        self.all.push((path, NewMember::File { file: file.path().to_owned(), mode: 0o755 }));
        self.temporary.push(file);
        Ok(())
    }
}

/// The text of the file METADATA.
fn metadata(name: &str, version: &str, merged: &Merged) -> String {
    let mut text = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
    if !merged.pythons.is_empty() {
        let clauses = Vec::from_iter(merged.pythons.iter().map(String::as_str));
        text += &format!("Requires-Python: {}\n", clauses.join(","));
    }
    for extra in &merged.extras {
        text += &format!("Provides-Extra: {extra}\n");
    }
    for requirement in &merged.requirements {
        text += &match requirement {
            Requirement::Other(line) => format!("Requires-Dist: {line}\n"),
            Requirement::OwnExtras(rest) => format!("Requires-Dist: {name}{rest}\n"),
        };
    }
    text
}

/// The text of the file entry_points.txt.
fn entry_points(merged: &Merged) -> String {
    let mut text = String::new();
    for (group, names) in &merged.entry_points {
        text += &format!("[{group}]\n");
        for (name, entry_point) in names {
            text += &format!("{name} = {}\n", entry_point.target);
        }
        text += "\n";
    }
    text
}

/// The text of the file WHEEL. It is an error if a tag promises more than the files keep.
fn wheel_file(tags: &[String], machine: Option<Machine>, tree: &Tree) -> Result<String, Error> {
    let (build, [pythons, abis, platforms]) =
        tags.split_last_chunk().expect("a wheel has three tags");
    tree.merged.abis.judge(pythons, abis).map_err(unsatisfied)?;
    let version = env!("CARGO_PKG_VERSION");
    let mut text =
        format!("Wheel-Version: 1.0\nGenerator: elfpatch {version}\nRoot-Is-Purelib: false\n");
    if let Some(number) = build.first() {
        text += &format!("Build: {number}\n");
    }
    for platform in platforms.split('.') {
        if let Some(machine) = machine {
            platform::judge(platform, machine, &tree.record.host).map_err(unsatisfied)?;
        }
        for python in pythons.split('.') {
            for abi in abis.split('.') {
                text += &format!("Tag: {python}-{abi}-{platform}\n");
            }
        }
    }
    Ok(text)
}

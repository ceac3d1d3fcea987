//! Wheels. The members that do not change are copied without being compressed again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use elfpatch_archive::format::Refusal;
use elfpatch_archive::text::MAX_TEXT;
use elfpatch_archive::wheel::{Record, Row, WheelFile};
use elfpatch_archive::{Context, NewMember, Observer, OldMember, digest, path, text, write_zip};
use zip::ZipArchive;

use super::container::{Changes, Container, Containers, Kind, Request};
use super::output::OutputFile;
use super::relabel::Relabel;
use crate::code::Sign;
use crate::error::Error;
use crate::lock::Access;
use crate::owners::{owner, owner_of_distribution};
use crate::survey::Survey;
use crate::tree::{Input, Tree, file_name, is_record, parent, site_of};

pub const KIND: Kind = Kind { recognises: |path, _| is_wheel(path) && !path.is_dir(), open };

const NO_RECORD: &str =
    "it is not a wheel: it has no NAME.dist-info/RECORD; unpack it, and slim the directory";

struct Wheel<'a> {
    input: [Input; 1],
    output: OutputFile<'a>,
    relabel: Option<Relabel>,
    /// The name of its `.dist-info` directory, without that ending.
    stem: String,
    record: Record,
    /// Its METADATA with the new version, if it gets one.
    new_metadata: Option<String>,
}

fn is_wheel(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".whl")
}

fn open<'a>(request: &Request<'a>) -> Result<Containers<'a>, Error> {
    let options = request.options;
    let mut relabelled = Vec::new();
    if options.local_version.is_some() {
        relabelled.extend(request.paths.iter().map(|(wheel, _)| *wheel));
        relabelled.retain(|wheel| owner_of_wheel(wheel).is_none());
    }
    let relabel = options.local_version.as_deref().map(|label| relabel(label, &relabelled));
    let relabel = relabel.transpose()?;
    let mut wheels = Vec::<Box<dyn Container>>::new();
    for (label, real) in &request.paths {
        let relabel = relabel.clone().filter(|_| relabelled.contains(label));
        let mut name = label.file_name().unwrap_or_default().to_owned();
        if let Some(relabel) = &relabel {
            let old = parse_name(label)?;
            name =
                WheelFile { version: relabel.version(&old.version), ..old }.to_file_name().into();
        }
        let output = match &options.output {
            None => label.with_file_name(name),
            Some(directory) if !is_wheel(directory) || directory.is_dir() => directory.join(name),
            Some(file) if request.is_only_input => file.clone(),
            Some(_) => {
                let problem = "-o names one file, and there are several wheels; name a directory";
                return Err(Error::Usage(problem.to_owned()));
            }
        };
        wheels.push(Box::new(Wheel {
            output: OutputFile::new(&output, real, options)?,
            input: [Input {
                label: label.to_path_buf(),
                output,
                root: "/".into(),
                is_single_file: false,
            }],
            relabel,
            stem: String::new(),
            record: Record::default(),
            new_metadata: None,
        }));
    }
    Ok(wheels)
}

/// The vendor whose own a whole wheel is, by its licence or by the directory that it installs into.
/// A wheel that cannot be read has none, and is refused when it is listed.
fn owner_of_wheel(wheel: &Path) -> Option<&'static str> {
    let mut zip = ZipArchive::new(BufReader::new(File::open(wheel).ok()?)).ok()?;
    let tops = zip.file_names().filter_map(|name| Some(name.ok()?.split('/').next()?.to_owned()));
    let mut owners = BTreeSet::new();
    for top in BTreeSet::from_iter(tops) {
        if !top.ends_with(".dist-info") {
            owners.insert(owner(Sign::Path(Path::new(&top))));
            continue;
        }
        let mut metadata = Vec::new();
        if let Ok(member) = zip.by_name(&format!("{top}/METADATA")) {
            member.take(MAX_TEXT).read_to_end(&mut metadata).ok()?;
        }
        if let Some(vendor) = owner_of_distribution(&String::from_utf8_lossy(&metadata)) {
            return Some(vendor);
        }
    }
    // A wheel that only carries a vendor's directory beside its own packages is not the vendor's.
    if owners.len() == 1 { owners.pop_first()? } else { None }
}

fn relabel(label: &str, wheels: &[&Path]) -> Result<Relabel, Error> {
    let names = wheels.iter().map(|wheel| parse_name(wheel));
    let names = names.collect::<Result<Vec<_>, _>>()?;
    Relabel::new(label, &names).ok_or_else(|| {
        Error::Usage(format!(
            "--local-version {label:?}: a label has only letters and digits, with dots between them"
        ))
    })
}

fn parse_name(wheel: &Path) -> Result<WheelFile, Error> {
    let name = file_name(wheel);
    WheelFile::parse(&name).ok_or_else(|| {
        Error::Usage(format!(
            "{name}: --local-version needs a wheel that has its full name, such as a-1.0-py3-none-any.whl"
        ))
    })
}

impl Container for Wheel<'_> {
    fn inputs(&self) -> &[Input] {
        &self.input
    }

    fn accesses(&self) -> Vec<(PathBuf, Access)> {
        self.output.accesses()
    }

    fn list(&mut self, survey: &Survey) -> Result<Vec<Tree>, Error> {
        let scratch = self.output.start()?;
        let label = &self.input[0].label;
        let tree = survey.archive(label, &scratch).map_err(|error| self.output.rename_in(error))?;
        let tree = Tree { is_one_package: true, ..tree };

        let is_own = |path: &Path| is_record(path) && site_of(path) == Path::new("/");
        let found = tree.files().find(|(path, ..)| is_own(path));
        let (path, _, file) = found.ok_or_else(|| Error::input(label, NO_RECORD))?;
        self.record = file.record.clone().ok_or_else(|| {
            Error::input(label, format!("its RECORD: {}", file.problem.as_deref().unwrap_or("")))
        })?;
        self.stem = file_name(parent(path)).trim_end_matches(".dist-info").to_owned();
        if let Some(relabel) = &self.relabel {
            self.new_metadata = Some(relabel.metadata(&self.read_metadata()?));
        }
        Ok(vec![tree])
    }

    fn check(&self, replaced: &[&Path], removed: &[&Path]) -> Result<(), Error> {
        if replaced.is_empty() && removed.is_empty() && self.relabel.is_none() {
            return Ok(());
        }
        self.output.check_replaceable()
    }

    fn staging_for(&self, _: &Path) -> Result<PathBuf, Error> {
        Ok(self.output.scratch())
    }

    fn verify(&self, path: &Path, contents: &Path) -> Result<(), Error> {
        let member = path.strip_prefix("/").unwrap_or(path).to_string_lossy();
        match self.record.get(&member).and_then(Row::digest) {
            Some(stated) => Ok(stated.verify_copy(&self.input[0].label, &member, contents)?),
            None => Ok(()),
        }
    }

    fn is_packed(&self) -> bool {
        true
    }

    fn prepare(&mut self, changes: &[Changes], observer: &dyn Observer) -> Result<(), Error> {
        if changes[0].is_empty() && self.relabel.is_none() {
            self.output.prepare_unchanged()?;
            return Ok(());
        }
        let Input { label, output, .. } = &self.input[0];
        let old = File::open(label).context("read", label)?;
        let members = self.new_members(&old, &changes[0])?;
        self.output.prepare(|new| write_zip(&members, new.file(), output, observer))?;
        Ok(())
    }

    fn publish(&mut self, _: &[Changes]) -> Result<(), Error> {
        self.output.publish()
    }
}

impl Wheel<'_> {
    fn refuse(&self, refusal: impl Into<Refusal>) -> Error {
        Error::input(&self.input[0].label, refusal.into())
    }

    fn read_metadata(&self) -> Result<String, Error> {
        let label = &self.input[0].label;
        let file = BufReader::new(File::open(label).context("read", label)?);
        let mut zip = ZipArchive::new(file).map_err(|error| self.refuse(error))?;
        let Ok(member) = zip.by_name(&format!("{}.dist-info/METADATA", self.stem)) else {
            return Err(Error::input(label, "it has no METADATA to put the new version in"));
        };
        if member.size() > MAX_TEXT {
            let limit = MAX_TEXT >> 20;
            let problem =
                format!("its METADATA is over the limit of {limit} MiB; drop --local-version");
            return Err(Error::input(label, problem));
        }
        io::read_to_string(member.take(MAX_TEXT + 1)).map_err(|error| self.refuse(error))
    }

    /// The members of the new wheel, in the old order and with the RECORD last.
    fn new_members<'f>(
        &self,
        old: &'f File,
        changes: &Changes,
    ) -> Result<Vec<(String, NewMember<'f>)>, Error> {
        let removed = HashSet::<&PathBuf>::from_iter(&changes.removed);
        let replaced = changes.replaced.iter().map(|file| (&file.paths[0], &file.contents));
        let replaced = HashMap::<_, _>::from_iter(replaced);
        let record_name = format!("{}.dist-info/RECORD", self.stem);
        let metadata_name = format!("{}.dist-info/METADATA", self.stem);
        let mut record = match replaced.get(&Path::new("/").join(&record_name)) {
            Some(updated) => Record::parse(&text::read(updated)?),
            None => self.record.clone(),
        };

        let mut zip = ZipArchive::new(BufReader::new(old)).map_err(|error| self.refuse(error))?;
        let mut members = Vec::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(|error| self.refuse(error))?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            let tidy_name = path::normalize(&name).unwrap_or_default();
            let in_tree = Path::new("/").join(&tidy_name);
            let ending = tidy_name.strip_prefix(&record_name);
            // The signatures of the RECORD would no longer match it.
            if matches!(ending, Some(".jws" | ".p7s")) {
                record.remove(&tidy_name);
                continue;
            }
            if ending == Some("") || removed.contains(&in_tree) {
                continue;
            }
            let new = if let Some(metadata) = &self.new_metadata
                && tidy_name == metadata_name
            {
                let sha256 = digest::of_bytes(metadata.as_bytes());
                record.set(Row::new(&tidy_name, &sha256, metadata.len() as u64));
                NewMember::Text(metadata.clone().into())
            } else if let Some(&file) = replaced.get(&in_tree) {
                NewMember::File { file: file.clone(), mode: member.unix_mode().unwrap_or(0o644) }
            } else {
                NewMember::Copy(OldMember::new(old, &member).map_err(|error| self.refuse(error))?)
            };
            members.push((self.new_name(&name), new));
        }
        record.rename(|name| self.new_name(name));
        members.push((self.new_name(&record_name), NewMember::Text(record.to_string().into())));
        Ok(members)
    }

    /// The `.dist-info` and `.data` directories are named for the version.
    fn new_name(&self, name: &str) -> String {
        let rest = name.strip_prefix(&self.stem).unwrap_or_default();
        match &self.relabel {
            Some(relabel) if rest.starts_with(".dist-info/") || rest.starts_with(".data/") => {
                relabel.version(&self.stem) + rest
            }
            _ => name.to_owned(),
        }
    }
}

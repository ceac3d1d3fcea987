//! The archive that is at the output already: whether replacing it would lose a file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Mutex;

use elfpatch_archive::digest::Tally;
use elfpatch_archive::format::{Body, Contents, Member, Pass};
use elfpatch_archive::path;

use crate::record::{FILE_NAME, MAX_SIZE, Record};

/// The file in a wheel's `.dist-info` that lists what else `bundle` wrote outside the bundle. RECORD
/// cannot tell, since tools that add a file list it there.
pub const OUTSIDE_LIST: &str = "elfpatch-outside.json";

/// What any wheel of a bundle may have in its `.dist-info`.
const WHEEL_FILES: [&str; 5] = ["METADATA", "WHEEL", "RECORD", "sboms/sbom.cdx.json", OUTSIDE_LIST];

/// An archive that holds a bundle.
pub struct Packed {
    pub record: Record,
    /// The members that `bundle` did not write.
    pub added: Vec<String>,
    /// The bundle's files that are not as its record says.
    pub edited: Vec<String>,
}

impl Packed {
    /// Returns `None` unless the file can be read to its end, and has a bundle's record.
    pub fn read(file: &Path, is_wheel: bool) -> Option<Self> {
        let members = members(file)?;
        let texts = |name| {
            let named = members.iter().filter(move |(path, _)| path::file_name(path) == name);
            named.min_by_key(|(path, _)| path.len())
        };
        let (record_path, text) = texts(FILE_NAME)?;
        let record = Record::parse(text).ok()?;
        let root = path::parent(record_path);
        let mut own = BTreeSet::from([record_path.clone()]);
        own.extend(record.files.iter().map(|entry| path::join(root, &entry.path)));
        if is_wheel {
            let infos = members.iter().filter_map(|(path, _)| path.strip_suffix("/WHEEL"));
            let info = infos.min_by_key(|dir| (dir.contains('/'), dir.len()))?;
            own.extend(WHEEL_FILES.map(|name| path::join(info, name)));
            if let Some((_, list)) = texts(OUTSIDE_LIST) {
                own.extend(serde_json::from_str::<Vec<String>>(list).ok()?);
            }
        }
        // A second member of one name was appended, and so is the user's too.
        let paths = members.iter().map(|(path, _)| path);
        let mut added = Vec::from_iter(paths.filter(|&path| !own.remove(path)).cloned());
        added.sort();
        let hashes = BTreeMap::from_iter(members.iter().map(|(path, hash)| (path, hash)));
        let mut edited = Vec::new();
        for entry in &record.files {
            let path = path::join(root, &entry.path);
            // A link has no hash, and nor has a file that is named like a list.
            let found = hashes.get(&path).filter(|hash| !hash.is_empty() && !is_list(&path));
            if found.is_some_and(|&hash| Some(hash) != entry.sha256.as_ref()) {
                edited.push(path);
            }
        }
        Some(Self { record, added, edited })
    }
}

fn is_list(path: &str) -> bool {
    matches!(path::file_name(path), FILE_NAME | OUTSIDE_LIST)
}

/// The path of each file and link. A file that lists others comes with its text, and any other with
/// its hash.
fn members(file: &Path) -> Option<Vec<(String, String)>> {
    let members = Mutex::new(Vec::new());
    let visit = &|Member { path, body, .. }: Member| {
        let mut text = String::new();
        match body {
            Body::Directory => return Ok(()),
            Body::File { contents: Contents::Stream(stream), .. } if is_list(&path) => {
                let read = stream.take(MAX_SIZE).read_to_string(&mut text);
                read.map_err(|error| elfpatch_archive::Error::input(file, error))?;
            }
            Body::File { contents: Contents::Stream(stream), .. } => {
                let tally = Tally::of(stream);
                text = tally.map_err(|error| elfpatch_archive::Error::input(file, error))?.sha256();
            }
            _ => {}
        }
        members.lock().expect("no holder panics").push((path, text));
        Ok(())
    };
    Pass { path: file, label: file, visit, share: 1.0, scope: &(), observer: &() }.run().ok()?;
    members.into_inner().ok()
}

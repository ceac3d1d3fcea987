//! The indexes by which rocBLAS and hipBLASLt find their kernel files.
//!
//! `TensileLibrary_lazy_GFX.dat` is a tree whose `Placeholder` leaves each name a stem. When a
//! problem first reaches a leaf, the library reads `STEM.dat` and then loads the stem's code. If
//! either is missing, it crashes or fails the call. The one index of ROCm 5's builds names no files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::ZlibDecoder;
use memchr::memmem;
use serde_json::Value;

use crate::Error;
use crate::extop::format::{Format, Undecodable, read_file};

const INDEX_PREFIX: &str = "TensileLibrary_lazy_";

/// How much of a stem's file is searched. Real ones have up to 13 MB.
const SEARCHED: u64 = 256 << 20;

/// The names of the files that the index at `path` leads to and that do not lie beside it.
///
/// It is an error if the file starts as an index does and is damaged. Any other file names none, and
/// nor does an index beyond the parser's limits, which are a hundred times a real one's size.
pub fn missing_files(path: &Path) -> Result<Vec<String>, Error> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some((gfx, extension)) = name.strip_prefix(INDEX_PREFIX).and_then(|n| n.split_once('.'))
    else {
        return Ok(Vec::new());
    };
    let Ok(bytes) = read_file(path) else { return Ok(Vec::new()) };
    let format = Format::detect(path, &bytes);
    let index = match format.decode(&bytes) {
        Ok(index) => index,
        Err(Undecodable::Invalid(why)) if starts_as_index(&bytes) => {
            return Err(Error::invalid(path, why));
        }
        Err(_) => return Ok(Vec::new()),
    };
    let mut stems = BTreeSet::new();
    index.values().for_each(|value| collect_stems(value, &mut stems));

    let has = |name: String| path.with_file_name(name).is_file();
    let extension = extension.trim_end_matches(".zlib");
    let mut missing = Vec::new();
    for stem in stems {
        let solutions = format!("{stem}.{extension}");
        if !has(solutions.clone()) && !has(format!("{solutions}.zlib")) {
            missing.push(solutions.clone());
        }
        // All GPUs share the stem of a fallback, and each has its own code for it.
        let is_fallback = stem.ends_with("_fallback");
        let code = if is_fallback { format!("{stem}_{gfx}") } else { stem.to_owned() };
        let has_code = |end: &str| {
            ["", "-xnack-", "-xnack+"].iter().any(|xnack| has(format!("{code}{xnack}.{end}")))
        };
        let uses = |is_source| has_kernel(&path.with_file_name(&solutions), is_source);
        let lacking = match (has_code("co") || has(format!("{stem}.co")), has_code("hsaco")) {
            (false, false) if is_fallback => format!("{code}.hsaco"),
            (false, false) => format!("{stem}.co"),
            (false, true) if uses(false) => format!("{stem}.co"),
            (true, false) if uses(true) => format!("{code}.hsaco"),
            _ => continue,
        };
        missing.push(lacking);
    }
    Ok(missing)
}

/// Whether the bytes are a zlib stream, or a MessagePack map with one of an index's keys first.
fn starts_as_index(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(16)];
    let has_key = |key: &&str| memmem::find(start, key.as_bytes()).is_some();
    match Format::detect(Path::new(""), start) {
        Format::DatZlib => true,
        Format::Dat => ["solutions", "library", "version"].iter().any(has_key),
        _ => false,
    }
}

/// Whether a stem's file has a kernel that was compiled from source, whose code is in the `.hsaco`,
/// or else one from assembly, whose code is in the `.co`. Parsing them all would take seconds.
fn has_kernel(solutions: &Path, is_source: bool) -> bool {
    let mut packed = solutions.as_os_str().to_owned();
    packed.push(".zlib");
    let reader: Box<dyn Read> = match (File::open(solutions), File::open(packed)) {
        (Ok(file), _) => Box::new(file),
        (_, Ok(file)) => Box::new(ZlibDecoder::new(file)),
        _ => return false,
    };
    let mut bytes = Vec::new();
    // As MessagePack and as YAML.
    let entries: [&[u8]; 2] = match is_source {
        true => [b"\xacsourceKernel\xc3", b"sourceKernel: true"],
        false => [b"\xacsourceKernel\xc2", b"sourceKernel: false"],
    };
    reader.take(SEARCHED).read_to_end(&mut bytes).is_ok()
        && entries.iter().any(|entry| memmem::find(&bytes, entry).is_some())
}

fn collect_stems<'a>(value: &'a Value, stems: &mut BTreeSet<&'a str>) {
    match value {
        Value::Object(_) if value["type"] == "Placeholder" => stems.extend(value["value"].as_str()),
        Value::Object(map) => map.values().for_each(|value| collect_stems(value, stems)),
        Value::Array(list) => list.iter().for_each(|value| collect_stems(value, stems)),
        _ => {}
    }
}

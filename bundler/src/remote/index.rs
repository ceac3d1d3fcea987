//! What lock files and indexes share: reading them, and messages about the names in them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Error, Package};

/// Real lock files and indexes are under 1 MiB.
const MAX_TEXT: u64 = 64 << 20;

/// Reads a text file as editors and shells save it: UTF-8, or either UTF with a byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_TEXT + 1).read_to_end(&mut bytes)? as u64 > MAX_TEXT {
        let message = format!("larger than the limit of {} MiB for text", MAX_TEXT >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    decode(bytes)
}

pub(super) fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, []) = bytes.as_chunks() else { return None };
        char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8(rest.to_vec()).ok(),
        _ => String::from_utf8(bytes).ok(),
    };
    text.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "not text; save it as UTF-8"))
}

/// Reads the file, lets `select` choose from it, and puts the choice in an order that depends on
/// neither the file's nor the request's.
pub(super) fn packages(
    path: &Path,
    select: impl FnOnce(&str) -> Result<Vec<Package>, String>,
) -> Result<Vec<Package>, Error> {
    let mut packages = read_text(path)
        .map_err(|error| error.to_string())
        .and_then(|text| select(&text))
        .map_err(|problem| Error::Index { path: path.into(), problem })?;
    packages.sort_by(|a, b| (&a.name, &a.sha256).cmp(&(&b.name, &b.sha256)));
    packages.dedup_by(|a, b| a.name == b.name && a.sha256 == b.sha256);
    Ok(packages)
}

/// The candidate that `name` is most likely a slip for, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        // A forgotten prefix or suffix (`cublas` for `libcublas`) is as common as a typo.
        let part = name.len() >= 3 && candidate.contains(&name);
        strsim::normalized_damerau_levenshtein(&name, &candidate) + if part { 0.5 } else { 0.0 }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|&(likeness, _)| likeness >= 0.6)
        .min_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)))
        .map(|(_, candidate)| candidate)
}

/// Fails with every one of `names` that is not `known`, each with its nearest.
pub(super) fn require_known<'a>(
    names: impl IntoIterator<Item = &'a str>,
    known: &BTreeSet<&str>,
) -> Result<(), String> {
    let unknown: Vec<_> = names
        .into_iter()
        .filter(|name| !known.contains(name))
        .map(|name| match nearest(name, known.iter().copied()) {
            Some(nearest) => format!("{name} (did you mean {nearest}?)"),
            None => name.to_owned(),
        })
        .collect();
    if unknown.is_empty() { Ok(()) } else { Err(format!("no package {}", unknown.join(", "))) }
}

/// `a, b, c`: sorted, each once.
pub(super) fn list<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    let items = Vec::from_iter(BTreeSet::from_iter(items));
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_are_understood() {
        for bytes in [&b"{}"[..], b"\xef\xbb\xbf{}", b"\xff\xfe{\0}\0", b"\xfe\xff\0{\0}"] {
            assert_eq!(decode(bytes.to_vec()).unwrap(), "{}");
        }
        for bytes in [&b"\xe9"[..], b"\xff\xfe{", b"\xff\xfe\x00\xd8"] {
            assert!(decode(bytes.to_vec()).unwrap_err().to_string().contains("save it as UTF-8"));
        }
    }

    #[test]
    fn an_oversized_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_TEXT + 1).unwrap();
        assert_eq!(read_text(file.path()).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }

    #[test]
    fn the_nearest_name_covers_typos_case_and_missing_affixes() {
        let known = ["cuda_nvcc", "cuda_nvrtc", "libcublas", "libcufft", "rocblas", "rocblas-dev"];
        assert_eq!(nearest("rocbals", known), Some("rocblas"));
        assert_eq!(nearest("rocBLAS", known), Some("rocblas"));
        assert_eq!(nearest("cublas", known), Some("libcublas"));
        assert_eq!(nearest("nvrtc", known), Some("cuda_nvrtc"));
        assert_eq!(nearest("zlib1g", known), None);
    }
}

//! /etc/ld.so.cache, in the format of glibc 2.32 and later, the one before it, or both at once.

use std::ffi::CStr;

const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const NEW_MAGIC: &[u8] = b"glibc-ld.so.cache1.1";

/// The bytes of a cache. One that is damaged has fewer entries, or none.
pub struct Cache {
    bytes: Vec<u8>,
    big_endian: bool,
}

struct Layout {
    entries: usize,
    entry_size: usize,
    count: usize,
    /// What the offsets of strings count from.
    strings: usize,
}

impl Cache {
    /// A cache is in the byte order of the machine that it serves.
    pub fn new(bytes: Vec<u8>, big_endian: bool) -> Self {
        Self { bytes, big_endian }
    }

    /// The paths recorded for a name, in the cache's order, each with whether it needs a CPU feature.
    pub fn lookup(&self, name: &[u8]) -> Vec<(&[u8], bool)> {
        let Some(Layout { entries, entry_size, count, strings }) = self.layout() else {
            return Vec::new();
        };
        let string = |field: &[u8]| {
            let rest = self.bytes.get(strings..)?.get(self.word(field)?..)?;
            let longest = &rest[..rest.len().min(libc::PATH_MAX as usize)];
            Some(CStr::from_bytes_until_nul(longest).ok()?.to_bytes())
        };
        // An entry is flags, name and path; in the new format then an OS version and CPU features.
        let entries = self.bytes.get(entries..).unwrap_or_default().chunks_exact(entry_size);
        let named = entries.take(count).filter(|entry| string(&entry[4..]) == Some(name));
        let special = |entry: &[u8]| entry.iter().skip(16).any(|&byte| byte != 0);
        named.filter_map(|entry| Some((string(&entry[8..])?, special(entry)))).collect()
    }

    fn layout(&self) -> Option<Layout> {
        if !self.bytes.starts_with(OLD_MAGIC) {
            return self.new_layout(0);
        }
        let count = self.word(self.bytes.get(12..)?)?;
        let strings = count.checked_mul(12)?.checked_add(16)?;
        let old = Layout { entries: 16, entry_size: 12, count, strings };
        let new = self.new_layout(strings).or_else(|| self.new_layout(strings.checked_add(4)?));
        new.or(Some(old))
    }

    fn new_layout(&self, start: usize) -> Option<Layout> {
        let count = self.word(self.bytes.get(start..)?.strip_prefix(NEW_MAGIC)?)?;
        Some(Layout { entries: start + 48, entry_size: 24, count, strings: start })
    }

    fn word(&self, bytes: &[u8]) -> Option<usize> {
        let read = if self.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        Some(read(*bytes.first_chunk()?) as usize)
    }
}

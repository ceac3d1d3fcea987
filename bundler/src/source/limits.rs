//! How large a package may be. Each limit is far above real packages, and is judged on sizes that
//! the archive declares, so that a bomb is refused before it is unpacked.

/// A full ROCm installation has about 60,000 files.
const MAX_ENTRIES: usize = 500_000;

/// Linux's PATH_MAX.
const MAX_PATH: usize = 4096;

/// What an archive may hold between two members' contents: headers, long names, attributes.
pub const MAX_METADATA: u64 = 1 << 20;

/// An archive may expand to this much, plus `MAX_RATIO` times its own size. Kernel packages, the
/// most repetitive real ones, expand about 20 times.
const FREE_EXPANSION: u64 = 2 << 30;
const MAX_RATIO: u64 = 200;

/// The memory for all the xz threads together.
pub const XZ_THREADS_MEMORY: u64 = 256 << 20;

/// The memory that one xz stream may demand. `xz -9` needs 65 MiB.
pub const XZ_STREAM_MEMORY: u64 = 272 << 20;

/// What is left of the limits while one archive is read.
pub struct Budget {
    entries: usize,
    expanded: u64,
    max_expanded: u64,
}

impl Budget {
    pub fn new(archive_size: u64) -> Self {
        let max_expanded = archive_size.saturating_mul(MAX_RATIO).saturating_add(FREE_EXPANSION);
        Self { entries: 0, expanded: 0, max_expanded }
    }

    /// Takes one member of this size.
    pub fn spend(&mut self, size: u64) -> Result<(), String> {
        self.entries += 1;
        entry_count(self.entries)?;
        self.expanded = self.expanded.saturating_add(size);
        if self.expanded > self.max_expanded {
            return Err(format!(
                "it expands past the limit of {} GiB plus {MAX_RATIO} times its own size; \
                 if you trust it, unpack it and bundle the directory",
                FREE_EXPANSION >> 30
            ));
        }
        Ok(())
    }
}

pub fn entry_count(entries: usize) -> Result<(), String> {
    if entries > MAX_ENTRIES {
        return Err(format!("it has more than the limit of {MAX_ENTRIES} entries; split it up"));
    }
    Ok(())
}

pub fn path_length(bytes: usize) -> Result<(), String> {
    if bytes > MAX_PATH {
        return Err(format!("a path in it is longer than the limit of {MAX_PATH} bytes"));
    }
    Ok(())
}

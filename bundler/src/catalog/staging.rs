//! Putting a member's contents where they can be read at random.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use elfpatch_patcher::{Info, Kind};
use object::elf::{EM_AMDGPU, EM_CUDA};

use super::{BlobId, Catalog};
use crate::error::{Context, Error};
use crate::source::{Contents, Input};

pub struct Staged {
    pub path: PathBuf,
    /// Whether the file is in the scratch directory, and so may be moved.
    pub is_scratch: bool,
    /// Set for a shared object, or a program that is linked to some.
    pub elf: Option<Box<Info>>,
    /// Whether it starts like a script or a program. Wheels have no execute bits.
    pub is_program: bool,
}

impl Catalog<'_> {
    pub(super) fn stage_one(
        &self,
        id: BlobId,
        member: &str,
        size: u64,
        contents: Contents,
    ) -> Result<Staged, Error> {
        let input = &self.inputs[id.input];
        let (path, is_scratch) = match contents {
            Contents::OnDisk(path) => (path, false),
            Contents::Stream(stream) => {
                let path = self.scratch.join(format!("{}-{}", id.input, id.ordinal));
                self.spool(input, stream, size, &path)?;
                (path, true)
            }
        };
        let mut head = Vec::new();
        let file = fs::File::open(&path).context("read", &path)?;
        file.take(20).read_to_end(&mut head).context("read", &path)?;
        let elf = is_cpu_code(&head).then(|| Info::read(&path)).transpose().map_err(|failure| {
            input.error(format!("{member}: {}, or exclude it", failure.error))
        })?;
        let kind = elf.as_ref().map(|info| info.kind);
        let is_program = head.starts_with(b"#!") || kind.is_some_and(|kind| kind != Kind::Other);
        let elf = elf.filter(|info| matches!(info.kind, Kind::Library | Kind::Program));
        Ok(Staged { path, is_scratch, elf: elf.map(Box::new), is_program })
    }

    /// Copies by hand, to tell a bad archive from a full disk.
    fn spool(&self, input: &Input, from: &mut dyn Read, size: u64, to: &Path) -> Result<(), Error> {
        let wrong_size = || input.damaged("a member's size is not what its header says");
        let mut file = fs::File::create_new(to).context("write", to)?;
        let mut buffer = vec![0; size.clamp(1, 256 << 10) as usize];
        let mut left = size;
        // The last read, which finds nothing, is the one that verifies a zip's checksum.
        while let read @ 1.. = from.read(&mut buffer).map_err(|error| input.damaged(error))? {
            left = left.checked_sub(read as u64).ok_or_else(wrong_size)?;
            file.write_all(&buffer[..read]).context("write", to)?;
            if self.observer.cancelled() {
                return Err(Error::Cancelled);
            }
        }
        if left == 0 { Ok(()) } else { Err(wrong_size()) }
    }
}

/// Whether a file starts as an ELF file that is not for a GPU.
fn is_cpu_code(head: &[u8]) -> bool {
    let gpus = [EM_AMDGPU, EM_CUDA].map(|machine| machine.0.to_le_bytes());
    head.starts_with(b"\x7fELF") && !gpus.iter().any(|gpu| head.get(18..20) == Some(gpu))
}

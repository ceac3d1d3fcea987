//! Finding the bundles in a file.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elfpatch_patcher::shrink::{self, Parts, Source};
use elfpatch_patcher::{self as patcher, FileError, Options, replace_file};

use super::bundle::{self, Bundle};
use super::{Kind, Slimmed, compressed};
use crate::{Error, Selection, Target};

const BUNDLES: &str = ".hip_fatbin";
/// One `{u32 magic, u32 version, bundle pointer, unused pointer}` for each bundle.
const WRAPPERS: &str = ".hipFatBinSegment";
const WRAPPER_SIZE: usize = 24;
const WRAPPER_POINTER: u64 = 8;
const WRAPPER_HIP: &[u8] = &0x4849_5046_u32.to_le_bytes();
/// "HIPK", which tools have written as a number and as text.
const WRAPPER_KPACK: [&[u8]; 2] = [b"HIPK", b"KPIH"];
/// How clang's labels for bundles start. With -fgpu-rdc it exports them, for its own use alone.
const LABEL_PREFIX: &str = "__hip_fatbin";

const NVIDIA_SECTIONS: [&str; 3] = [".nv_fatbin", ".nvFatBinSegment", "__nv_relfatbin"];
const NVIDIA_FATBIN: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const EM_CUDA: &[u8] = &190_u16.to_le_bytes();
const EM_AMDGPU: &[u8] = &224_u16.to_le_bytes();

/// The most that is read of the wrappers, or of a code object's notes.
const MAX_TABLE_BYTES: u64 = 64 << 20;

pub struct Container<'a> {
    path: &'a Path,
    file: File,
    size: u64,
    contents: Contents,
}

enum Contents {
    /// With the offsets of the wrappers' pointers.
    Embedded(Source, Vec<u64>),
    Bundle,
    CodeObject(Option<Target>),
    Nothing(Kind),
}

impl<'a> Container<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Error> {
        // Opening a FIFO would wait for ever.
        let metadata = path.metadata().map_err(Error::io(path, "open"))?;
        if !metadata.is_file() {
            return Err(Error::invalid(path, "not a regular file; name a library or code object"));
        }
        let file = File::open(path).map_err(Error::io(path, "open"))?;
        let mut start = Vec::new();
        let magic = bundle::MAGIC;
        (&file)
            .take(magic.len() as u64)
            .read_to_end(&mut start)
            .map_err(Error::io(path, "read"))?;

        let contents = if start.starts_with(magic) || start.starts_with(compressed::MAGIC) {
            Contents::Bundle
        } else if start.starts_with(b"\x7fELF") {
            Contents::of_elf(path, &file, start.get(18..20).unwrap_or_default())?
        } else if start.starts_with(NVIDIA_FATBIN) {
            Contents::Nothing(Kind::Nvidia)
        } else {
            Contents::Nothing(Kind::Other)
        };
        Ok(Self { path, file, size: metadata.len(), contents })
    }

    pub fn kind(&self) -> Kind {
        match self.contents {
            Contents::Embedded(..) => Kind::Embedded,
            Contents::Bundle => Kind::Bundle,
            Contents::CodeObject(_) => Kind::CodeObject,
            Contents::Nothing(kind) => kind,
        }
    }

    /// The target and size of each code object.
    pub fn sizes(&self) -> Result<Vec<(Target, u64)>, Error> {
        Ok(match self.contents {
            Contents::CodeObject(Some(target)) => vec![(target, self.size)],
            _ => self.bundles()?.1.iter().flat_map(Bundle::sizes).collect(),
        })
    }

    pub fn slim(
        &self,
        selection: &Selection,
        compress: bool,
        options: &Options,
    ) -> Result<Slimmed, Error> {
        let (parts, bundles) = self.bundles()?;
        let changed = !bundles.iter().all(|bundle| bundle.is_slim(selection, compress));
        let write = |index: usize, out: &mut File| {
            let bundle = &bundles[index];
            let written = bundle.write(&mut &self.file, out, selection, compress);
            written.map_err(|error| blame(bundle.start(), "write", error))
        };
        let mut after = self.size;
        let written = match parts {
            _ if !changed => shrink::leave(self.path, options),
            Some(parts) => parts.rewrite(LABEL_PREFIX, options, write).map(|size| after = size),
            None => replace_file(self.path, options, |out| {
                write(0, out)?;
                after = out.stream_position().map_err(|error| blame(0, "write", error))?;
                Ok(())
            }),
        };
        written.map_err(|FileError { path, error }| match error {
            // Whatever file was being written, the fault lies in the one that was read.
            patcher::Error::Unsupported(_) => FileError { path: self.path.to_owned(), error },
            _ => FileError { path, error },
        })?;
        Ok(Slimmed { before: self.size, after, changed })
    }

    fn bundles(&self) -> Result<(Option<Parts<'_>>, Vec<Bundle>), FileError> {
        let read = |room: Range<u64>| {
            Bundle::read(&mut &self.file, room.clone()).map_err(|error| FileError {
                path: self.path.to_owned(),
                error: blame(room.start, "read it", error),
            })
        };
        Ok(match &self.contents {
            Contents::Embedded(source, pointers) => {
                let parts = source.parts(BUNDLES, pointers)?;
                let bundles = parts.extents().map(read).collect::<Result<_, _>>()?;
                (Some(parts), bundles)
            }
            Contents::Bundle => (None, vec![read(0..self.size)?]),
            _ => (None, Vec::new()),
        })
    }
}

impl Contents {
    fn of_elf(path: &Path, file: &File, machine: &[u8]) -> Result<Self, Error> {
        if machine == EM_CUDA {
            return Ok(Self::Nothing(Kind::Nvidia));
        }
        let source = Source::new(path, file)?;
        let read = |name| -> Result<_, Error> {
            let range = source.section(name)?.unwrap_or_default();
            if range.end - range.start > MAX_TABLE_BYTES {
                let limit = MAX_TABLE_BYTES >> 20;
                return Err(Error::invalid(
                    path,
                    format!("{name} is over the limit of {limit} MiB"),
                ));
            }
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map_err(Error::io(path, "read"))?;
            Ok((range.start, bytes))
        };
        if machine == EM_AMDGPU {
            let notes = read(".note")?.1;
            let notes = String::from_utf8_lossy(&notes);
            let mut names = notes.split("amdgcn-amd-amdhsa-").skip(1);
            let name = names.find_map(|rest| rest.split(|c: char| !c.is_ascii_graphic()).next());
            return Ok(Self::CodeObject(name.and_then(|name| Target::in_path(name).pop_first())));
        }

        let (start, wrappers) = read(WRAPPERS)?;
        let mut pointers = Vec::new();
        let mut rest = &wrappers[..];
        while let Some((word, behind)) = rest.split_first_chunk::<8>() {
            let offset = start + (wrappers.len() - rest.len()) as u64;
            rest = match &word[..4] {
                // The linker's padding.
                [0, 0, 0, 0] => behind,
                WRAPPER_HIP => {
                    pointers.push(offset + WRAPPER_POINTER);
                    rest.get(WRAPPER_SIZE..).unwrap_or_default()
                }
                magic if WRAPPER_KPACK.contains(&magic) => return Ok(Self::Nothing(Kind::Kpack)),
                _ => {
                    let why = format!("the wrapper at offset {offset:#x} is of an unknown kind");
                    return Err(Error::invalid(path, why + "; try a newer elfpatch"));
                }
            };
        }

        if !pointers.is_empty() {
            return Ok(Self::Embedded(source, pointers));
        }
        if source.section(BUNDLES)?.is_some_and(|range| !range.is_empty()) {
            let why = format!("no wrapper in {WRAPPERS} says where the bundles in {BUNDLES} start");
            return Err(Error::invalid(path, why + "; use the file as it is"));
        }
        for name in NVIDIA_SECTIONS {
            if source.section(name)?.is_some() {
                return Ok(Self::Nothing(Kind::Nvidia));
            }
        }
        Ok(Self::Nothing(Kind::None))
    }
}

/// Tells the system's errors from those that a bundle's own contents cause.
fn blame(offset: u64, action: &'static str, source: io::Error) -> patcher::Error {
    if source.raw_os_error().is_some() {
        return patcher::Error::Io { action, source };
    }
    let cause = match source.kind() {
        io::ErrorKind::UnexpectedEof => "it is cut short".to_owned(),
        _ => source.to_string(),
    };
    patcher::Error::Unsupported(format!("cannot use the bundle at offset {offset:#x}: {cause}"))
}

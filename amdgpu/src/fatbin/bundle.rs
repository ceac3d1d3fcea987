//! One clang offload bundle: a table of entries, then a code object for each.
//!
//! Everything is streamed, and code that is dropped from a plain bundle is never read.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::compressed::{self, Compression, Header};
use super::{invalid, read_array};
use crate::{Selection, Target};

pub const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";

const PAGE: usize = 4096;
const MAX_ENTRIES: u64 = 1024;
const MAX_ID_BYTES: u64 = 1024;

#[derive(Debug)]
pub struct Bundle {
    /// Where it lies in its file, with the padding behind it.
    room: Range<u64>,
    /// How much of that is the bundle. Version 1 of the compressed form does not say, so all of it.
    stored: u64,
    header: Option<Header>,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
    id: Vec<u8>,
    /// From the start of the plain bundle.
    offset: u64,
    size: u64,
}

impl Entry {
    /// `None` for the host's entry, and for any other that is not for an AMD GPU.
    fn target(&self) -> Option<Target> {
        match &*String::from_utf8_lossy(&self.id) {
            id if id.contains("spirv") => Some(Target::SPIRV),
            id => Target::in_path(id).pop_first(),
        }
    }

    fn is_kept(&self, selection: &Selection) -> bool {
        self.target().is_none_or(|target| selection.keeps(target))
    }
}

impl Bundle {
    /// Reads the table of the bundle that starts `room`.
    pub fn read(file: &mut (impl Read + Seek), room: Range<u64>) -> io::Result<Self> {
        let available = room.end - room.start;
        file.seek(SeekFrom::Start(room.start))?;
        let mut reader = BufReader::new(file.take(available));
        let magic = read_array(&mut reader)?;
        let (header, entries, stored);
        if magic == *compressed::MAGIC {
            let packed = Header::read(&mut reader)?;
            entries = read_table(packed.compression.decoder(reader)?, packed.raw)?;
            (header, stored) = (Some(packed), packed.total.unwrap_or(available));
        } else {
            entries = read_table(magic.chain(reader), available)?;
            (header, stored) = (None, plain_size(&entries));
        }
        if stored > available {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { room, stored, header, entries })
    }

    pub fn start(&self) -> u64 {
        self.room.start
    }

    pub fn is_compressed(&self) -> bool {
        self.header.is_some()
    }

    /// The bytes that each entry takes in the file. Compressed ones share in proportion.
    pub fn sizes(&self) -> impl Iterator<Item = (Target, u64)> {
        let code = self.entries.iter().map(|entry| u128::from(entry.size)).sum::<u128>().max(1);
        self.entries.iter().filter_map(move |entry| {
            let share = u128::from(entry.size) * u128::from(self.stored) / code;
            Some((entry.target()?, if self.is_compressed() { share as u64 } else { entry.size }))
        })
    }

    /// Whether [`Bundle::write`] would copy it as it is.
    pub fn is_slim(&self, selection: &Selection, compress: bool) -> bool {
        (self.is_compressed() || !compress) && self.entries.iter().all(|e| e.is_kept(selection))
    }

    /// Writes the bundle with only the entries that `selection` keeps.
    pub fn write(
        &self,
        file: &mut (impl Read + Seek),
        out: &mut (impl Write + Seek),
        selection: &Selection,
        compress: bool,
    ) -> io::Result<()> {
        let start = self.room.start;
        let kept: Vec<_> = self.entries.iter().filter(|entry| entry.is_kept(selection)).collect();
        // The code stays as aligned as it was, up to a page. An empty entry may lie anywhere.
        let filled = self.entries.iter().filter(|entry| entry.size > 0);
        let offsets = filled.fold(PAGE as u64, |bits, entry| bits | entry.offset);
        let layout = Layout::new(&kept, 1 << offsets.trailing_zeros());
        let mut end = start + self.stored;

        if self.is_slim(selection, compress) {
            copy_range(file, start, self.stored, out)?;
        } else if let Some(header) = self.header {
            file.seek(SeekFrom::Start(start + compressed::MAGIC.len() as u64))?;
            Header::read(file)?;
            let stream = end.saturating_sub(file.stream_position()?);
            let mut packed = BufReader::new(file.by_ref().take(stream));
            let mut plain = Forward { reader: header.compression.decoder(&mut packed)?, at: 0 };
            header.compression.write(out, layout.size(), |out| {
                layout.write(out, |entry, out| plain.copy(entry.offset, entry.size, out))
            })?;
            plain.finish(header.raw)?;
            end -= packed.buffer().len() as u64 + packed.get_ref().limit();
        } else if compress {
            Compression::PORTABLE.write(out, layout.size(), |out| {
                layout.write(out, |entry, out| {
                    copy_range(file, start + entry.offset, entry.size, out)
                })
            })?;
        } else {
            // With a file at each end, the standard library has the kernel do the copying.
            layout
                .write(out, |entry, out| copy_range(file, start + entry.offset, entry.size, out))?;
        }

        file.seek(SeekFrom::Start(end))?;
        for byte in BufReader::new(file.take(self.room.end - end)).bytes() {
            if byte? != 0 {
                return Err(invalid("it is followed by other data, which slimming would lose"));
            }
        }
        Ok(())
    }
}

/// Reads the table of a plain bundle that has at most `limit` bytes.
fn read_table(mut reader: impl Read, limit: u64) -> io::Result<Vec<Entry>> {
    if read_array(&mut reader)? != *MAGIC {
        return Err(invalid("it does not start like an offload bundle"));
    }
    let number = |reader: &mut _, most: u64| match read_array(reader).map(u64::from_le_bytes)? {
        number if number <= most => Ok(number),
        _ => Err(invalid("its table is damaged, or it is cut short")),
    };
    let mut entries = Vec::new();
    for _ in 0..number(&mut reader, MAX_ENTRIES)? {
        let offset = number(&mut reader, limit)?;
        let size = number(&mut reader, limit - offset)?;
        let mut id = vec![0; number(&mut reader, MAX_ID_BYTES)? as usize];
        reader.read_exact(&mut id)?;
        entries.push(Entry { id, offset, size });
    }

    let mut filled: Vec<_> = entries.iter().filter(|entry| entry.size > 0).collect();
    filled.sort_by_key(|entry| entry.offset);
    let mut free = table_size(&entries);
    for entry in filled {
        if entry.offset < free {
            return Err(invalid("its entries overlap"));
        }
        free = entry.offset + entry.size;
    }
    Ok(entries)
}

fn table_size<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> u64 {
    let rows = entries.into_iter().map(|entry| 3 * 8 + entry.id.len());
    (MAGIC.len() + 8 + rows.sum::<usize>()) as u64
}

fn plain_size(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| entry.offset + entry.size).fold(table_size(entries), u64::max)
}

/// Where the kept entries go. Both the table and the code keep their order.
struct Layout<'a> {
    old: &'a [&'a Entry],
    new: Vec<Entry>,
    /// Indices into both, by offset.
    order: Vec<usize>,
}

impl<'a> Layout<'a> {
    fn new(old: &'a [&'a Entry], alignment: u64) -> Self {
        let mut new: Vec<_> = old.iter().copied().cloned().collect();
        let mut order: Vec<_> = (0..old.len()).collect();
        order.sort_by_key(|&index| (old[index].offset, old[index].size));
        let mut free = table_size(&new);
        for &index in &order {
            // The host's empty entry is aligned too, which makes the smallest bundle a page long.
            // The HIP runtime reads that much of every bundle.
            new[index].offset = free.next_multiple_of(alignment);
            free = new[index].offset + new[index].size;
        }
        Self { old, new, order }
    }

    fn size(&self) -> u64 {
        plain_size(&self.new)
    }

    /// Writes the plain bundle. `copy` writes the code of an old entry, and is called in file order.
    fn write<W: Write + ?Sized>(
        &self,
        out: &mut W,
        mut copy: impl FnMut(&Entry, &mut W) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut table = [&MAGIC[..], &(self.new.len() as u64).to_le_bytes()].concat();
        for Entry { id, offset, size } in &self.new {
            table.extend([*offset, *size, id.len() as u64].map(u64::to_le_bytes).as_flattened());
            table.extend(id);
        }
        out.write_all(&table)?;

        let mut written = table.len() as u64;
        for &index in &self.order {
            let Entry { offset, size, .. } = self.new[index];
            out.write_all(&[0; PAGE][..(offset - written) as usize])?;
            if size > 0 {
                copy(self.old[index], out)?;
            }
            written = offset + size;
        }
        Ok(())
    }
}

/// A stream that is read at rising offsets.
struct Forward<R> {
    reader: R,
    at: u64,
}

impl<R: Read> Forward<R> {
    fn copy(&mut self, offset: u64, size: u64, out: &mut dyn Write) -> io::Result<()> {
        copy_exact(&mut self.reader, offset - self.at, &mut io::sink())?;
        self.at = offset + size;
        copy_exact(&mut self.reader, size, out)
    }

    /// Reads to the end, which must come at `size`.
    fn finish(mut self, size: u64) -> io::Result<()> {
        self.copy(size, 0, &mut io::sink())?;
        match self.reader.read(&mut [0])? {
            0 => Ok(()),
            _ => Err(invalid("it unpacks to more than its header says")),
        }
    }
}

fn copy_range(
    file: &mut (impl Read + Seek),
    offset: u64,
    size: u64,
    out: &mut (impl Write + ?Sized),
) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    copy_exact(file, size, out)
}

fn copy_exact(from: &mut impl Read, size: u64, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
    let copied = io::copy(&mut from.take(size), out)?;
    if copied == size { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

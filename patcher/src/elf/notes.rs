//! Notes.

use std::ops::Range;

use super::{Format, Record};

record! {
    NoteHeader(NoteHeader32, NoteHeader32) {
        name_size: u32 = n_namesz,
        contents_size: u32 = n_descsz,
        kind: u32 = n_type,
    }
}

/// A note's owner, with its final NUL, and type.
#[derive(Clone, Copy)]
pub(crate) struct NoteKind(&'static [u8], u32);

/// The hash by which debuggers know a file.
pub(crate) const BUILD_ID: NoteKind = NoteKind(b"GNU\0", 3);
/// The libraries that a file may `dlopen`, as JSON.
pub(crate) const DLOPEN: NoteKind = NoteKind(b"FDO\0", 0x407c_0c0a);
/// Where each needed library is, for NixOS's loader.
pub(crate) const RESOLUTION_CACHE: NoteKind = NoteKind(b"NixOS\0", 0x63a8_6cb6);

/// The owners of notes that toolchains write for loaders and tools, which find them through PT_NOTE.
/// A note that [`blank`] has overwritten has no owner.
const TOOLCHAINS: [&str; 12] = [
    "", "GNU", "Go", "FDO", "NixOS", "SuSE", "Android", "FreeBSD", "NetBSD", "OpenBSD", "PaX",
    "AMDGPU",
];

pub(crate) struct Note<'a> {
    /// The range of the whole note within the searched bytes.
    pub span: Range<usize>,
    pub contents: &'a [u8],
    owner: &'a [u8],
    kind: u32,
}

impl Note<'_> {
    fn is_from_a_toolchain(&self) -> bool {
        let owner = self.owner.split(|&byte| byte == 0).next().unwrap_or_default();
        TOOLCHAINS.iter().any(|known| known.as_bytes() == owner)
    }
}

/// Whether a segment of this alignment is known to hold nothing but the notes of toolchains.
pub(crate) fn are_from_toolchains(format: Format, bytes: &[u8], align: u64) -> bool {
    let notes = all(format, bytes, align);
    fill(&notes, bytes) && notes.iter().all(Note::is_from_a_toolchain)
}

/// The notes in a segment of this alignment. A damaged note ends the list.
fn all(format: Format, bytes: &[u8], align: u64) -> Vec<Note<'_>> {
    let wide = if align == 8 { parse(format, bytes, 8) } else { Vec::new() };
    if fill(&wide, bytes) {
        return wide;
    }
    // mold puts notes that are aligned to 4 bytes in a segment that is aligned to 8.
    let narrow = parse(format, bytes, 4);
    if fill(&narrow, bytes) || wide.is_empty() { narrow } else { wide }
}

/// Whether only padding follows the last of `notes`.
fn fill(notes: &[Note], bytes: &[u8]) -> bool {
    let end = notes.last().map_or(0, |last| last.span.end);
    bytes[end..].iter().all(|&byte| byte == 0)
}

fn parse(format: Format, bytes: &[u8], align: usize) -> Vec<Note<'_>> {
    let note_at = move |start: usize| {
        let header = format.decode_at::<NoteHeader>(bytes, start)?;
        let part = |at: usize, size: u32| bytes.get(at..)?.get(..size as usize);
        let owner_at = start + NoteHeader::size(format);
        let owner = part(owner_at, header.name_size)?;
        let contents_at = (owner_at + owner.len()).next_multiple_of(align);
        let contents = part(contents_at, header.contents_size)?;
        let end = (contents_at + contents.len()).next_multiple_of(align).min(bytes.len());
        Some(Note { span: start..end, contents, owner, kind: header.kind })
    };
    std::iter::successors(note_at(0), move |note| note_at(note.span.end)).collect()
}

impl NoteKind {
    /// The notes of this kind in a segment of this alignment.
    pub fn find(self, format: Format, bytes: &[u8], align: u64) -> Vec<Note<'_>> {
        let Self(owner, kind) = self;
        let mut notes = all(format, bytes, align);
        notes.retain(|note| note.owner == owner && note.kind == kind);
        notes
    }

    pub fn encode(self, format: Format, contents: &[u8]) -> Vec<u8> {
        let Self(name, kind) = self;
        let header =
            NoteHeader { name_size: name.len() as u32, contents_size: contents.len() as u32, kind };
        let mut out = format.encode_all([header]);
        for part in [name, contents] {
            out.extend(part);
            out.resize(out.len().next_multiple_of(4), 0);
        }
        out
    }
}

/// Overwrites the note that fills `bytes` with one of the same size that has no owner and type 0.
pub(crate) fn blank(format: Format, bytes: &mut [u8]) {
    bytes.fill(0);
    let contents_size = (bytes.len() - NoteHeader::size(format)) as u32;
    NoteHeader { contents_size, ..NoteHeader::default() }.encode(format, bytes);
}

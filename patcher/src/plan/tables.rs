//! The tables that an edit may change or move: those that only the headers and the dynamic table
//! point to. Everything else in a file is code or data, and keeps its address.

use std::ops::Range;

use object::elf;

use super::original::Original;
use crate::elf::symbols::Sym;
use crate::elf::{Address, Elf, Offset, Place, Section, Segment, notes, overlap};
use crate::error::{Result, malformed};

/// The largest alignment that any table needs.
pub(crate) const ALIGN: u64 = 8;

/// The section name and the size by which a [`Role::Fence`] is recognised.
pub(crate) const FENCE_NAME: &str = ".elfpatch.fence";
pub(crate) const FENCE_SIZE: u64 = 1;

/// Any further sections that look like fences are taken for data.
const MAX_FENCES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    ProgramHeaders,
    Interpreter,
    Notes,
    MipsInfo,
    Dynamic,
    /// The copy of the dynamic table that stays at `_DYNAMIC` once the real one has moved.
    OriginalDynamic,
    Strings,
    Symbols,
    SymbolVersions,
    VersionNeeds,
    VersionDefinitions,
    GnuHash,
    SysvHash,
    Relocations,
    /// A section of one byte, which other tools take for data and so never move.
    Fence,
}

impl Role {
    pub fn label(self) -> &'static str {
        match self {
            Self::ProgramHeaders => "program headers",
            Self::Interpreter => "interpreter",
            Self::Notes => "notes",
            Self::MipsInfo => "MIPS ABI information",
            Self::Dynamic => "dynamic table",
            Self::OriginalDynamic => "dynamic table at _DYNAMIC",
            Self::Strings => "dynamic strings",
            Self::Symbols => "dynamic symbols",
            Self::SymbolVersions => "symbol versions",
            Self::VersionNeeds => "version needs",
            Self::VersionDefinitions => "version definitions",
            Self::GnuHash => "GNU hash table",
            Self::SysvHash => "SysV hash table",
            Self::Relocations => "relocations",
            Self::Fence => "fence",
        }
    }

    pub fn has_a_segment(self) -> bool {
        use Role::*;
        matches!(self, ProgramHeaders | Interpreter | Dynamic | Notes | MipsInfo)
    }

    /// The table that a program header of this type describes.
    pub fn of_segment(file: &Elf, kind: elf::ProgramType) -> Option<Self> {
        match kind {
            elf::PT_PHDR => Some(Self::ProgramHeaders),
            elf::PT_INTERP => Some(Self::Interpreter),
            elf::PT_DYNAMIC => Some(Self::Dynamic),
            elf::PT_NOTE | elf::PT_GNU_PROPERTY => Some(Self::Notes),
            elf::PT_MIPS_REGINFO | elf::PT_MIPS_ABIFLAGS if file.is_mips() => Some(Self::MipsInfo),
            _ => None,
        }
    }
}

pub(crate) struct Table {
    pub role: Role,
    /// Where the table is before the edit, padding included. `None` for a new table.
    pub old_place: Option<Place>,
    pub align: u64,
    /// Its size after the edit. A table of size zero is dropped.
    pub size: u64,
    edited: Option<Vec<u8>>,
}

impl Table {
    pub fn new(role: Role, align: u64) -> Self {
        Self { role, old_place: None, align, size: 0, edited: None }
    }

    pub fn set(&mut self, bytes: Vec<u8>) {
        self.size = bytes.len() as u64;
        self.edited = Some(bytes);
    }

    pub fn is_edited(&self) -> bool {
        self.edited.is_some()
    }

    pub fn bytes<'a>(&'a self, file: &Elf<'a>) -> &'a [u8] {
        self.edited.as_deref().unwrap_or_else(|| file.bytes(self.offsets()))
    }

    /// The bytes of the file that the table takes before the edit.
    pub fn offsets(&self) -> Range<Offset> {
        self.old_place.unwrap_or_default().offsets()
    }
}

/// A position within a table, which follows the table when it moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anchor {
    pub table: usize,
    pub skip: u64,
}

/// The program headers are always the first table.
pub(crate) const PROGRAM_HEADERS: usize = 0;

/// Lists a file's tables. They do not overlap.
pub(crate) fn inventory(file: &Elf, original: Option<&Original>) -> Result<Vec<Table>> {
    let word = file.format.word() as u64;
    let mut tables = Vec::new();
    let mut add = |role, place: Option<Place>, align| {
        tables.extend(place.map(|old_place| Table {
            old_place: Some(old_place),
            size: old_place.size,
            ..Table::new(role, align)
        }));
    };
    add(Role::ProgramHeaders, Some(program_headers(file)), word);
    let is_fence = |section: &Section| {
        section.size == FENCE_SIZE && file.section_name(section) == Some(FENCE_NAME.as_bytes())
    };
    for fence in file.sections.iter().filter(|section| is_fence(section)).take(MAX_FENCES) {
        add(Role::Fence, place_of(file, fence), 1);
    }
    // A note that a symbol names is data too, and stays where it is.
    let symbols = original.map(|original| original.symbols.list).unwrap_or_default();
    let is_named = |place: Place| {
        symbols
            .iter()
            .any(|symbol| symbol.is_data() && place.addresses().contains(&Address(symbol.value)))
    };
    for (role, place, align) in described_by_segments(file) {
        if role != Role::Notes || !(is_named(place) || code_may_read(file, place, align)) {
            add(role, Some(place), align);
        }
    }
    if let Some(Original { dynamic, symbols, versions, dynamic_copy }) = original {
        add(Role::Dynamic, Some(dynamic.place), word);
        add(Role::OriginalDynamic, *dynamic_copy, word);
        add(Role::GnuHash, symbols.gnu_hash.as_ref().map(|hash| hash.place), word);
        add(Role::SysvHash, symbols.sysv_hash.as_ref().map(|hash| hash.place), word);
        add(Role::Symbols, symbols.place, word);
        // The section outlives DT_VERSYM, for patchelf.
        let unused =
            || place_of(file, file.sections.iter().find(|s| s.kind == elf::SHT_GNU_VERSYM)?);
        add(Role::SymbolVersions, symbols.versions_place.or_else(unused), 2);
        add(Role::VersionNeeds, versions.needs_place, word);
        add(Role::VersionDefinitions, versions.definitions_place, word);
        for relocations in &symbols.relocations {
            add(Role::Relocations, Some(relocations.place), word);
        }
        add(Role::Strings, Some(dynamic.strings_place), 1);
    }

    for table in &mut tables[PROGRAM_HEADERS + 1..] {
        take_in_padding(file, table);
    }
    // An edit may overwrite all of a table's bytes, so no other section may start among them.
    for table in
        tables.iter().filter(|table| !matches!(table.role, Role::Notes | Role::Relocations))
    {
        let inside = table.offsets().start + 1..table.offsets().end;
        if file
            .sections
            .iter()
            .any(|section| section.has_contents() && inside.contains(&section.offset))
        {
            return Err(malformed(format!(
                "another section starts within its {}",
                table.role.label()
            )));
        }
    }
    let mut taken: Vec<_> =
        tables.iter().map(|table| (table.offsets(), table.role.label())).collect();
    taken.push((Offset(0)..Offset(file.size_of::<crate::elf::Header>()), "file header"));
    taken.push((file.section_table(), "section headers"));
    taken.retain(|(range, _)| !range.is_empty());
    taken.sort_by_key(|(range, _)| range.start);
    match taken.windows(2).find(|pair| overlap(&pair[0].0, &pair[1].0)) {
        Some(pair) => Err(malformed(format!("its {} and its {} overlap", pair[0].1, pair[1].1))),
        None => Ok(tables),
    }
}

/// Whether code may read one of the notes at `place` by its address. That takes a note of the
/// program's own, which `.symtab` names unless the file is stripped.
fn code_may_read(file: &Elf, place: Place, align: u64) -> bool {
    // The program headers grow only into the first PT_LOAD.
    let first = file.loads().next().map(Segment::place).unwrap_or_default();
    if !overlap(&first.offsets(), &place.offsets())
        || notes::are_from_toolchains(file.format, file.bytes(place.offsets()), align)
    {
        return false;
    }
    let is_symbols = |section: &&Section| section.kind == elf::SHT_SYMTAB && section.has_contents();
    let Some(table) = file.sections.iter().find(is_symbols) else { return true };
    let mut symbols = file.format.decode_all::<Sym>(file.bytes(table.place().offsets()));
    symbols
        .any(|symbol| symbol.may_name_data() && place.addresses().contains(&Address(symbol.value)))
}

/// The place of a section, if a PT_LOAD maps it to its address.
fn place_of(file: &Elf, section: &Section) -> Option<Place> {
    let place = section.is_loaded().then(|| section.place())?;
    file.locate(place.address, place.size, "").ok().filter(|&mapped| mapped == place)
}

fn program_headers(file: &Elf) -> Place {
    let range = file.segment_table();
    let load = file.loads().map(Segment::place).find(|load| load.offsets().contains(&range.start));
    let address = load.map_or(Address(0), |load| load.address + (range.start - load.offset));
    Place { offset: range.start, address, size: range.end - range.start }
}

/// The loaded tables that only a program header points to.
fn described_by_segments(file: &Elf) -> Vec<(Role, Place, u64)> {
    let mut segments: Vec<_> =
        file.segments.iter().filter(|s| s.file_size > 0).map(|s| file.narrowed(s)).collect();
    segments.sort_by_key(|segment| (segment.offset, std::cmp::Reverse(segment.file_size)));
    let mut found: Vec<(Role, Place, u64)> = Vec::new();
    for segment in segments {
        let role = Role::of_segment(file, segment.kind);
        let Some(role @ (Role::Interpreter | Role::Notes | Role::MipsInfo)) = role else {
            continue;
        };
        let place = segment.place();
        if file.locate(place.address, place.size, "").ok() != Some(place) {
            continue;
        }
        match found.last_mut() {
            // PT_GNU_PROPERTY names bytes that a PT_NOTE names too.
            Some((Role::Notes, outer, _))
                if role == Role::Notes && overlap(&outer.offsets(), &place.offsets()) =>
            {
                outer.size = outer.size.max(place.offsets().end - outer.offset);
            }
            _ if role == Role::Interpreter => found.push((role, place, 1)),
            _ => found.push((role, place, if segment.align >= 8 { 8 } else { 4 })),
        }
    }
    found
}

/// Extends a table to the end of its section, which may be longer than what the loader reads.
fn take_in_padding(file: &Elf, table: &mut Table) {
    let Some(old_place) = &mut table.old_place else { return };
    let longer = |section: &&Section| {
        section.is_loaded() && section.offset == old_place.offset && section.size > old_place.size
    };
    let Some(section) = file.sections.iter().find(longer) else { return };
    // A linker script may gather a table and data in one section, which then cannot move.
    if section.kind != elf::SHT_PROGBITS && file.locate(old_place.address, section.size, "").is_ok()
    {
        (old_place.size, table.size) = (section.size, section.size);
    }
}

/// The table that holds all of `range`.
pub(crate) fn anchor(tables: &[Table], range: Range<Offset>) -> Option<Anchor> {
    let holds =
        |table: &Table| table.offsets().contains(&range.start) && range.end <= table.offsets().end;
    let table = tables.iter().position(holds)?;
    Some(Anchor { table, skip: range.start - tables[table].offsets().start })
}

//! The edited file's tables and headers, before they are given offsets and addresses.

use std::ops::Range;

use object::elf;

use super::entry::Entry;
use super::original::Original;
use super::tables::{self, ALIGN, Anchor, Role, Table};
use crate::elf::{Elf, Header, Offset, Place, Section, Segment, overlap, uncovered};
use crate::error::{Error, Result};

/// A program or section header. If it describes a movable table, `anchor` points into that table.
#[derive(Clone, Copy)]
pub(crate) struct Anchored<T> {
    pub header: T,
    pub anchor: Option<Anchor>,
}

pub(crate) struct Draft<'a> {
    pub header: Header,
    pub tables: Vec<Table>,
    /// The program headers, without PT_NULL slots and without the annex.
    pub segments: Vec<Anchored<Segment>>,
    pub sections: Vec<Anchored<Section>>,
    /// The new contents of `.shstrtab`, if a name was added.
    pub section_names: Option<Vec<u8>>,
    pub dynamic: Vec<Entry<'a>>,
    /// The annex that an earlier edit added. This edit lays it out again.
    pub annex: Option<Segment>,
}

impl<'a> Draft<'a> {
    pub fn new(file: &Elf<'a>, original: Option<&Original>) -> Result<Self> {
        let tables = tables::inventory(file, original)?;
        let segments =
            file.segments.iter().filter(|segment| segment.kind != elf::PT_NULL).map(|header| {
                let header = file.narrowed(header);
                let anchor = match Role::of_segment(file, header.kind) {
                    Some(Role::ProgramHeaders) => {
                        Some(Anchor { table: tables::PROGRAM_HEADERS, skip: 0 })
                    }
                    Some(role) => tables::anchor(&tables, header.place().offsets())
                        .filter(|a| tables[a.table].role == role),
                    None => None,
                };
                Anchored { header, anchor }
            });
        let sections = file.sections.iter().map(|&header| {
            let anchor =
                header.has_contents().then(|| tables::anchor(&tables, header.place().offsets()));
            Anchored { header, anchor: anchor.flatten() }
        });
        let mut draft = Self {
            header: file.header,
            segments: segments.collect(),
            sections: sections.collect(),
            tables,
            section_names: None,
            dynamic: Vec::new(),
            annex: None,
        };
        draft.annex = draft.find_annex(file);
        draft.segments.retain(|segment| Some(segment.header) != draft.annex);
        Ok(draft)
    }

    pub fn index_of(&self, role: Role) -> Option<usize> {
        self.tables.iter().position(|table| table.role == role)
    }

    /// Gives new contents to the table that the file has at `place`.
    pub fn replace(&mut self, place: Option<Place>, bytes: Vec<u8>) {
        let offset = place.map(|place| place.offset);
        let starts_there = |table: &&mut Table| table.old_place.map(|old| old.offset) == offset;
        // An empty table may start at the same offset as another.
        let is_empty = place.is_none_or(|place| place.size == 0);
        let is_other = |table: &&mut Table| table.offsets().is_empty() != is_empty;
        if let Some(table) = self.tables.iter_mut().filter(starts_there).min_by_key(is_other) {
            table.set(bytes);
        }
    }

    pub fn add_table(&mut self, table: Table) -> Anchor {
        self.tables.push(table);
        Anchor { table: self.tables.len() - 1, skip: 0 }
    }

    /// A count of SHN_LORESERVE or more would need extended section numbering.
    pub fn has_section_room(&self) -> bool {
        self.sections.len() + 1 < 0xff00
    }

    /// Describes a new table with a section, since `strip` keeps only what is in one.
    pub fn add_section(&mut self, file: &Elf, header: Section, anchor: Anchor) -> Result<()> {
        if !self.has_section_room() {
            return Err(Error::Unsupported(
                "has too many sections to add one; strip it first".into(),
            ));
        }
        if !file.sections.is_empty() {
            self.sections.push(Anchored { header, anchor: Some(anchor) });
        }
        Ok(())
    }

    /// The offset of `name` in `.shstrtab`. The name is added if it is missing.
    pub fn section_name(&mut self, file: &Elf, name: &str) -> u32 {
        let Some(names) = self.section_names(file) else { return 0 };
        let (name, end) = ([name.as_bytes(), b"\0"].concat(), names.len());
        let found = memchr::memmem::find(names, &name);
        if found.is_none() {
            self.section_names = Some([names, &name].concat());
        }
        found.unwrap_or(end) as u32
    }

    pub fn section_names<'s>(&'s self, file: &Elf<'s>) -> Option<&'s [u8]> {
        let stored = file.bytes(file.sections[file.section_names()?].place().offsets());
        Some(self.section_names.as_deref().unwrap_or(stored))
    }

    pub fn in_annex(&self, table: &Table) -> bool {
        self.annex.is_some_and(|annex| overlap(&annex.place().offsets(), &table.offsets()))
    }

    /// Whether an earlier edit has moved a table from where the linker put it, so that no code knows
    /// its address. patchelf gives a program at a fixed address a writable first PT_LOAD for such
    /// tables, and no linker makes one that has neither code nor data.
    pub fn is_displaced(&self, file: &Elf, table: &Table) -> bool {
        let is_patchelfs = |load: &Segment| {
            let range = load.place().offsets();
            load.has(elf::PF_W)
                && overlap(&range, &table.offsets())
                && !file.sections.is_empty()
                && !self.is_pinned(file, &range, Some(load), file.section_names())
        };
        self.in_annex(table)
            || file.loads().filter(|load| load.offset == Offset(0)).any(is_patchelfs)
    }

    /// Whether `load` holds no section, but some of the letters with which patchelf overwrites what
    /// it moves away, or the section headers that it puts there.
    pub fn is_abandoned(&self, file: &Elf, load: &Segment) -> bool {
        let is_within = |section: &Section| {
            section.flags.0 & elf::SHF_ALLOC.0 != 0 && load.memory().contains(&section.address)
        };
        let range = load.place().offsets();
        let bytes = file.bytes(range.clone());
        !file.sections.is_empty()
            && !file.sections.iter().any(is_within)
            && (overlap(&range, &file.section_table())
                || bytes.iter().any(|byte| matches!(byte, b'X' | b'Z'))
                || has_old_section_headers(file, bytes))
    }

    /// Whether a header says that `range`, within `load`, holds something that cannot move. The
    /// section with the index `movable` does not count.
    pub fn is_pinned(
        &self,
        file: &Elf,
        range: &Range<Offset>,
        load: Option<&Segment>,
        movable: Option<usize>,
    ) -> bool {
        let touches = |place: Place| overlap(&place.offsets(), range);
        let sections = self.sections.iter().zip(&file.sections).enumerate();
        let sections = sections
            .filter_map(|(index, pair)| (Some(index) != movable).then_some(pair))
            .filter(|(_, s)| s.has_contents() && touches(s.place()));
        let mut segments =
            self.segments.iter().filter(|s| s.anchor.is_none() && Some(&s.header) != load);
        // Code finds a section whose name is a C identifier through `__start_NAME`.
        let is_addressed =
            |section| file.section_name(section).is_some_and(|name| !name.contains(&b'.'));
        let mut tables = self.tables.iter().filter(|table| table.role == Role::OriginalDynamic);
        sections.into_iter().any(|(draft, section)| draft.anchor.is_none() || is_addressed(section))
            || segments.any(|segment| touches(segment.header.place()))
            || tables.any(|table| overlap(&table.offsets(), range))
    }

    /// The parts of `range` that no table takes.
    pub fn gaps(&self, range: Range<Offset>) -> Vec<Range<Offset>> {
        let mut taken: Vec<_> = self.tables.iter().map(Table::offsets).collect();
        taken.sort_by_key(|range| range.start);
        uncovered(range, &taken)
    }

    /// The annex is the last PT_LOAD, if that holds nothing but tables. It has no mark, so it is
    /// still recognised after `strip`, and a segment that patchelf added is reused too.
    fn find_annex(&self, file: &Elf) -> Option<Segment> {
        let last =
            file.loads().max_by_key(|load| load.address).filter(|_| file.loads().count() > 1)?;
        let mut inside =
            self.tables.iter().filter(|table| overlap(&table.offsets(), &last.place().offsets()));
        // A segment that holds only the dynamic table may come from the linker.
        let moved_dynamic = self.index_of(Role::OriginalDynamic).is_some();
        let is_added = inside.any(|table| table.role != Role::Dynamic || moved_dynamic);
        (is_added && self.holds_only_tables(file, last)).then_some(*last)
    }

    pub fn holds_only_tables(&self, file: &Elf, load: &Segment) -> bool {
        let range = load.place().offsets();
        let is_padding = |gap: Range<Offset>| match file.bytes(gap) {
            // Without sections, zeros may be data.
            bytes if file.sections.is_empty() => {
                bytes.len() as u64 <= ALIGN && bytes.iter().all(|&byte| byte == 0)
            }
            // patchelf overwrites what it vacates with letters.
            bytes => {
                bytes.iter().all(|byte| matches!(byte, 0 | b'X' | b'Z'))
                    || has_old_section_headers(file, bytes)
            }
        };
        // patchelf puts the section headers in its segment too.
        let mut gaps = self
            .gaps(range.clone())
            .into_iter()
            .flat_map(|gap| uncovered(gap, &[file.section_table()]));
        load.offset > Offset(0)
            && load.file_size == load.memory_size
            && !load.has(elf::PF_X)
            && !self.is_pinned(file, &range, Some(load), None)
            && gaps.all(is_padding)
    }
}

/// Whether `bytes` hold section headers that patchelf has left behind. Every copy starts the header
/// of a section of code alike: with its name, type, flags and address.
fn has_old_section_headers(file: &Elf, bytes: &[u8]) -> bool {
    let is_code = |section: &&Section| section.flags.0 & elf::SHF_EXECINSTR.0 != 0;
    file.sections.iter().find(is_code).is_some_and(|&code| {
        let start = &file.format.encode_all([code])[..8 + 2 * file.format.word()];
        memchr::memmem::find(bytes, start).is_some()
    })
}

/// The inactive section header that replaces a dropped table's. Symbols refer to sections by index,
/// so the header cannot be removed. Its name loses the leading dot, because other tools recognise
/// these tables by name. An empty section would not do: GNU `strip` can take one for part of PT_INTERP.
pub(crate) fn retired(section: Section) -> Section {
    Section { name: section.name.saturating_add(1), ..Section::default() }
}

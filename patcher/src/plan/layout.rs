//! Where each table goes. "Placement" in docs/architecture.md gives the reasons.
//!
//! A table stays at home until it outgrows its room. Then it goes into the annex, one PT_LOAD
//! behind everything else. The program headers grow in place, and push the tables behind them out.

use std::ops::Range;

use object::elf;

use super::draft::Draft;
use super::site::{Site, Step};
use super::tables::{PROGRAM_HEADERS, Role};
use crate::elf::{Elf, Offset, Place, Section, Segment, limits, overlap};
use crate::error::Result;

/// No table needs more.
pub(crate) const ALIGN: u64 = 8;

#[derive(Clone)]
pub(crate) struct Layout {
    /// The place of each of the draft's tables. A dropped table has none.
    pub places: Vec<Option<Place>>,
    /// The segments that hold the tables that are away from home.
    pub loads: Vec<Segment>,
    pub sections_offset: Offset,
    /// Where the sections' names go, if they move.
    pub section_names: Option<Offset>,
    /// Appended data that is to be copied, and where to.
    pub payload: Option<(Range<Offset>, Offset)>,
    pub end: Offset,
}

pub(crate) struct Request {
    pub page_size: u64,
    pub spare_header: bool,
    pub is_library: bool,
}

impl Layout {
    pub fn new(file: &Elf, draft: &Draft, request: &Request) -> Result<Self> {
        let moves = Moves::decide(file, draft, request.spare_header)?;
        let mut sizes: Vec<u64> = draft.tables.iter().map(|table| table.size).collect();
        sizes[PROGRAM_HEADERS] = moves.header_count * file.size_of::<Segment>();
        let homes = draft.tables.iter().zip(&sizes);
        let mut layout = Self {
            places: homes
                .map(|(table, &size)| Some(table.home?.part(0, size)).filter(|_| size > 0))
                .collect(),
            loads: Vec::new(),
            sections_offset: file.header.sections_offset,
            section_names: None,
            payload: None,
            end: file.end(),
        };
        if moves.sections {
            layout.sections_offset =
                layout.append(draft.sections.len() as u64 * file.size_of::<Section>());
        }

        let mut payload = file.described_end()..file.end();
        // Only an annex at the very end can change size. The sections' names and the copy of a
        // payload do not count, since they can follow it.
        let names = file.section_names().map(|index| file.sections[index].place().offsets());
        let trailer = draft
            .annex
            .and_then(|annex| names.filter(|names| names.start == annex.place().offsets().end));
        let last = draft.annex.filter(|annex| {
            let end = trailer.as_ref().unwrap_or(&annex.place().offsets()).end;
            layout.end == file.end() && end == payload.start
        });
        let twin = last.and_then(|annex| payload_before(file, annex.offset, &payload));
        let elastic = twin.is_some();
        payload = twin.unwrap_or(payload);

        let packed = Packed::new(draft, &moves.away, &sizes);
        if packed.size > 0 {
            let step = match (moves.away[PROGRAM_HEADERS], request.is_library) {
                (true, false) => Step::Required,
                // Whoever wants a spare header is about to shift the file, and would lose the step.
                (_, true) if payload.is_empty() && !request.spare_header => {
                    Step::Within((file.end().0 / 64).clamp(16 << 10, limits::PADDING.most))
                }
                _ => Step::Within(0),
            };
            let site = Site::new(file, draft.segments.iter().map(|s| s.header), request.page_size)?;
            let reused = draft.annex.filter(|annex| {
                (elastic || packed.size <= annex.file_size) && site.suits(annex, step)
            });
            let place = match reused {
                Some(annex) => site.check(annex.place().part(0, packed.size))?,
                None => site.find(layout.end, packed.size, step)?,
            };
            if elastic || reused.is_none() {
                layout.end = place.offsets().end;
            }
            layout.load(file, draft, &packed, place, site.page_size);
        } else if let Some(annex) = last.filter(|_| elastic) {
            layout.end = annex.offset;
        }

        // patchelf fails on a program at a fixed address unless some section follows the tables.
        let ends_the_file = elastic || layout.end != file.end();
        let names_follow = trailer.is_some() || file.header.kind == elf::ET_EXEC;
        if draft.section_names.is_some() || ends_the_file && names_follow {
            layout.append_section_names(file, draft);
        }

        // The payload stays at its offset, and a copy of it ends the file.
        let was_at = Offset(file.end().0 - (payload.end - payload.start));
        if !payload.is_empty() && (elastic || layout.end != file.end()) {
            layout.payload = Some((payload.clone(), layout.end)).filter(|_| layout.end != was_at);
            layout.end = layout.end + (payload.end - payload.start);
        }
        Ok(layout)
    }

    /// This layout with some tables, and all headers, in one more segment behind `start`.
    pub fn staged(
        &self,
        file: &Elf,
        draft: &Draft,
        mut away: Vec<bool>,
        start: Offset,
    ) -> Result<Self> {
        let mut sizes: Vec<u64> =
            self.places.iter().map(|place| place.map_or(0, |place| place.size)).collect();
        sizes[PROGRAM_HEADERS] += file.size_of::<Segment>();
        away[PROGRAM_HEADERS] = true;
        for (away, table) in away.iter_mut().zip(&draft.tables) {
            *away = (*away || table.role == Role::Dynamic) && table.role != Role::OriginalDynamic;
        }
        let packed = Packed::new(draft, &away, &sizes);
        let site =
            Site::new(file, draft.segments.iter().map(|s| s.header).chain(self.loads.clone()), 0)?;
        let place = site.find(start, packed.size, Step::Within(limits::PADDING.most))?;

        let mut staged = Self { end: place.offsets().end, ..self.clone() };
        staged.load(file, draft, &packed, place, site.page_size);
        if self.section_names.is_some() {
            staged.append_section_names(file, draft);
        }
        if !draft.sections.is_empty() {
            staged.sections_offset =
                staged.append(draft.sections.len() as u64 * file.size_of::<Section>());
        }
        Ok(staged)
    }

    pub fn moves_headers(&self, file: &Elf) -> bool {
        self.places[PROGRAM_HEADERS]
            .is_some_and(|place| place.offset != file.header.segments_offset)
    }

    fn append(&mut self, size: u64) -> Offset {
        let offset = self.end.align_up(ALIGN);
        self.end = offset + size;
        offset
    }

    fn append_section_names(&mut self, file: &Elf, draft: &Draft) {
        if let Some(names) = draft.section_names(file) {
            self.section_names = Some(self.end);
            self.end = self.end + names.len() as u64;
        }
    }

    /// Adds the segment that holds `packed`, at `place`.
    fn load(&mut self, file: &Elf, draft: &Draft, packed: &Packed, place: Place, align: u64) {
        let mut flags = elf::PF_R;
        for &(table, skip, size) in &packed.tables {
            self.places[table] = Some(place.part(skip, size));
            // The loader writes to the dynamic table, unless its header says not to.
            if let (Role::Dynamic, Some(header)) =
                (draft.tables[table].role, file.segment(elf::PT_DYNAMIC))
            {
                flags.0 |= header.flags.0 & elf::PF_W.0;
            }
        }
        self.loads
            .push(Segment { kind: elf::PT_LOAD, flags, align, ..Segment::default() }.at(place));
    }
}

/// The original of the payload, if `payload` is the copy that an earlier edit put behind `annex`.
fn payload_before(file: &Elf, annex: Offset, payload: &Range<Offset>) -> Option<Range<Offset>> {
    if payload.is_empty() {
        return Some(payload.clone());
    }
    let unpadded =
        |bytes: &[u8]| bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let (before, copy) = (file.bytes(Offset(0)..annex), file.bytes(payload.clone()));
    let start = unpadded(before).checked_sub(unpadded(copy))?;
    before[start..]
        .starts_with(copy)
        .then(|| Offset(start as u64)..Offset((start + copy.len()) as u64))
}

/// What leaves its place.
struct Moves {
    away: Vec<bool>,
    sections: bool,
    header_count: u64,
}

impl Moves {
    fn decide(file: &Elf, draft: &Draft, spare_header: bool) -> Result<Self> {
        let away = draft.tables.iter().map(|table| {
            table.size > 0
                && (table.home.is_none_or(|home| table.size > home.size) || draft.in_annex(table))
        });
        let mut moves = Self {
            away: away.collect(),
            sections: draft.sections.len() > file.sections.len(),
            header_count: file.segments.len() as u64,
        };
        // Making room for a header may call for an annex, and so for one more header.
        loop {
            let wanted = draft.segments.len()
                + usize::from(spare_header)
                + usize::from(moves.away.contains(&true));
            if wanted as u64 <= moves.header_count {
                return Ok(moves);
            }
            moves.header_count = limits::SEGMENTS.check(wanted as u64)?;
            let table = file.segment_table();
            let room = table.end..table.start + moves.header_count * file.size_of::<Segment>();
            if moves.away[PROGRAM_HEADERS] || !can_be_cleared(file, draft, &room) {
                moves.away[PROGRAM_HEADERS] = true;
                continue;
            }
            moves.sections |= overlap(&file.section_table(), &room);
            for (away, table) in moves.away.iter_mut().zip(&draft.tables) {
                *away |= table.size > 0 && overlap(&table.offsets(), &room);
            }
        }
    }
}

/// Whether `room`, right behind the program headers, holds only what can move.
fn can_be_cleared(file: &Elf, draft: &Draft, room: &Range<Offset>) -> bool {
    let load =
        file.loads().find(|load| load.place().offsets().contains(&file.header.segments_offset));
    let limit = load.map_or(file.described_end(), |load| load.place().offsets().end);
    let in_the_way: Vec<_> =
        draft.tables.iter().filter(|table| overlap(&table.offsets(), room)).collect();
    // A table moves whole, so all of it has to be free to.
    let reach = in_the_way.iter().map(|table| table.offsets().end).fold(room.end, Offset::max);
    if room.end > limit
        || in_the_way.iter().any(|table| table.role == Role::Dynamic)
        || draft.is_pinned(file, &(room.start..reach), load)
    {
        return false;
    }
    // Without sections, bytes are known to be unused only if they are zeros that lead up to a table.
    let is_padding = |gap: &Range<Offset>| {
        gap.end < limit && file.bytes(gap.clone()).iter().all(|&byte| byte == 0)
    };
    !file.sections.is_empty()
        || draft.gaps(room.start..limit).iter().filter(|gap| overlap(gap, room)).all(is_padding)
}

/// Tables laid end to end.
struct Packed {
    /// `(table, bytes before it, size)`.
    tables: Vec<(usize, u64, u64)>,
    size: u64,
}

impl Packed {
    fn new(draft: &Draft, away: &[bool], sizes: &[u64]) -> Self {
        let mut order: Vec<usize> =
            (0..away.len()).filter(|&table| away[table] && sizes[table] > 0).collect();
        // The strings come last, where they grow without moving anything.
        order.sort_by_key(|&table| std::cmp::Reverse(draft.tables[table].align));
        // Where a PT_NOTE or the like starts with the PT_LOAD, llvm-strip gives both its alignment.
        let leads = order.first().is_some_and(|&table| draft.tables[table].role.has_a_segment());
        let mut packed = Self { tables: Vec::new(), size: if leads { ALIGN } else { 0 } };
        for table in order {
            let skip = packed.size.next_multiple_of(draft.tables[table].align);
            packed.tables.push((table, skip, sizes[table]));
            packed.size = skip + sizes[table];
        }
        packed
    }
}

//! Giving each table an offset and an address. The tables that move are packed into the annex.
//! "Placement" in docs/architecture.md gives the reasons.

use std::ops::Range;

use object::elf;

use super::draft::Draft;
use super::moves::{self, Moves};
use super::site::{SameBias, Site};
use super::tables::{ALIGN, PROGRAM_HEADERS, Role, Table};
use super::tail::Tail;
use crate::elf::{Address, Elf, Offset, Place, Section, Segment, limits};
use crate::error::Result;

#[derive(Clone)]
pub(crate) struct Layout {
    /// The place of each of the draft's tables. A dropped table has none.
    pub places: Vec<Option<Place>>,
    /// The PT_LOADs that hold the moved tables.
    pub loads: Vec<Segment>,
    /// The PT_LOADs that are removed because all their tables moved out.
    pub emptied: Vec<Segment>,
    pub sections_offset: Offset,
    /// The new offset of `.shstrtab`, if it moves.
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

impl Request {
    fn same_bias(&self, file: &Elf, holds_headers: bool, tail: &Tail) -> SameBias {
        match self.is_library {
            false if holds_headers => SameBias::Required,
            // A caller that wants a spare header is about to shift offsets, which changes the bias.
            true if tail.payload.is_empty() && !self.spare_header => {
                SameBias::IfPaddingAtMost((file.end().0 / 64).clamp(16 << 10, limits::PADDING.most))
            }
            _ => SameBias::IfPaddingAtMost(0),
        }
    }
}

impl Layout {
    pub fn new(file: &Elf, draft: &mut Draft, request: &Request) -> Result<Self> {
        let moves = Moves::decide(file, draft, request.spare_header)?;
        let draft = &*draft;
        let mut sizes: Vec<u64> = draft.tables.iter().map(|table| table.size).collect();
        sizes[PROGRAM_HEADERS] = moves.header_count * file.size_of::<Segment>();
        let tables = draft.tables.iter().zip(&sizes);
        let mut layout = Self {
            places: tables
                .map(|(table, &size)| Some(table.old_place?.part(0, size)).filter(|_| size > 0))
                .collect(),
            loads: Vec::new(),
            emptied: moves::emptied(file, draft, &moves.moved),
            sections_offset: file.header.sections_offset,
            section_names: None,
            payload: None,
            end: file.end(),
        };
        if let (Some(fence), Some(headers)) = (moves.fence, layout.places[PROGRAM_HEADERS]) {
            layout.places[fence] = Some(headers.part(headers.size, sizes[fence]));
        }
        if let (Some((notes, offset)), Some(headers)) =
            (moves.build_id, layout.places[PROGRAM_HEADERS])
        {
            layout.places[notes] = Some(headers.part(offset - headers.offset, sizes[notes]));
        }
        let tail = Tail::of(file, draft.annex);
        // What an earlier edit put at the end is overwritten, unless something must go before it.
        let rewound = tail.ours_from.filter(|_| !moves.sections);
        layout.end = rewound.unwrap_or(file.end());
        if moves.sections {
            layout.append_section_headers(file, draft);
        }

        let previous_end = moves.moved[PROGRAM_HEADERS].then(|| layout.end_of_loaded_bytes(draft));
        let skew = previous_end.map_or(0, |end| end.0 % ALIGN);
        let packed = Packed::new(draft, &moves.moved, &sizes, skew);
        if packed.size > 0 {
            let same_bias = request.same_bias(file, moves.moved[PROGRAM_HEADERS], &tail);
            let segments = draft.segments.iter().map(|segment| segment.header);
            let mut site = Site::new(file, segments, request.page_size)?;
            if let Some(end) = previous_end {
                site.hold_headers_behind(end);
            }
            let has_room = |annex: &Segment| rewound.is_some() || packed.size <= annex.file_size;
            let place =
                match draft.annex.filter(|annex| has_room(annex) && site.suits(annex, same_bias)) {
                    Some(annex) => site.check(annex.place().part(0, packed.size))?,
                    None => site.find(layout.free_from(file, draft), packed.size, same_bias)?,
                };
            layout.end = layout.end.max(place.offsets().end);
            layout.load(file, draft, &packed, place, site.page_size);
        }

        let names_move = draft.section_names.is_some() || moves.section_names;
        if rewound.is_some() || layout.end != file.end() || names_move {
            if names_move || tail.has_names {
                layout.append_section_names(file, draft);
            }
            layout.append_payload(file, tail.payload);
        }
        Ok(layout)
    }

    /// This layout with the `moved` tables and all headers in one more segment, behind `start`.
    pub fn staged(
        &self,
        file: &Elf,
        draft: &Draft,
        mut moved: Vec<bool>,
        start: Offset,
    ) -> Result<Self> {
        let mut sizes: Vec<u64> =
            self.places.iter().map(|place| place.map_or(0, |place| place.size)).collect();
        sizes[PROGRAM_HEADERS] += file.size_of::<Segment>();
        moved[PROGRAM_HEADERS] = true;
        for (moved, table) in moved.iter_mut().zip(&draft.tables) {
            *moved = (*moved || table.role == Role::Dynamic) && table.role != Role::OriginalDynamic;
        }
        let packed = Packed::new(draft, &moved, &sizes, 0);
        let site =
            Site::new(file, draft.segments.iter().map(|s| s.header).chain(self.loads.clone()), 0)?;
        let place =
            site.find(start, packed.size, SameBias::IfPaddingAtMost(limits::PADDING.most))?;

        let mut staged = Self { end: place.offsets().end, ..self.clone() };
        staged.load(file, draft, &packed, place, site.page_size);
        if self.section_names.is_some() {
            staged.append_section_names(file, draft);
        }
        if !draft.sections.is_empty() {
            staged.append_section_headers(file, draft);
        }
        Ok(staged)
    }

    pub fn moves_headers(&self, file: &Elf) -> bool {
        self.places[PROGRAM_HEADERS]
            .is_some_and(|place| place.offset != file.header.segments_offset)
    }

    /// The address at which the file bytes of the PT_LOADs that stay end.
    fn end_of_loaded_bytes(&self, draft: &Draft) -> Address {
        let segments = draft.segments.iter().map(|segment| segment.header);
        let loads =
            segments.filter(|it| it.is_load() && it.file_size > 0 && !self.emptied.contains(it));
        loads.map(|load| load.place().addresses().end).fold(Address(0), Address::max)
    }

    /// Where more can be appended. patchelf adds a section header to a program at a fixed address
    /// without looking at what follows the others, so room is left for one.
    fn free_from(&self, file: &Elf, draft: &Draft) -> Offset {
        if file.header.kind != elf::ET_EXEC || draft.sections.is_empty() {
            return self.end;
        }
        let slots = draft.sections.len() as u64 + 1;
        self.end.max(self.sections_offset + slots * file.size_of::<Section>())
    }

    fn append_section_headers(&mut self, file: &Elf, draft: &Draft) {
        self.sections_offset = self.end.align_up(ALIGN);
        self.end = self.sections_offset + draft.sections.len() as u64 * file.size_of::<Section>();
    }

    /// The payload stays at its offset, and a copy of it ends the file.
    fn append_payload(&mut self, file: &Elf, payload: Range<Offset>) {
        let start = self.end;
        self.end = start + (payload.end - payload.start);
        let is_there = self.end == file.end();
        self.payload = (!payload.is_empty() && !is_there).then_some((payload, start));
    }

    fn append_section_names(&mut self, file: &Elf, draft: &Draft) {
        if let Some(names) = draft.section_names(file) {
            let start = self.free_from(file, draft);
            self.section_names = Some(start);
            self.end = start + names.len() as u64;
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

/// Tables laid end to end.
struct Packed {
    /// `(table, bytes before it, size)`.
    tables: Vec<(usize, u64, u64)>,
    size: u64,
}

impl Packed {
    /// The segment will start `skew` bytes past an aligned address.
    fn new(draft: &Draft, moved: &[bool], sizes: &[u64], skew: u64) -> Self {
        let mut order: Vec<usize> =
            (0..moved.len()).filter(|&table| moved[table] && sizes[table] > 0).collect();
        // The strings come last, where they grow without moving anything but a fence.
        order.sort_by_key(|&table| {
            let Table { role, align, .. } = draft.tables[table];
            (role == Role::Fence, std::cmp::Reverse(align))
        });
        // Where a PT_NOTE or the like starts with the PT_LOAD, llvm-strip gives both its alignment.
        let leads = order.first().is_some_and(|&table| draft.tables[table].role.has_a_segment());
        let mut packed = Self { tables: Vec::new(), size: if leads { ALIGN - skew } else { 0 } };
        for table in order {
            let skip = (skew + packed.size).next_multiple_of(draft.tables[table].align) - skew;
            packed.tables.push((table, skip, sizes[table]));
            packed.size = skip + sizes[table];
        }
        packed
    }
}

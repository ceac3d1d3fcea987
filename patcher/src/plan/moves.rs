//! Deciding what has to leave its place.
//!
//! A table stays at home until it outgrows its room. The program headers grow in place, and push
//! the tables behind them out.

use std::ops::Range;

use super::draft::Draft;
use super::tables::{PROGRAM_HEADERS, Role, Table};
use crate::elf::{Elf, Offset, Segment, limits, overlap};
use crate::error::Result;

/// What leaves its place.
pub(crate) struct Moves {
    /// Whether each of the draft's tables goes into the annex.
    pub away: Vec<bool>,
    /// Whether the section headers go to the end.
    pub sections: bool,
    /// How many program headers there will be.
    pub header_count: u64,
}

impl Moves {
    pub fn decide(file: &Elf, draft: &Draft, spare_header: bool) -> Result<Self> {
        let away = draft.tables.iter().map(|table| {
            table.size > 0
                && (table.home.is_none_or(|home| table.size > home.size) || draft.in_annex(table))
        });
        let mut moves = Self {
            away: away.collect(),
            sections: draft.sections.len() > file.sections.len()
                || draft
                    .annex
                    .is_some_and(|annex| overlap(&annex.place().offsets(), &file.section_table())),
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

/// The segments that held only tables, all of which are leaving. `strip` would misalign them.
pub(crate) fn emptied(file: &Elf, draft: &Draft, away: &[bool]) -> Vec<Segment> {
    let is_emptied = |load: &Segment| {
        let is_inside = |table: &Table| overlap(&table.offsets(), &load.place().offsets());
        let mut inside =
            draft.tables.iter().zip(away).filter(|(table, _)| is_inside(table)).peekable();
        inside.peek().is_some()
            && inside.all(|(table, &away)| away || table.size == 0)
            && draft.holds_only_tables(file, load)
    };
    draft
        .segments
        .iter()
        .map(|segment| segment.header)
        .filter(Segment::is_load)
        .filter(is_emptied)
        .collect()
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

//! What a file ends with. An earlier edit leaves the annex there, then maybe the sections' names,
//! then a copy of any appended data.

use std::ops::Range;

use crate::elf::{Elf, Offset, Segment};

pub(crate) struct Tail {
    /// Where the annex starts, if all from there on is ours to write anew.
    pub ours_from: Option<Offset>,
    /// Whether the sections' names follow the annex.
    pub has_names: bool,
    /// The appended data, at the offset that it keeps.
    pub payload: Range<Offset>,
}

impl Tail {
    pub fn of(file: &Elf, annex: Option<Segment>) -> Self {
        let payload = file.described_end()..file.end();
        let Some(annex) = annex.map(|annex| annex.place().offsets()) else {
            return Self { ours_from: None, has_names: false, payload };
        };
        let names = file.section_names().map(|index| file.sections[index].place().offsets());
        let names = names.filter(|names| names.start == annex.end);
        let is_last = names.as_ref().unwrap_or(&annex).end == payload.start;
        let original = is_last.then(|| original_of(file, &payload, annex.start)).flatten();
        Self {
            ours_from: original.is_some().then_some(annex.start),
            has_names: names.is_some(),
            payload: original.unwrap_or(payload),
        }
    }
}

/// Where the bytes of `copy` are too, with only padding between them and `annex`.
fn original_of(file: &Elf, copy: &Range<Offset>, annex: Offset) -> Option<Range<Offset>> {
    if copy.is_empty() {
        return Some(copy.clone());
    }
    let unpadded =
        |bytes: &[u8]| bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let (before, copy) = (file.bytes(Offset(0)..annex), file.bytes(copy.clone()));
    let start = unpadded(before).checked_sub(unpadded(copy))?;
    before[start..]
        .starts_with(copy)
        .then(|| Offset(start as u64)..Offset((start + copy.len()) as u64))
}

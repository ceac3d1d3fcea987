//! Storing the dynamic table.
//!
//! It stays where the linker put it, under RELRO, for as long as it has spare slots. When it has to
//! move, code that reads `_DYNAMIC` still looks at the old address, so a copy is kept up to date
//! there. The moved table ends with two more DT_NULL entries, whose values nobody else reads: the
//! address and the size of that copy.

use foldhash::HashSet;
use object::elf;

use super::draft::Draft;
use super::linkage::{Entry, Value};
use super::tables::{Role, Table};
use crate::elf::dynamic::{Dyn, Dynamic};
use crate::elf::{Address, Elf, Place, Section};
use crate::error::Result;

const HOME_SLOTS: usize = 2;

/// The copy at `_DYNAMIC` that a moved table points to.
pub(crate) fn recorded_home(file: &Elf, dynamic: &Dynamic) -> Option<Place> {
    let slots = |place: Place| file.format.decode_all::<Dyn>(file.bytes(place.offsets()));
    let count = slots(dynamic.place).len();
    let first = count.checked_sub(HOME_SLOTS).filter(|&first| first > dynamic.entries.len())?;
    let [address, size] = slots(dynamic.place).skip(first).collect::<Vec<_>>()[..] else {
        return None;
    };
    let home = file.locate(Address(address.value), size.value, "").ok()?;
    let is_a_table = slots(home).any(|entry| entry.tag == elf::DT_STRTAB)
        && slots(home).last().is_some_and(|entry| entry.tag == elf::DT_NULL);
    (address.tag == elf::DT_NULL && size.tag == elf::DT_NULL && is_a_table).then_some(home)
}

pub(crate) fn store<'a>(file: &Elf, entries: Vec<Entry<'a>>, draft: &mut Draft<'a>) -> Result<()> {
    let Some(index) = draft.index_of(Role::Dynamic) else { return Ok(()) };
    let size = |extra: usize| (entries.len() + 1 + extra) as u64 * file.size_of::<Dyn>();
    let table = &draft.tables[index];
    if draft.index_of(Role::OriginalDynamic).is_some() {
        draft.tables[index].size = table.size.max(size(HOME_SLOTS));
    } else if draft.in_annex(table) || size(0) <= table.size {
        draft.tables[index].size = table.size.max(size(0));
    } else {
        leave_home(file, index, size(HOME_SLOTS), draft)?;
    }
    draft.dynamic = entries;
    Ok(())
}

fn leave_home(file: &Elf, home: usize, size: u64, draft: &mut Draft) -> Result<()> {
    draft.tables[home].role = Role::OriginalDynamic;
    let mut table = Table::new(Role::Dynamic, draft.tables[home].align);
    table.size = size;
    let anchor = draft.add_table(table);
    for segment in
        draft.segments.iter_mut().filter(|segment| segment.header.kind == elf::PT_DYNAMIC)
    {
        segment.anchor = Some(anchor);
    }
    // The old section keeps its index, so that the symbol `_DYNAMIC` stays within its section.
    let Some(old) =
        draft.sections.iter().position(|s| s.anchor.is_some_and(|anchor| anchor.table == home))
    else {
        return Ok(());
    };
    let header = draft.sections[old].header;
    let name = draft.section_name(file, ".dynamic.orig");
    draft.sections[old].header =
        Section { name, kind: elf::SHT_PROGBITS, link: 0, entry_size: 0, ..header };
    draft.add_section(file, header, anchor)
}

/// The bytes of the table at `place`, given where each table will be.
pub(crate) fn encode(
    file: &Elf,
    draft: &Draft,
    role: Role,
    place: Place,
    places: &[Option<Place>],
) -> Vec<u8> {
    let slot_size = file.size_of::<Dyn>();
    let room = (place.size / slot_size) as usize;
    let left_out = left_out(file, &draft.dynamic, place, room);
    let fitting = draft.dynamic.iter().enumerate().filter(|(i, _)| !left_out.contains(i));
    let fitting = fitting.map(|(_, entry)| entry);
    let slots = (0..).zip(fitting.take(room - 1)).map(|(slot, Entry { tag, value })| Dyn {
        tag: *tag,
        value: match value {
            Value::Word(word) => *word,
            Value::Name(name) => name.offset.unwrap_or_default().into(),
            Value::Pointer(anchor) => {
                (places[anchor.table].unwrap_or_default().address + anchor.skip).0
            }
            Value::Relative(target) => target.0.wrapping_sub((place.address + slot * slot_size).0),
        },
    });
    let mut slots: Vec<Dyn> = slots.collect();
    slots.resize(room, Dyn::default());
    let home = draft.index_of(Role::OriginalDynamic).and_then(|index| places[index]);
    if let (Role::Dynamic, Some(home), [.., address, size]) = (role, home, &mut slots[..]) {
        (address.value, size.value) = (home.address.0, home.size);
    }
    file.format.encode_all(slots)
}

/// The entries that the copy at `_DYNAMIC`, with its `room` slots, does without: names rather than
/// tables' addresses, added names rather than those it has, and needed libraries last.
fn left_out(file: &Elf, entries: &[Entry], home: Place, room: usize) -> HashSet<usize> {
    let excess = (entries.len() + 1).saturating_sub(room);
    if excess == 0 {
        return HashSet::default();
    }
    let present = file.format.decode_all::<Dyn>(file.bytes(home.offsets()));
    let present: HashSet<_> = present.map(|entry| (entry.tag, entry.value)).collect();
    let names = entries.iter().enumerate().filter_map(|(i, entry)| {
        let is_present = present.contains(&(entry.tag, entry.name()?.offset?.into()));
        Some((is_present, entry.tag == elf::DT_NEEDED, i))
    });
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.into_iter().take(excess).map(|(.., i)| i).collect()
}

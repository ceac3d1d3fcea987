//! The dynamic relocation tables, as far as they name symbols.

use std::ops::Range;

use object::elf;

use super::dynamic::Dynamic;
use super::{Elf, Place, overlap};
use crate::error::{Result, malformed};

#[derive(Clone)]
pub(crate) struct Relocations {
    pub place: Place,
    pub entry_size: usize,
    /// The bytes of an entry that hold its symbol's index.
    pub symbol: Range<usize>,
}

impl Relocations {
    pub fn read_all(file: &Elf, dynamic: &Dynamic) -> Result<Vec<Self>> {
        let word = file.format.word();
        let plt_has_addends = dynamic.get(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
        let symbol = match (file.format.wide, file.format.big_endian) {
            (false, false) => 5..8,
            (false, true) => 4..7,
            (true, false) if !file.is_mips() => 12..16,
            // MIPS64 puts the index first in either byte order.
            (true, _) => 8..12,
        };
        let mut tables: Vec<Self> = Vec::new();
        for (start, size, addends) in [
            (elf::DT_REL, elf::DT_RELSZ, false),
            (elf::DT_RELA, elf::DT_RELASZ, true),
            (elf::DT_JMPREL, elf::DT_PLTRELSZ, plt_has_addends),
        ] {
            let (Some(address), Some(size @ 1..)) = (dynamic.address(start), dynamic.get(size))
            else {
                continue;
            };
            let place = file.locate(address, size, "a relocation table")?;
            let entry_size = if addends { 3 * word } else { 2 * word };
            match tables.iter().find(|table| overlap(&table.place.offsets(), &place.offsets())) {
                None => tables.push(Self { place, entry_size, symbol: symbol.clone() }),
                // Some linkers count the PLT's relocations in DT_RELASZ too.
                Some(outer)
                    if outer.place.offset <= place.offset
                        && place.offsets().end <= outer.place.offsets().end => {}
                Some(_) => return Err(malformed("two relocation tables overlap")),
            }
        }
        Ok(tables)
    }

    pub fn symbols<'a>(&self, file: &Elf<'a>) -> impl Iterator<Item = u64> + use<'a> {
        let (format, symbol) = (file.format, self.symbol.clone());
        let entries = file.bytes(self.place.offsets()).chunks_exact(self.entry_size);
        entries.map(move |entry| format.get(&entry[symbol.clone()]))
    }

    /// The table with each symbol index `i` replaced by `new_index[i]`, if that changes it.
    pub fn renumber(&self, file: &Elf, new_index: &[usize]) -> Result<Option<Vec<u8>>> {
        let mut renumbered = None;
        for (entry, old) in self.symbols(file).enumerate() {
            let new = new_index
                .get(old as usize)
                .ok_or_else(|| malformed("a relocation names no symbol"))?;
            if *new as u64 != old {
                let bytes =
                    renumbered.get_or_insert_with(|| file.bytes(self.place.offsets()).to_vec());
                file.format
                    .set(&mut bytes[entry * self.entry_size..][self.symbol.clone()], *new as u64);
            }
        }
        Ok(renumbered)
    }
}

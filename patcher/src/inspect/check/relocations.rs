//! The dynamic relocations.

use goblin::elf::dynamic::*;
use goblin::elf::header::EM_MIPS;
use goblin::elf::{Reloc, RelocSection};

use super::dynamic::{DT_RELR, DT_RELRSZ, Dynamic, name, outside};
use super::verdict::{Checked, Verdict, require};

/// Returns how many symbols the table must hold for these relocations.
pub fn check(dynamic: &mut Dynamic, verdict: &mut Verdict) -> Checked<u64> {
    let image = dynamic.image;
    let ctx = image.ctx;
    // MIPS64 stores the symbol first in either byte order, where goblin expects the type.
    let swapped = image.header.e_machine == EM_MIPS && ctx.is_big() && ctx.is_little_endian();
    let plt_has_addends = dynamic.value(DT_PLTREL) == Some(DT_RELA);

    dynamic.sized_table(DT_RELR, DT_RELRSZ)?;
    let mut symbols = 0;
    for (tag, size_tag, addends) in [
        (DT_REL, DT_RELSZ, false),
        (DT_RELA, DT_RELASZ, true),
        (DT_JMPREL, DT_PLTRELSZ, plt_has_addends),
    ] {
        let bytes = dynamic.sized_table(tag, size_tag)?;
        require!(
            bytes.len().is_multiple_of(Reloc::size(addends, ctx)),
            "relocations",
            "{} is not a whole number of relocations",
            name(size_tag)
        );
        let table = RelocSection::parse(bytes, 0, bytes.len(), addends, ctx);
        for Reloc { r_offset, r_sym, r_type, .. } in &table.map_err(|_| outside(tag))? {
            let (first, second) = (r_sym as u64, u64::from(r_type));
            let (symbol, kind) = if swapped { (second, first) } else { (first, second) };
            if symbol != 0 {
                symbols = symbols.max(symbol + 1);
            }
            if kind != 0 && image.load_at(r_offset).is_none() {
                let message = format_args!("a relocation writes to {r_offset:#x}, in no PT_LOAD");
                verdict.fault("relocations", message);
            }
        }
    }
    Ok(symbols)
}

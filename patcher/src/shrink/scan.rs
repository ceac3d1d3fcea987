//! Looking for references that no table records: addresses that the linker put into x86-64 code,
//! or into the data of a program that is not position-independent.
//!
//! Without decoding the code, any bytes might spell an address in a section that spans a gigabyte.
//! So only an address at or just behind the start of a part counts.

use std::os::unix::fs::FileExt;

use object::elf;

use super::Parts;
use crate::elf::{Address, Place};
use crate::error::{Result, cannot};

/// How far into a part an address still counts.
const NEAR: u64 = 256;
/// Read, not mapped, so that a library's code does not count as our memory.
const CHUNK: u64 = 1 << 18;
/// Chunks overlap by the longest pattern.
const OVERLAP: u64 = 8;

pub(super) fn check(parts: &Parts) -> Result<()> {
    let Parts { source, file, section, references, parts } = parts;
    let fixed = file.header.kind == elf::ET_EXEC;
    let counts = |&(_, target): &(usize, Address)| {
        let after = parts.partition_point(|part| part.address <= target);
        parts[..after].last().is_some_and(|part| target - part.address < NEAR.min(part.size))
    };

    let mut bytes = Vec::new();
    for (index, other) in file.sections.iter().enumerate() {
        let is_code = other.flags.0 & elf::SHF_EXECINSTR.0 != 0;
        let readable = if is_code { file.header.machine == elf::EM_X86_64 } else { fixed };
        if !readable
            || index == section.index
            || other.kind != elf::SHT_PROGBITS
            || !other.is_loaded()
        {
            continue;
        }
        for skip in (0..other.size).step_by(CHUNK as usize) {
            let chunk = other.place().part(skip, (other.size - skip).min(CHUNK + OVERLAP));
            bytes.resize(chunk.size as usize, 0);
            source.input.read_exact_at(&mut bytes, chunk.offset.0).map_err(cannot("read it"))?;
            let found = if is_code {
                let immediates = fixed.then(|| immediates(&bytes)).into_iter().flatten();
                relative(&bytes, chunk).chain(immediates).find(counts)
            } else {
                let words = bytes.chunks_exact(8).map(|word| Address(file.format.get(word)));
                let unknown = |&(at, _): &_| !references.is_pointer(chunk.offset + at as u64);
                (0..).step_by(8).zip(words).filter(counts).find(unknown)
            };
            if let Some((at, _)) = found {
                let what = if is_code { "code" } else { "pointer" };
                let Address(at) = chunk.address + at as u64;
                return Err(section.refuse(format_args!("the {what} at {at:#x} refers into it")));
            }
        }
    }
    Ok(())
}

/// Each `lea disp32(%rip), %r64`, and its target.
fn relative(code: &[u8], place: Place) -> impl Iterator<Item = (usize, Address)> {
    memchr::memchr_iter(0x8d, code).filter_map(move |opcode| {
        let at = opcode.checked_sub(1)?;
        let [0x48 | 0x4c, _, modrm, displacement @ ..] = *code[at..].first_chunk::<7>()? else {
            return None;
        };
        let Address(next) = place.address + (at as u64 + 7);
        let target = next.wrapping_add_signed(i32::from_le_bytes(displacement).into());
        (modrm & 0xc7 == 0x05).then_some((at, Address(target)))
    })
}

/// Each `mov $imm32, %r32`, and its value.
fn immediates(code: &[u8]) -> impl Iterator<Item = (usize, Address)> {
    code.windows(5).enumerate().filter_map(|(at, bytes)| match *bytes {
        [0xb8..=0xbf, a, b, c, d] => Some((at, Address(u32::from_le_bytes([a, b, c, d]).into()))),
        _ => None,
    })
}

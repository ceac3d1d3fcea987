//! Reads a library's soname from its file, which its name need not tell.

use core::ffi::CStr;

use crate::parser;
use crate::sys::File;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const DT_NULL: u64 = 0;
const DT_STRTAB: u64 = 5;
const DT_SONAME: u64 = 14;

/// The DT_SONAME of a 64-bit little-endian library.
pub fn read<'a>(library: &CStr, buffer: &'a mut [u8; 256]) -> Option<&'a CStr> {
    let file = File::open(library)?;
    let [magic, _, _, _, table, _, _, counts] = words(&file, 0)?;
    if !magic.to_le_bytes().starts_with(b"\x7fELF\x02\x01") {
        return None;
    }
    let segments = |wanted| {
        let headers = (0..counts & 0xffff).map_while(|i| words(&file, table.checked_add(i * 56)?));
        headers.filter(move |&[kind, ..]: &[u64; 5]| kind as u32 == wanted)
    };

    let [_, dynamic, _, _, size] = segments(PT_DYNAMIC).next()?;
    let (mut strings, mut soname) = (None, None);
    for offset in (dynamic..dynamic.checked_add(size)?).step_by(16) {
        match words(&file, offset)? {
            [DT_NULL, _] => break,
            [DT_STRTAB, address] => strings = Some(address),
            [DT_SONAME, index] => soname = Some(index),
            _ => {}
        }
        if strings.is_some() && soname.is_some() {
            break;
        }
    }

    let address = strings?.checked_add(soname?)?;
    let offset = segments(PT_LOAD).find_map(|[_, offset, start, _, size]| {
        offset.checked_add(address.checked_sub(start).filter(|&within| within < size)?)
    })?;
    let name = file.read_at(offset, buffer)?;
    // SAFETY: there is a NUL within the slice.
    parser::has(name, 0).then(|| unsafe { CStr::from_ptr(name.as_ptr().cast()) })
}

fn words<const N: usize>(file: &File, offset: u64) -> Option<[u64; N]> {
    let mut words = [[0; 8]; N];
    let complete = file.read_at(offset, words.as_flattened_mut())?.len() == 8 * N;
    complete.then(|| words.map(u64::from_le_bytes))
}

//! What must hold of every edited file, whatever the edit.

use super::readelf::Readelf;
use crate::support::Dir;

/// Runs `elfpatch COMMAND FILE` and judges the result. `command` is split at spaces.
#[track_caller]
pub fn edit(dir: &Dir, command: &str, file: &str) {
    dir.elfpatch(command.split_whitespace().chain([file])).ok();
    assert_sound(dir, file);
}

/// Neither readelf nor `elfpatch check` finds a fault, and any kernel can map the file.
#[track_caller]
pub fn assert_sound(dir: &Dir, file: &str) {
    let read = dir.tool("readelf", ["-W", "--all", file]).ok();
    assert!(read.stderr.is_empty(), "readelf complains of {file}:\n{}", read.stderr);
    dir.elfpatch(["check", file]).ok();

    let elf = Readelf::new(dir, file);
    let loads = elf.segments("LOAD");
    for load in &loads {
        assert_eq!(load.offset % load.align, load.address % load.align, "{file}: misaligned");
    }
    for pair in loads.windows(2) {
        assert!(pair[0].address + pair[0].memory_size <= pair[1].address, "{file}: overlap");
    }
    if let Some(headers) = elf.segments("PHDR").first().filter(|_| elf.interpreter().is_some()) {
        let base = loads[0].address - loads[0].offset;
        let guess = base + elf.header("Start of program headers");
        assert_eq!(headers.address, guess, "{file}: Linux before 5.18 would miss the headers");
    }
}

/// A longer name for a program's interpreter, which does not fit where the old one is.
#[track_caller]
pub fn longer_interpreter(dir: &Dir, program: &str) -> String {
    "/.".repeat(40) + &Readelf::new(dir, program).interpreter().unwrap()
}

/// Makes a little-endian ELF64 file forget its section headers, and cuts off all that no segment
/// holds, as `sstrip` does.
pub fn drop_section_headers(dir: &Dir, file: &str) {
    let loads = Readelf::new(dir, file).segments("LOAD");
    let mut bytes = dir.read(file);
    bytes.truncate(loads.iter().map(|load| load.offset + load.file_size).max().unwrap() as usize);
    bytes[0x28..0x30].fill(0); // e_shoff
    bytes[0x3c..0x40].fill(0); // e_shnum, e_shstrndx
    dir.write(file, bytes);
}

//! A table past a stated limit is refused before it is read, even if the file could hold it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::readelf::Readelf;
use crate::support::Dir;

tests![tables_past_their_limits_are_refused];

fn tables_past_their_limits_are_refused() {
    const FILE_SIZE: u64 = 8 << 30;
    let dir = Dir::new();
    dir.cc("sound.so", "-shared -fPIC @soundness/greeter.c");
    let (elf, sound) = (Readelf::new(&dir, "sound.so"), dir.read("sound.so"));
    let section_size =
        |index: usize| elf.header("Start of section headers") + 64 * index as u64 + 32;
    let symbols = 1 + elf.sections().iter().position(|section| section.name == ".dynsym").unwrap();
    let mut entries = elf.section(".dynamic").step_by(16);
    let strings_size =
        entries.find(|&at| sound[at..at + 8] == 10u64.to_le_bytes()).unwrap() as u64 + 8;

    // Each case overwrites fields of a little-endian ELF64 file: offset, width, value.
    let (e_phnum, e_shnum) = (0x38, 0x3c);
    for (what, fields) in [
        ("program headers", &[(e_phnum, 2, 60_000)][..]),
        ("sections", &[(e_shnum, 2, 0), (section_size(0), 8, 1 << 26)]),
        ("dynamic symbols", &[(section_size(symbols), 8, 24 << 27)]),
        ("bytes of dynamic strings", &[(strings_size, 8, 1u64 << 32)]),
    ] {
        let file = File::options().write(true).open(dir.write("huge.so", &sound)).unwrap();
        file.set_len(FILE_SIZE).unwrap();
        for &(offset, width, value) in fields {
            file.write_all_at(&value.to_le_bytes()[..width], offset).unwrap();
        }
        let refusal = format!("{what}, which is elfpatch's limit");
        dir.elfpatch(["add-needed", "libm.so.6", "huge.so"]).fails(1, &refusal);
        assert_eq!(file.metadata().unwrap().len(), FILE_SIZE);
    }
}

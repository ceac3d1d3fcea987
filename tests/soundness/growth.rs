//! An edit costs the file what it adds, and no more.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use elfpatch_patcher::{Edits, Options, Position, RunPathEdit, patch_file};

use super::chain::{BUILT, Chain, EDITED, HOST};
use super::greeter::assert_takes_greeter;
use super::judge::{assert_sound, longer_interpreter};
use super::readelf::Readelf;
use crate::support::Dir;

tests![
    a_thousand_alternating_edits_stop_growing_the_file,
    a_64_mb_bss_does_not_inflate_the_file,
    a_file_over_4_gb_takes_every_edit,
];

fn size(dir: &Dir, file: &str) -> u64 {
    fs::metadata(dir.path(file)).unwrap().len()
}

fn a_thousand_alternating_edits_stop_growing_the_file() {
    let dir = Dir::new();
    dir.cc("program", "-rdynamic @soundness/hello.c");
    let interpreters =
        [longer_interpreter(&dir, "program"), Readelf::new(&dir, "program").interpreter().unwrap()];

    let mut largest = [0; 10];
    for round in 0..1000 {
        // No name is used twice, so the file cannot get by on keeping them all.
        let (mut edits, name) = (Edits::new(), |round| format!("main_{round:04}"));
        edits.strict(true).set_interpreter(&*interpreters[round % 2]);
        edits.rename_symbol(if round == 0 { "main".into() } else { name(round - 1) }, name(round));
        let directory = format!("/{round:04}").repeat(if round % 2 == 0 { 100 } else { 1 });
        edits.run_path(RunPathEdit::Set(directory.into()));
        match round % 2 {
            0 => edits.add_needed("libm.so.6", Position::First),
            _ => edits.remove_needed("libm.so.6"),
        };
        patch_file(&dir.path("program"), &edits, &Options::new()).unwrap();
        largest[round / 100] = largest[round / 100].max(size(&dir, "program"));
    }
    assert!(largest.iter().all(|&size| size <= largest[0]), "sizes by hundred edits: {largest:?}");
    assert_sound(&dir, "program");
    assert_eq!(dir.exec("program").ok().stdout, "hello\n");
}

fn a_64_mb_bss_does_not_inflate_the_file() {
    for kind in ["-pie", "-no-pie"] {
        let dir = Dir::new();
        dir.cc("program", &format!("{kind} -DBSS=(64<<20) @soundness/hello.c"));
        let before = size(&dir, "program");
        assert_takes_greeter(&dir, "program", "hello\n");
        let after = size(&dir, "program");
        assert!(after < before + 16 * 1024, "grew from {before} to {after} bytes");
    }
}

/// Makes `.comment` a hole of `size` bytes at the end of a little-endian ELF64 file, with the
/// section headers behind it.
fn inflate(dir: &Dir, name: &str, size: u64) {
    let elf = Readelf::new(dir, name);
    let comment = 1 + elf.sections().iter().position(|section| section.name == ".comment").unwrap();
    let start = elf.header("Start of section headers");
    let mut headers = dir.read(name).split_off(start as usize);
    let offset_and_size = [start.to_le_bytes(), size.to_le_bytes()];
    headers[comment * 64 + 24..][..16].copy_from_slice(offset_and_size.as_flattened());

    let file = File::options().write(true).open(dir.path(name)).unwrap();
    file.write_all_at(&headers, start + size).unwrap();
    file.write_all_at(&(start + size).to_le_bytes(), 0x28).unwrap(); // e_shoff
}

fn a_file_over_4_gb_takes_every_edit() {
    const SIZE: u64 = 5 << 30;
    let chain = Chain::build(HOST);
    for file in BUILT {
        inflate(&chain.dir, file, SIZE);
    }
    chain.edit();
    for file in EDITED {
        let loads = Readelf::new(&chain.dir, file).segments("LOAD");
        assert!(loads.iter().any(|load| load.offset > SIZE), "{file}");
        let stored = fs::metadata(chain.dir.path(file)).unwrap().blocks() * 512;
        assert!(stored < 16 << 20, "{file}: the hole was filled");
    }
}

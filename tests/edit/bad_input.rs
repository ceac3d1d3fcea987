//! Files that cannot be edited, and arguments that make no sense.

use super::sample::{interpreter, sample, tagged};

tests![
    each_unusable_file_gets_its_own_error,
    a_file_cut_short_anywhere_is_refused,
    every_failure_is_reported_and_the_other_files_are_edited,
    a_symbol_section_that_hides_symbols_is_refused,
    a_string_table_without_the_empty_name_is_refused,
    the_dynamic_loader_is_refused,
    wrong_usage_exits_2,
];

const EDITS: [&str; 4] =
    ["add-needed libm.so.6", "rename-sym a b", "rpath set /a", "interpose --shim rocm"];

fn each_unusable_file_gets_its_own_error() {
    let dir = sample();
    dir.write("script", "#!/bin/sh\n");
    dir.write("empty", "");
    dir.write("folder/file", "");
    dir.cc("static", "-static @edit/program.c @edit/library.c");
    dir.cc("object", "-c @edit/library.c");
    dir.tool("mkfifo", ["pipe"]).ok();
    for edit in EDITS {
        dir.refuses(edit, "script", "script: not an ELF file");
        dir.refuses(edit, "empty", "empty: not an ELF file");
        dir.refuses(edit, "static", "static: statically linked");
        dir.refuses(edit, "object", "object: is an object");
        dir.patch(&format!("{edit} folder")).fails(1, "folder: is a directory");
        dir.patch(&format!("{edit} pipe")).fails(1, "pipe: is a device, pipe or socket");
        dir.patch(&format!("{edit} absent")).fails(1, "absent: cannot open it: No such file");
    }
    assert!(!dir.path("libzmlxrocm.so.0").exists());
}

fn a_file_cut_short_anywhere_is_refused() {
    let dir = sample();
    let whole = dir.read("libsample.so");
    for size in [4, 5, 40, 100, 1000, whole.len() / 2, whole.len() - 1] {
        dir.write("short", &whole[..size]);
        dir.refuses("add-needed libm.so.6", "short", "short: truncated");
    }
}

fn every_failure_is_reported_and_the_other_files_are_edited() {
    let dir = sample();
    dir.write("text", "text");
    dir.patch("add-needed libm.so.6 text program absent libsample.so")
        .fails(1, "text: not an ELF")
        .says("absent: cannot");
    for file in ["program", "libsample.so"] {
        assert_eq!(tagged(&dir, "NEEDED", file)[0], "libm.so.6");
    }
}

fn a_symbol_section_that_hides_symbols_is_refused() {
    use goblin::elf64::section_header::{SHT_DYNSYM, SIZEOF_SHDR, SectionHeader};

    let dir = sample();
    let mut bytes = dir.read("libsample.so");
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let index =
        elf.section_headers.iter().position(|section| section.sh_type == SHT_DYNSYM).unwrap();
    let size = elf.header.e_shoff as usize
        + index * SIZEOF_SHDR
        + std::mem::offset_of!(SectionHeader, sh_size);
    bytes[size..][..8].fill(0);
    dir.write("libsample.so", bytes);
    dir.refuses(
        "remove-needed libc.so.6",
        "libsample.so",
        "malformed ELF file: its symbol section",
    );
}

fn a_string_table_without_the_empty_name_is_refused() {
    let dir = sample();
    let mut bytes = dir.read("libsample.so");
    let strings = goblin::elf::Elf::parse(&bytes).unwrap().dynamic.unwrap().info.strtab;
    bytes[strings] = b'x';
    dir.write("libsample.so", bytes);
    dir.refuses("add-needed libm.so.6", "libsample.so", "does not start with the empty name");
}

fn the_dynamic_loader_is_refused() {
    let dir = sample();
    let loader = interpreter(&dir);
    dir.write("loader", std::fs::read(loader).unwrap());
    dir.refuses("rpath set /a", "loader", "is the dynamic loader");
}

fn wrong_usage_exits_2() {
    let dir = sample();
    dir.patch("add-needed libm.so.6").fails(2, "FILE");
    dir.patch("add-needed libm.so.6 program libsample.so -o out").fails(2, "-o takes one FILE");
    dir.elfpatch(["add-needed", "", "program"]).fails(2, "cannot be empty");
    dir.patch("rename-sym one program").fails(2, "expected OLD NEW FILE");
    dir.patch("edit program").fails(2, "--add-needed");
    dir.patch("shim metal .").fails(2, "rocm");
}

//! Files in which there is little room, or in which something must stay where it is.

use super::greeter::{GREETING, add_greeter, assert_takes_greeter};
use super::judge::edit;
use super::readelf::Readelf;
use crate::support::{Dir, Run, tool};

tests![
    a_tiny_library_with_version_definitions_takes_four_edits,
    a_fixed_address_program_keeps_its_extra_notes,
    a_core_dump_has_the_build_id,
    a_note_that_code_reads_by_its_address_keeps_its_bytes,
    a_note_among_notes_of_another_alignment_keeps_its_bytes,
    headers_that_had_to_move_survive_strip,
    nothing_maps_below_a_program_at_0x10000,
    unmovable_data_behind_the_headers_stays,
    an_emulator_finds_headers_that_had_to_move,
    a_program_that_reads_its_dynamic_table_finds_one,
    a_program_finds_a_dynamic_table_that_had_no_spare_entry,
    an_appended_payload_is_found_from_the_end_and_at_its_offset,
];

fn a_tiny_library_with_version_definitions_takes_four_edits() {
    let dir = Dir::new();
    let flags = "-shared -fPIC -nostdlib -s -Wl,-z,noseparate-code";
    dir.cc("libtiny.so", &format!("{flags} @soundness/tiny.c @soundness/tiny.ld"));
    dir.cc("program", "@soundness/uses_tiny.c -L. -ltiny -Wl,-rpath,$ORIGIN");
    for command in [
        "set-soname libtiny.so",
        "rpath set /a/run/path",
        "add-needed libm.so.6",
        &format!("rpath set {}", "/longer".repeat(700)),
    ] {
        edit(&dir, command, "libtiny.so");
        assert_eq!(dir.exec("program").ok().stdout, "42\n");
    }
}

fn a_fixed_address_program_keeps_its_extra_notes() {
    let dir = Dir::new();
    dir.cc("program", "-fno-PIE -no-pie @soundness/notes.c");
    let notes = || dir.tool("readelf", ["-W", "--notes", "program"]).ok().stdout;
    let before = notes();
    assert_takes_greeter(&dir, "program", "notes 7\n");
    assert_eq!(notes(), before);
}

fn a_core_dump_has_the_build_id() {
    for kind in ["-pie", "-fno-PIE -no-pie"] {
        let dir = Dir::new();
        let id = |digits: &str| format!("-Wl,--build-id=0x{}", digits.repeat(20));
        dir.cc("libgreeter.so", &format!("-shared -fPIC @soundness/greeter.c {}", id("ab")));
        dir.cc("program", &format!("{kind} @soundness/hello.c {}", id("cd")));
        edit(&dir, "add-needed libm.so.6", "libgreeter.so");
        edit(&dir, "edit --add-needed libgreeter.so --set-rpath $ORIGIN", "program");
        edit(&dir, &format!("rpath add {}", "/longer".repeat(700)), "libgreeter.so");
        assert_eq!(dir.exec("program").ok().stdout, format!("{GREETING}hello\n"));

        // A core dump has the first page of each file that is mapped.
        for (file, byte) in [("libgreeter.so", 0xab), ("program", 0xcd)] {
            let bytes = dir.read(file);
            let notes = Readelf::new(&dir, file).segments("NOTE");
            let ranges = notes.iter().map(|note| note.offset..note.offset + note.file_size);
            let mut dumped = ranges
                .filter(|range| range.end <= 4096)
                .flat_map(|range| bytes[range.start as usize..range.end as usize].windows(20));
            assert!(dumped.any(|window| window == [byte; 20]), "{kind}: {file}");
        }
    }
}

fn a_note_that_code_reads_by_its_address_keeps_its_bytes() {
    for flags in ["", "-s"] {
        let dir = Dir::new();
        dir.cc("libnote.so", &format!("-shared -fPIC {flags} @soundness/reads_note.c"));
        dir.cc("program", "@soundness/hello.c -Wl,--no-as-needed ./libnote.so");
        let before = dir.exec("program").ok().prints("note 4 8 99 7\n").stdout;
        edit(&dir, "add-needed libm.so.6", "libnote.so");
        assert_eq!(dir.exec("program").ok().stdout, before);
    }
}

/// mold gives all notes one PT_NOTE, whose alignment is not that of each.
fn a_note_among_notes_of_another_alignment_keeps_its_bytes() {
    tool("ld.mold");
    for flags in ["-pie", "-no-pie -s"] {
        let dir = Dir::new();
        let sources = "@soundness/hello.c @soundness/reads_note.c -DNARROW";
        dir.cc("program", &format!("-fuse-ld=mold -Wl,--build-id {flags} {sources}"));
        assert_takes_greeter(&dir, "program", "note 4 8 99 7\nhello\n");
    }
}

/// Qt's plugins are such libraries.
fn headers_that_had_to_move_survive_strip() {
    // The data before the moved headers may end at any byte, also just before a page does.
    for size in [1, 8, 4095, 4096] {
        let dir = Dir::new();
        dir.write("data.c", format!("_Alignas(4096) char data[{size}] = {{1}};"));
        let sources = "@soundness/reads_note.c data.c";
        dir.cc("libnote.so", &format!("-shared -fPIC {sources}"));
        dir.cc("program", &format!("@soundness/hello.c {sources} -Wl,--no-as-needed ./libnote.so"));
        let before = dir.exec("program").ok().stdout;
        for length in [100, 1000] {
            let set_rpath = format!("rpath set {}", "/longer".repeat(length));
            for file in ["libnote.so", "program"] {
                dir.elfpatch(set_rpath.split(' ').chain([file])).ok();
                let headers = u64::from_le_bytes(dir.read(file)[32..40].try_into().unwrap());
                assert!(headers > 4096, "{file}");
                assert_eq!(dir.tool("strip", [file]).ok().stderr, "", "{size}: {file}");
            }
            dir.elfpatch(["check", "libnote.so"]).ok();
            assert_eq!(dir.exec("program").ok().stdout, before, "{size}");
        }
    }
}

/// 0x10000 is the usual `vm.mmap_min_addr`.
fn nothing_maps_below_a_program_at_0x10000() {
    let dir = Dir::new();
    dir.cc("program", "-fno-PIE -no-pie -Wl,-Ttext-segment=0x10000 @soundness/hello.c");
    assert_takes_greeter(&dir, "program", "hello\n");
    let loads = Readelf::new(&dir, "program").segments("LOAD");
    assert_eq!(loads.iter().map(|load| load.address).min(), Some(0x10000));
}

const PINNED_KINDS: [&str; 2] = ["-pie", "-no-pie -Wl,-Ttext-segment=0x400000"];
const PINNED: &str = "pinned data, headers found\n";

fn pinned_program(kind: &str) -> Dir {
    let dir = Dir::new();
    dir.cc("program", &format!("{kind} @soundness/pinned.c -T @soundness/pinned.ld"));
    let elf = Readelf::new(&dir, "program");
    let headers = &elf.segments("PHDR")[0];
    assert_eq!(elf.section(".pinned").start as u64, headers.offset + headers.file_size);
    dir
}

fn unmovable_data_behind_the_headers_stays() {
    for kind in PINNED_KINDS {
        assert_takes_greeter(&pinned_program(kind), "program", PINNED);
    }
}

/// qemu-user looks for the program headers where Linux did before 5.18.
fn an_emulator_finds_headers_that_had_to_move() {
    for kind in PINNED_KINDS {
        let dir = pinned_program(kind);
        add_greeter(&dir, "program");
        let ran = dir.tool("qemu-x86_64", ["./program"]).ok();
        assert_eq!(ran.stdout, format!("{GREETING}{PINNED}"));
    }
}

fn finds_its_dynamic_table(flags: &str) {
    for kind in ["-pie", "-no-pie"] {
        let dir = Dir::new();
        let source = "-Wl,--hash-style=both @soundness/reads_dynamic.c";
        dir.cc("program", &format!("{kind} {flags} {source}"));
        assert_takes_greeter(&dir, "program", "libc 1, printf 1\n");
        // The tables move once more.
        edit(&dir, &format!("rpath add {}", "/longer".repeat(1000)), "program");
        dir.exec("program").ok().prints("libc 1, printf 1\n");
    }
}

fn a_program_that_reads_its_dynamic_table_finds_one() {
    finds_its_dynamic_table("");
    finds_its_dynamic_table("-Wl,--spare-dynamic-tags=1");
}

fn a_program_finds_a_dynamic_table_that_had_no_spare_entry() {
    tool("ld.lld");
    finds_its_dynamic_table("-fuse-ld=lld");
}

fn an_appended_payload_is_found_from_the_end_and_at_its_offset() {
    const PAYLOAD: &str = "an archive, and a trailer that tells its size";
    let dir = Dir::new();
    dir.cc("program", "@soundness/payload.c");
    let program = dir.read("program");
    dir.write("program", [&program, PAYLOAD.as_bytes()].concat());
    let assert_found = || {
        let arguments = [program.len(), PAYLOAD.len()].map(|number| number.to_string());
        let ran = dir.command(dir.path("program")).args(arguments).run().ok();
        assert_eq!(ran.stdout, format!("{GREETING}{PAYLOAD}\n{PAYLOAD}\n"));
    };

    add_greeter(&dir, "program");
    assert_found();
    let long = "/longer".repeat(1000);
    for command in [format!("rpath add {long}"), format!("rpath remove --entry {long}")] {
        edit(&dir, &command, "program");
        assert_found();
    }
}

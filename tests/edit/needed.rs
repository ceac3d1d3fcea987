//! Needed libraries, sonames and the other single values.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::sample::{UNEDITED, interpreter, output, readelf, sample, tagged};
use crate::support::Dir;

tests![
    an_added_library_comes_first_and_wins_lookups,
    with_last_it_comes_last_and_loses_them,
    a_library_that_is_needed_already_moves,
    spare_slots_that_only_the_section_covers_are_used,
    a_dynamic_segment_that_covers_other_data_is_refused,
    an_empty_table_at_the_offset_of_the_strings_does_not_get_them,
    names_need_not_be_utf8,
    a_replaced_library_takes_its_version_needs_along,
    replacements_are_simultaneous,
    an_absent_library_is_a_warning_or_with_strict_an_error,
    a_library_can_lose_its_last_version_need,
    a_soname_is_set_or_added,
    a_longer_interpreter_starts_the_program,
    a_library_has_no_interpreter_to_set,
    a_note_that_a_symbol_names_keeps_its_address,
    the_stack_flag_is_set_and_cleared,
];

fn with_rival() -> Dir {
    let dir = sample();
    dir.cc("librival.so", "-shared -fPIC -DNAME=rival @edit/library.c");
    dir
}

fn an_added_library_comes_first_and_wins_lookups() {
    let dir = with_rival();
    let ran = dir.patch_twice("add-needed librival.so", "program");
    assert_eq!((&*ran.stdout, &*ran.stderr), ("", ""));
    assert_eq!(tagged(&dir, "NEEDED", "program"), ["librival.so", "libsample.so", "libc.so.6"]);
    assert_eq!(output(&dir), "rival 1 2 12 unset\n");
}

fn with_last_it_comes_last_and_loses_them() {
    let dir = with_rival();
    dir.patch_twice("add-needed --last librival.so", "program");
    assert_eq!(tagged(&dir, "NEEDED", "program"), ["libsample.so", "libc.so.6", "librival.so"]);
    assert_eq!(output(&dir), UNEDITED);
}

fn a_library_that_is_needed_already_moves() {
    let dir = sample();
    dir.patch_twice("add-needed libc.so.6", "program");
    assert_eq!(tagged(&dir, "NEEDED", "program"), ["libc.so.6", "libsample.so"]);
    dir.patch_twice("add-needed --last libc.so.6", "program");
    assert_eq!(tagged(&dir, "NEEDED", "program"), ["libsample.so", "libc.so.6"]);
}

/// Makes the program's PT_DYNAMIC cover the entries that are in use, and `spare` more.
fn resize_dynamic_segment(dir: &Dir, spare: usize) {
    use goblin::elf64::program_header::{PT_DYNAMIC, ProgramHeader, SIZEOF_PHDR};

    let mut bytes = dir.read("program");
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let index = elf.program_headers.iter().position(|header| header.p_type == PT_DYNAMIC).unwrap();
    let sizes = elf.header.e_phoff as usize
        + index * SIZEOF_PHDR
        + std::mem::offset_of!(ProgramHeader, p_filesz);
    let size = 16 * (elf.dynamic.unwrap().dyns.len() + spare) as u64;
    bytes[sizes..][..16].copy_from_slice(&size.to_le_bytes().repeat(2));
    dir.write("program", bytes);
}

fn spare_slots_that_only_the_section_covers_are_used() {
    let dir = with_rival();
    resize_dynamic_segment(&dir, 0);
    dir.patch_twice("add-needed librival.so", "program");
    assert_eq!(output(&dir), "rival 1 2 12 unset\n");
}

fn a_dynamic_segment_that_covers_other_data_is_refused() {
    let dir = sample();
    resize_dynamic_segment(&dir, 6);
    dir.refuses(
        "add-needed libm.so.6",
        "program",
        "another section starts within its dynamic table",
    );
}

fn an_empty_table_at_the_offset_of_the_strings_does_not_get_them() {
    use goblin::elf::dynamic::{DT_DEBUG, DT_JMPREL, DT_VERSYM};
    use goblin::elf::program_header::PT_DYNAMIC;

    let dir = Dir::new();
    dir.write("a.c", "int puts(const char *); void f(void) { puts(0); }");
    dir.cc("liba.so", "-shared -fPIC -w -nostartfiles -Wl,--hash-style=gnu a.c");
    let old = dir.read("liba.so");
    let elf = goblin::elf::Elf::parse(&old).unwrap();
    let start = elf.program_headers.iter().find(|it| it.p_type == PT_DYNAMIC).unwrap().p_offset;
    let dynamic = elf.dynamic.unwrap();
    let mut bytes = old.clone();
    // With no sections, no relocations and an empty hash table, the file has no symbols, and so no versions.
    let hash = dynamic.info.gnu_hash.unwrap() as usize;
    bytes[hash + 4..hash + 8].fill(0);
    bytes[hash + 16..dynamic.info.symtab].fill(0);
    bytes[40..48].fill(0);
    bytes[60..64].fill(0);
    for (slot, entry) in bytes[start as usize..].chunks_mut(16).zip(&dynamic.dyns) {
        match entry.d_tag {
            DT_JMPREL => slot[..8].copy_from_slice(&DT_DEBUG.to_le_bytes()),
            DT_VERSYM => slot[8..].copy_from_slice(&dynamic.info.strtab.to_le_bytes()),
            _ => {}
        }
    }
    dir.write("liba.so", bytes);
    let name = "libadded".repeat(30);
    dir.elfpatch(["add-needed", &name, "liba.so"]).ok();
    dir.elfpatch(["show", "liba.so"]).ok().prints(&name);
}

fn names_need_not_be_utf8() {
    let dir = with_rival();
    let (library, program) = (OsStr::from_bytes(b"lib\xff.so"), OsStr::from_bytes(b"program \xfe"));
    std::fs::rename(dir.path("librival.so"), dir.path(library)).unwrap();
    std::os::unix::fs::symlink("program", dir.path(program)).unwrap();
    dir.elfpatch(["add-needed".as_ref(), library, program]).ok();
    assert_eq!(output(&dir), "rival 1 2 12 unset\n");
}

fn a_replaced_library_takes_its_version_needs_along() {
    let dir = Dir::new();
    dir.write("versions", "V1 { global: *; };");
    for name in ["old", "new"] {
        let flags = format!("-DNAME={name} -Wl,-soname,lib{name}.so,--version-script=versions");
        dir.cc(&format!("lib{name}.so"), &format!("-shared -fPIC @edit/library.c {flags}"));
    }
    dir.cc("program", "@edit/program.c libold.so -Wl,-rpath,$ORIGIN");
    dir.refuses(
        "replace-needed libold.so $ORIGIN/libnew.so",
        "program",
        "could not match symbol versions",
    );
    let ran = dir.patch_twice("replace-needed --strict libold.so libnew.so", "program");
    assert_eq!(ran.stderr, "");
    assert!(readelf(&dir, "-V", "program").contains("File: libnew.so"));
    assert_eq!(output(&dir), "new 1 2 12 unset\n");
}

fn replacements_are_simultaneous() {
    let dir = sample();
    dir.patch("edit --replace-needed libsample.so libc.so.6 --replace-needed libc.so.6 libsample.so program").ok();
    assert_eq!(tagged(&dir, "NEEDED", "program"), ["libc.so.6", "libsample.so"]);
}

fn an_absent_library_is_a_warning_or_with_strict_an_error() {
    let dir = sample();
    for edit in ["remove-needed libabsent.so", "replace-needed libabsent.so libother.so"] {
        dir.patch_twice(edit, "program")
            .says("warning: program: no needed library named libabsent.so");
        dir.refuses(&format!("{edit} --strict"), "program", "no needed library named libabsent.so");
    }
}

fn a_library_can_lose_its_last_version_need() {
    let dir = sample();
    dir.patch_twice("remove-needed libc.so.6", "libsample.so")
        .says("symbols from libc.so.6 lost their versions");
    assert!(!readelf(&dir, "-a", "libsample.so").contains("GLIBC_2.2.5  Flags"));
    assert_eq!(output(&dir), UNEDITED);
    assert_eq!(dir.tool("strip", ["libsample.so"]).ok().stderr, "");
    assert_eq!(output(&dir), UNEDITED);
}

fn a_soname_is_set_or_added() {
    let dir = sample();
    for file in ["libsample.so", "libhook.so"] {
        dir.patch_twice("set-soname libwith-a-much-longer-name.so.7", file);
        assert_eq!(tagged(&dir, "SONAME", file), ["libwith-a-much-longer-name.so.7"]);
    }
    assert_eq!(output(&dir), UNEDITED);
}

fn a_longer_interpreter_starts_the_program() {
    let dir = sample();
    let old = interpreter(&dir);
    let new = dir.path("a-loader-with-a-name-that-is-longer-than-the-old-one");
    dir.patch_twice(&format!("set-interpreter {}", new.display()), "program");
    assert!(dir.command(dir.path("program")).output().is_err(), "it started without its loader");
    std::os::unix::fs::symlink(old, new).unwrap();
    assert_eq!(output(&dir), UNEDITED);
}

fn a_library_has_no_interpreter_to_set() {
    sample().refuses(
        "set-interpreter /lib/ld.so",
        "libsample.so",
        "libsample.so: has no interpreter",
    );
}

fn the_stack_flag_is_set_and_cleared() {
    let dir = sample();
    let before = dir.read("program");
    dir.patch_twice("execstack set", "program");
    assert!(
        readelf(&dir, "-l", "program")
            .lines()
            .any(|line| line.contains("GNU_STACK") && line.contains("RWE"))
    );
    dir.patch_twice("execstack clear", "program");
    assert!(dir.read("program") == before);
}

fn a_note_that_a_symbol_names_keeps_its_address() {
    let dir = Dir::new();
    let note = r#"__attribute__((section(".note.vendor"), aligned(4)))
        const struct { int sizes[2], type; char owner[4], text[8]; } note = {{4, 8}, 1, "ACM", "1.2.3"};
        const char *version(void) { const char *volatile text = note.text; return text; }"#;
    dir.write("note.c", note);
    dir.write(
        "main.c",
        "int puts(const char *); const char *version(void); int main(void) { puts(version()); }",
    );
    dir.cc("libnote.so", "-shared -fPIC note.c");
    dir.cc("program", "main.c libnote.so -Wl,-rpath,$ORIGIN");
    dir.patch_twice("add-needed libm.so.6", "libnote.so")
        .says("the program headers moved to the end");
    assert_eq!(output(&dir), "1.2.3\n");
}

//! Run paths share their bytes with other strings, and are searched for by package managers.

use std::fs;

use super::judge::edit;
use super::readelf::Readelf;
use crate::support::Dir;

tests![
    a_symbol_that_is_the_tail_of_the_run_path_survives,
    a_library_name_that_is_the_tail_of_the_run_path_survives,
    the_text_of_a_dropped_run_path_is_gone,
    the_text_of_a_run_path_that_we_wrote_is_gone_too,
    the_text_of_a_replaced_interpreter_or_library_is_gone,
    a_static_pie_is_refused_and_still_runs,
    shrinking_passes_over_what_is_not_a_library,
];

/// Stands for the hash in a Nix store path.
const HASH: &str = "0c7c96gikmzv87i7lv3vq5s1cmfjd6zf";

/// Drop a run path, or replace it with one that fits in its place or with one that does not.
fn replacements() -> [String; 4] {
    let longer = format!("rpath set {}", "/longer".repeat(50));
    ["rpath remove".into(), "rpath shrink".into(), "rpath set /a".into(), longer]
}

fn occurrences(bytes: &[u8], text: &str) -> usize {
    bytes.windows(text.len()).filter(|window| *window == text.as_bytes()).count()
}

/// For each replacement, calls `verify` on a libtiny.so whose run path ended in `tail`.
fn replace_run_path_ending_in(tail: &str, flags: &str, verify: impl Fn(&Dir)) {
    let dir = Dir::new();
    let run_path = format!("-Wl,-rpath,/{HASH}/{tail}");
    dir.cc(
        "libtiny.so",
        &format!("-shared -fPIC -fuse-ld=bfd @soundness/tiny.c {run_path} {flags}"),
    );
    dir.cc("program", "@soundness/uses_tiny.c -L. -ltiny -Wl,-rpath,$ORIGIN");
    let original = dir.read("libtiny.so");
    let strings = &original[Readelf::new(&dir, "libtiny.so").section(".dynstr")];
    assert_eq!(occurrences(strings, &format!("{tail}\0")), 1, "the linker shared no tail");

    for command in replacements() {
        dir.write("libtiny.so", &original);
        edit(&dir, &command, "libtiny.so");
        assert_eq!(occurrences(&dir.read("libtiny.so"), HASH), 0, "{command}");
        assert_eq!(dir.exec("program").ok().stdout, "42\n");
        verify(&dir);
    }
}

fn a_symbol_that_is_the_tail_of_the_run_path_survives() {
    replace_run_path_ending_in("tiny", "", |dir| {
        dir.tool("readelf", ["--dyn-syms", "libtiny.so"]).ok().prints(" tiny\n");
    });
    replace_run_path_ending_in("TINY_1", "@soundness/tiny.ld", |dir| {
        dir.tool("readelf", ["--dyn-syms", "libtiny.so"]).ok().prints(" tiny@@TINY_1\n");
    });
}

fn a_library_name_that_is_the_tail_of_the_run_path_survives() {
    for (tag, name, flags) in [
        ("AUXILIARY", "libaux.so", "-Wl,--auxiliary=libaux.so"),
        ("SONAME", "libtiny.so", "-Wl,-soname,libtiny.so"),
        ("NEEDED", "libm.so.6", "-nostdlib -Wl,--no-as-needed -lm"),
        ("AUDIT", "libaudit.so", "-Wl,--audit=libaudit.so"),
    ] {
        replace_run_path_ending_in(name, flags, |dir| {
            assert_eq!(Readelf::new(dir, "libtiny.so").strings(tag), [name]);
        });
    }
}

/// After each replacement, `program` runs and holds no trace of the hash.
#[track_caller]
fn assert_run_path_vanishes(dir: &Dir) {
    let original = dir.read("program");
    assert_eq!(occurrences(&original, HASH), 1);
    for command in replacements().into_iter().chain([format!("rpath remove --entry /{HASH}/lib")]) {
        dir.write("program", &original);
        edit(dir, &command, "program");
        assert_eq!(occurrences(&dir.read("program"), HASH), 0, "{command}");
        assert_eq!(dir.exec("program").ok().stdout, "hello\n");
    }
}

fn the_text_of_a_dropped_run_path_is_gone() {
    for tag in ["--enable-new-dtags", "--disable-new-dtags"] {
        let dir = Dir::new();
        dir.cc("program", &format!("@soundness/hello.c -Wl,{tag},-rpath,/first:/{HASH}/lib"));
        assert_run_path_vanishes(&dir);
    }
}

/// Each edit that moves the string table could leave a copy behind.
fn the_text_of_a_run_path_that_we_wrote_is_gone_too() {
    let dir = Dir::new();
    dir.cc("program", "@soundness/hello.c");
    edit(&dir, &format!("rpath set /{HASH}/lib"), "program");
    edit(&dir, "add-needed libm.so.6", "program");
    edit(&dir, &format!("rpath add {}", "/longer".repeat(1000)), "program");
    assert_run_path_vanishes(&dir);
}

fn the_text_of_a_replaced_interpreter_or_library_is_gone() {
    let dir = Dir::new();
    dir.cc("program", "@soundness/hello.c");
    let interpreter = Readelf::new(&dir, "program").interpreter().unwrap();
    dir.cc("libold.so", &format!("-shared @soundness/tiny.c -Wl,-soname,/{HASH}/libold.so"));
    for padding in [0, 50] {
        let old = format!("-Wl,--dynamic-linker=/{HASH}/ld.so,--no-as-needed libold.so");
        dir.cc("program", &format!("@soundness/hello.c {old}"));
        edit(&dir, &format!("set-interpreter {}{interpreter}", "/.".repeat(padding)), "program");
        edit(&dir, &format!("replace-needed /{HASH}/libold.so libm.so.6"), "program");
        assert_eq!(occurrences(&dir.read("program"), HASH), 0);
        assert_eq!(dir.exec("program").ok().stdout, "hello\n");
    }
}

/// glibc's start-up code for a static PIE aborts if it sees a run path.
fn a_static_pie_is_refused_and_still_runs() {
    let dir = Dir::new();
    dir.cc("program", "-static-pie @soundness/hello.c");
    let before = dir.read("program");
    dir.elfpatch(["rpath", "set", "/opt/lib", "program"]).fails(1, "statically linked");
    dir.elfpatch(["add-needed", "libm.so.6", "program"]).fails(1, "statically linked");
    assert!(dir.read("program") == before);
    assert_eq!(dir.exec("program").ok().stdout, "hello\n");
}

fn shrinking_passes_over_what_is_not_a_library() {
    let dir = Dir::new();
    dir.cc("real/libtiny.so", "-shared -fPIC @soundness/tiny.c");
    dir.write("script/libtiny.so", "INPUT(libtiny.so.1)\n");
    dir.write("empty/libtiny.so", "");
    dir.write("cut/libtiny.so", &dir.read("real/libtiny.so")[..10]);
    dir.write("file", "not a directory");
    fs::create_dir_all(dir.path("directory/libtiny.so")).unwrap();
    fs::create_dir(dir.path("pipe")).unwrap();
    dir.tool("mkfifo", ["pipe/libtiny.so"]).ok();
    let entries = ["script", "empty", "cut", "file", "directory", "pipe", "missing", "real"]
        .map(|name| dir.path(name).display().to_string());
    dir.cc("program", "@soundness/uses_tiny.c -Lreal -ltiny");
    edit(&dir, &format!("rpath set {}", entries.join(":")), "program");

    edit(&dir, "rpath shrink", "program");
    assert_eq!(Readelf::new(&dir, "program").strings("RUNPATH"), entries[7..]);
    assert_eq!(dir.exec("program").ok().stdout, "42\n");
}

//! What refers to symbols and libraries stays in step with them.

use super::chain::{BUILT, Chain, EDITED, HOST, Toolchain};
use super::judge::edit;
use super::readelf::Readelf;
use crate::support::{Dir, Run};

tests![
    removing_a_library_removes_the_versions_needed_from_it,
    removing_the_only_library_with_versions_leaves_a_file_that_loads,
    renames_leave_static_relocations_alone,
];

fn removing_a_library_removes_the_versions_needed_from_it() {
    let dir = Dir::new();
    dir.cc("libtiny.so", "-shared -fPIC @soundness/tiny.c @soundness/tiny.ld");
    dir.cc("libother.so", "-shared -fPIC @soundness/tiny.c");
    let libraries = "-L. -Wl,--no-as-needed -ltiny -lother -Wl,-rpath,$ORIGIN";
    dir.cc("program", &format!("@soundness/uses_tiny.c {libraries}"));
    let versions = || dir.tool("readelf", ["--version-info", "program"]).ok();
    versions().prints("TINY_1");

    edit(&dir, "remove-needed libtiny.so", "program");
    std::fs::remove_file(dir.path("libtiny.so")).unwrap();
    assert!(!versions().prints("GLIBC_").stdout.contains("TINY_1"));
    assert_eq!(dir.exec("program").ok().stdout, "42\n");
}

/// The file is then left with no version table at all.
fn removing_the_only_library_with_versions_leaves_a_file_that_loads() {
    let dir = Dir::new();
    dir.cc("libgreeter.so", "-shared -fPIC @soundness/greeter.c");
    dir.cc("program", "@soundness/hello.c");
    edit(&dir, "remove-needed libc.so.6", "libgreeter.so");
    let run = || dir.command(dir.path("program")).env("LD_PRELOAD", "./libgreeter.so").run().ok();
    assert_eq!(run().stdout, "greetings\nhello\n");
    dir.tool("strip", ["libgreeter.so"]).ok();
    assert_eq!(run().stdout, "greetings\nhello\n");
}

/// They index `.symtab`, which a rename does not reorder.
fn renames_leave_static_relocations_alone() {
    let chain = Chain::build(Toolchain { flags: "-Wl,--emit-relocs", ..HOST });
    let static_relocations = |file| {
        let (elf, bytes) = (Readelf::new(&chain.dir, file), chain.dir.read(file));
        [".rela.text", ".rela.data", ".rela.eh_frame"].map(|name| bytes[elf.section(name)].to_vec())
    };
    let before = static_relocations(BUILT[1]);
    chain.edit();
    assert!(static_relocations(EDITED[1]) == before);
}

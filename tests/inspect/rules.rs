//! One test for each rule by which a loader finds a library, borne out by the real loader.

use std::fs;
use std::os::unix::fs::symlink;

use super::loading::{RPATH, RUNPATH, agree, library, nameless_library, program, program_with};
use crate::support::Dir;

tests![
    rpath_beats_library_path,
    library_path_beats_runpath,
    rpath_is_inherited,
    runpath_is_not_inherited,
    runpath_stops_inheritance_for_its_own_object_only,
    libraries_load_breadth_first,
    a_loaded_soname_answers_before_any_search,
    one_file_under_two_names_loads_once,
    a_cycle_ends,
    a_name_with_a_slash_is_not_searched_for,
    a_programs_origin_follows_links,
    a_librarys_origin_does_not_follow_links,
    lib_and_platform_expand_as_the_loader_has_them,
    an_unknown_token_is_plain_text,
    an_empty_entry_is_the_current_directory,
    library_path_takes_semicolons_and_origin,
    another_machines_library_is_passed_over,
    a_file_that_is_no_library_ends_the_search,
    hwcaps_subdirectories_come_first,
    nodeflib_keeps_out_the_system,
    a_missing_version_stops_the_load,
    a_missing_interpreter_stops_the_load,
    musl_inherits_runpath_behind_library_path,
    musl_is_its_own_libm,
];

/// Two directories, `one` and `two`, each with a libx.so.
fn two_copies() -> Dir {
    let dir = Dir::new();
    library(&dir, "one/libx.so", "");
    library(&dir, "two/libx.so", "");
    dir
}

fn rpath_beats_library_path() {
    let dir = two_copies();
    program(&dir, "app", &format!("one/libx.so {RPATH}$ORIGIN/one"));
    agree(&dir, "two").finds("libx.so", "one/libx.so", "rpath");
}

fn library_path_beats_runpath() {
    let dir = two_copies();
    program(&dir, "app", &format!("one/libx.so {RUNPATH}$ORIGIN/one"));
    agree(&dir, "two").finds("libx.so", "two/libx.so", "library-path");
    agree(&dir, "").finds("libx.so", "one/libx.so", "runpath");
}

fn rpath_is_inherited() {
    let dir = two_copies();
    library(&dir, "one/libmid.so", "one/libx.so");
    program(&dir, "app", &format!("one/libmid.so {RPATH}$ORIGIN/one"));
    let agreed = agree(&dir, "");
    assert_eq!(agreed.finds("libx.so", "one/libx.so", "rpath").need("libx.so")["reason_object"], 0);
}

fn runpath_is_not_inherited() {
    let dir = two_copies();
    library(&dir, "one/libmid.so", "one/libx.so");
    program(&dir, "app", &format!("one/libmid.so {RUNPATH}$ORIGIN/one"));
    agree(&dir, "").lacks("libx.so");
}

fn runpath_stops_inheritance_for_its_own_object_only() {
    let dir = two_copies();
    library(&dir, "one/libdeep.so", "");
    library(&dir, "two/libdeep.so", "");
    library(&dir, "two/libx.so", "one/libdeep.so");
    library(&dir, "one/libmid.so", &format!("one/libx.so {RUNPATH}$ORIGIN/../two"));
    program(&dir, "app", &format!("one/libmid.so {RPATH}$ORIGIN/one"));
    let agreed = agree(&dir, "");
    agreed.finds("libx.so", "two/libx.so", "runpath").finds(
        "libdeep.so",
        "one/libdeep.so",
        "rpath",
    );
}

fn libraries_load_breadth_first() {
    let dir = two_copies();
    library(&dir, "libdeep.so", &format!("one/libx.so {RUNPATH}$ORIGIN/one"));
    library(&dir, "libfirst.so", &format!("libdeep.so {RUNPATH}$ORIGIN"));
    library(&dir, "libsecond.so", &format!("one/libx.so {RUNPATH}$ORIGIN/two"));
    program(&dir, "app", &format!("libfirst.so libsecond.so {RUNPATH}$ORIGIN"));
    agree(&dir, "").finds("libx.so", "two/libx.so", "already-loaded");
}

fn a_loaded_soname_answers_before_any_search() {
    let dir = two_copies();
    library(&dir, "libalias.so", "");
    program(&dir, "app", &format!("libalias.so one/libx.so {RPATH}$ORIGIN:$ORIGIN/one"));
    fs::copy(dir.path("two/libx.so"), dir.path("libalias.so")).unwrap();
    agree(&dir, "").finds("libx.so", "libalias.so", "already-loaded");
}

fn one_file_under_two_names_loads_once() {
    let dir = Dir::new();
    library(&dir, "liba.so", "");
    library(&dir, "libb.so", "");
    program(&dir, "app", &format!("liba.so libb.so {RPATH}$ORIGIN"));
    fs::remove_file(dir.path("libb.so")).unwrap();
    fs::hard_link(dir.path("liba.so"), dir.path("libb.so")).unwrap();
    agree(&dir, "").finds("libb.so", "liba.so", "already-loaded");
}

fn a_cycle_ends() {
    let dir = Dir::new();
    library(&dir, "liba.so", "");
    library(&dir, "libb.so", "liba.so");
    library(&dir, "liba.so", "libb.so");
    program(&dir, "app", &format!("liba.so {RPATH}$ORIGIN"));
    agree(&dir, "").finds("liba.so", "liba.so", "already-loaded");
    dir.elfpatch(["tree", "--all", "app"]).ok().prints("libb.so");
}

fn a_name_with_a_slash_is_not_searched_for() {
    let dir = Dir::new();
    nameless_library(&dir, "sub/libx.so", "");
    nameless_library(&dir, "liby.so", "-Wl,-soname,$ORIGIN/liby.so");
    program(&dir, "app", &format!("sub/libx.so liby.so {RPATH}$ORIGIN/other"));
    agree(&dir, "").finds("sub/libx.so", "sub/libx.so", "path").finds(
        "$ORIGIN/liby.so",
        "/liby.so",
        "path",
    );
    fs::create_dir(dir.path("other")).unwrap();
    fs::rename(dir.path("sub"), dir.path("other/sub")).unwrap();
    agree(&dir, "").lacks("sub/libx.so");
}

fn a_programs_origin_follows_links() {
    let dir = two_copies();
    library(&dir, "libx.so", "");
    program(&dir, "one/real", &format!("libx.so {RUNPATH}${{ORIGIN}}"));
    symlink("one/real", dir.path("app")).unwrap();
    agree(&dir, "").finds("libx.so", "one/libx.so", "runpath");
}

fn a_librarys_origin_does_not_follow_links() {
    let dir = two_copies();
    library(&dir, "one/libmid.so", &format!("one/libx.so {RUNPATH}$ORIGIN"));
    symlink("../one/libmid.so", dir.path("two/libmid.so")).unwrap();
    program(&dir, "app", &format!("one/libmid.so {RUNPATH}$ORIGIN/two"));
    agree(&dir, "").finds("libx.so", "two/libx.so", "runpath");
}

fn lib_and_platform_expand_as_the_loader_has_them() {
    let dir = Dir::new();
    let multiarch = format!("lib/{}", dir.tool("cc", ["-print-multiarch"]).stdout.trim());
    for lib in ["lib", "lib64", &multiarch] {
        library(&dir, &format!("{lib}/liblib.so"), "");
    }
    for platform in ["x86_64", "haswell", "aarch64"] {
        library(&dir, &format!("on/{platform}/only/libplatform.so"), "");
    }
    let libraries = "lib/liblib.so on/haswell/only/libplatform.so";
    program(&dir, "app", &format!("{libraries} {RPATH}$ORIGIN/$LIB:$ORIGIN/on/${{PLATFORM}}/only"));
    agree(&dir, "").finds("liblib.so", "liblib.so", "rpath").finds(
        "libplatform.so",
        "only/libplatform.so",
        "rpath",
    );
}

fn an_unknown_token_is_plain_text() {
    let dir = Dir::new();
    library(&dir, "$ORIGINAL/libx.so", "");
    program(&dir, "app", &format!("$ORIGINAL/libx.so {RPATH}$ORIGIN/$ORIGINAL"));
    agree(&dir, "").finds("libx.so", "/$ORIGINAL/libx.so", "rpath");
}

fn an_empty_entry_is_the_current_directory() {
    let dir = Dir::new();
    library(&dir, "libx.so", "");
    program(&dir, "app", &format!("libx.so {RUNPATH}/nowhere:"));
    agree(&dir, "").finds("libx.so", "./libx.so", "runpath");
    program(&dir, "app", "libx.so");
    agree(&dir, "").lacks("libx.so");
    agree(&dir, ":").finds("libx.so", "./libx.so", "library-path");
}

fn library_path_takes_semicolons_and_origin() {
    let dir = two_copies();
    program(&dir, "app", "one/libx.so");
    agree(&dir, "/nowhere;$ORIGIN/two:one").finds("libx.so", "two/libx.so", "library-path");
}

fn another_machines_library_is_passed_over() {
    let dir = two_copies();
    program(&dir, "app", "one/libx.so");
    let mut foreign = dir.read("one/libx.so");
    foreign[18] = goblin::elf::header::EM_SPARCV9 as u8;
    dir.write("one/libx.so", foreign);
    agree(&dir, "one:two").finds("libx.so", "two/libx.so", "library-path");
    assert_eq!(agree(&dir, "one").need("libx.so")["searched"][0]["wrong_machine"], true);
}

fn a_file_that_is_no_library_ends_the_search() {
    let dir = two_copies();
    program(&dir, "app", "one/libx.so");
    dir.write("text/libx.so", "INPUT(libx.so.1)\n".repeat(10));
    dir.write("directory/libx.so/file", "");
    program(&dir, "program/libx.so", "-no-pie");
    for first in ["text", "directory", "program"] {
        assert_eq!(agree(&dir, &format!("{first}:two")).need("libx.so")["status"], "unusable");
    }
}

fn hwcaps_subdirectories_come_first() {
    let dir = two_copies();
    program(&dir, "app", "one/libx.so");
    // Which of these count depends on the processor and on the release of glibc.
    for subdirectory in ["x86_64", "tls", "tls/x86_64", "glibc-hwcaps/power99"] {
        library(&dir, &format!("one/{subdirectory}/libx.so"), "");
        agree(&dir, "one").finds("libx.so", "libx.so", "library-path");
    }
    for level in 2..=4 {
        library(&dir, &format!("one/glibc-hwcaps/x86-64-v{level}/libx.so"), "");
        agree(&dir, "one").finds("libx.so", "libx.so", "library-path");
    }
}

fn nodeflib_keeps_out_the_system() {
    let dir = Dir::new();
    library(&dir, "libx.so", "-lm");
    program(&dir, "app", &format!("libx.so {RPATH}$ORIGIN"));
    assert_eq!(agree(&dir, "").need("libm.so.6")["status"], "found");
    library(&dir, "libx.so", "-lm -Wl,-z,nodefaultlib");
    agree(&dir, "").lacks("libm.so.6");
}

fn a_missing_version_stops_the_load() {
    let dir = Dir::new();
    for (directory, version) in [("old", "V1"), ("new", "V2")] {
        dir.write("versions", format!("{version} {{ function; }};"));
        library(&dir, &format!("{directory}/libx.so"), "-Wl,--version-script,versions");
    }
    dir.write("use.c", "void function(void); void use(void) { function(); }");
    program(&dir, "app", "use.c new/libx.so");
    assert_eq!(agree(&dir, "new").need("libx.so")["missing_versions"], serde_json::json!([]));
    assert_eq!(agree(&dir, "old").need("libx.so")["missing_versions"][0], "V2");
}

fn a_missing_interpreter_stops_the_load() {
    let dir = Dir::new();
    program(&dir, "app", "-Wl,--dynamic-linker,/nowhere/ld.so");
    assert!(dir.command(dir.path("app")).output().is_err());
    dir.elfpatch(["tree", "app"]).fails(1, "/nowhere/ld.so").prints("/nowhere/ld.so not found");
}

fn musl_inherits_runpath_behind_library_path() {
    let dir = two_copies();
    library(&dir, "one/libmid.so", "one/libx.so");
    for (tag, reason) in [(RUNPATH, "runpath"), (RPATH, "rpath")] {
        program_with(&dir, "musl-gcc", "app", &format!("one/libmid.so {tag}$ORIGIN/one"));
        agree(&dir, "").finds("libx.so", "one/libx.so", reason);
        agree(&dir, "two").finds("libx.so", "two/libx.so", "library-path");
    }
    program_with(&dir, "musl-gcc", "app", &format!("one/libx.so {RPATH}$ORIGIN/one:/$LIB"));
    agree(&dir, "").lacks("libx.so");
}

fn musl_is_its_own_libm() {
    let dir = Dir::new();
    library(&dir, "libm.so.6", "");
    program_with(&dir, "musl-gcc", "app", &format!("libm.so.6 {RPATH}$ORIGIN"));
    agree(&dir, "").finds("libm.so.6", ".so.1", "already-loaded");
}

//! `rename-sym` and `clear-version`.

use super::sample::{HOOK, HOOKED, UNEDITED, output, readelf, sample, sample_linked_with, symbols};
use crate::support::Dir;

tests![
    a_renamed_import_reaches_its_hook_and_loses_the_c_librarys_version,
    definitions_are_found_under_their_new_names_with_each_hash_style,
    a_rebuilt_hash_table_is_as_good_as_the_linkers,
    a_map_can_swap_names,
    another_librarys_version_is_kept_with_a_warning,
    flags_override_what_happens_to_a_version,
    a_version_that_loses_its_last_symbol_is_no_longer_needed,
    clearing_a_version_spares_a_hidden_twin,
    an_absent_name_is_a_warning_or_with_strict_an_error,
    an_absent_dlopen_points_to_interpose,
    renaming_onto_a_definition_is_refused,
];

fn a_renamed_import_reaches_its_hook_and_loses_the_c_librarys_version() {
    let dir = sample();
    assert_eq!(dir.patch_twice(&format!("{HOOK} --strict"), "libsample.so").stderr, "");
    assert!(symbols(&dir, "libsample.so").contains(&"hooked_getenv".into()));
    assert_eq!(output(&dir), HOOKED);
}

fn definitions_are_found_under_their_new_names_with_each_hash_style() {
    for style in ["gnu", "sysv", "both"] {
        let dir = sample_linked_with(&format!("-Wl,--hash-style={style}"));
        dir.write("map", "one uno\ntwo dos\nwho quien\n");
        dir.patch_twice("rename-sym --strict --map map", "libsample.so");
        dir.exec("program").fails(127, "undefined symbol");
        dir.patch_twice("rename-sym --strict --map map", "program");
        assert_eq!(output(&dir), UNEDITED, "{style}");
    }
}

fn a_rebuilt_hash_table_is_as_good_as_the_linkers() {
    let dir = Dir::new();
    let build = |name: &str| {
        dir.write("many.c", (0..300).map(|i| format!("int {name}_{i};\n")).collect::<String>());
        dir.cc(&format!("{name}.so"), "-shared -fPIC many.c -Wl,--hash-style=both");
    };
    build("old");
    build("wanted");
    dir.write("map", (0..300).map(|i| format!("old_{i} wanted_{i}\n")).collect::<String>());
    dir.patch_twice("rename-sym --map map", "old.so");
    let histograms = readelf(&dir, "--histogram", "old.so");
    assert_eq!(histograms.matches("Histogram").count(), 2);
    assert_eq!(histograms, readelf(&dir, "--histogram", "wanted.so"));
}

fn a_map_can_swap_names() {
    let dir = sample();
    dir.write("map", "one two\ntwo one\n");
    dir.patch("rename-sym --map map libsample.so").ok();
    // The library's own calls follow the symbols, so twelve() is what it was.
    assert_eq!(output(&dir), "original 2 1 12 unset\n");
}

fn versioned() -> Dir {
    let scripts = Dir::new();
    let script = scripts.write("versions", "V1 { global: *; };");
    sample_linked_with(&format!("-Wl,--version-script={}", script.display()))
}

fn another_librarys_version_is_kept_with_a_warning() {
    let dir = versioned();
    dir.patch_twice("rename-sym one uno", "program").says("uno keeps version V1 of libsample.so");
    assert_eq!(dir.patch_twice("rename-sym one uno", "libsample.so").stderr, "");
    assert!(symbols(&dir, "program").contains(&"uno@V1".into()));
    assert!(symbols(&dir, "libsample.so").contains(&"uno@@V1".into()));
    assert_eq!(output(&dir), UNEDITED);
}

fn flags_override_what_happens_to_a_version() {
    let dir = versioned();
    assert_eq!(dir.patch_twice("rename-sym --clear-version one uno", "program").stderr, "");
    assert!(symbols(&dir, "program").contains(&"uno".into()));
    dir.patch_twice("rename-sym --keep-version getenv secure_getenv", "libsample.so");
    assert!(
        symbols(&dir, "libsample.so").iter().any(|name| name.starts_with("secure_getenv@GLIBC_"))
    );
    dir.patch("rename-sym --keep-version --clear-version a b program")
        .fails(2, "cannot be used with");
}

fn a_version_that_loses_its_last_symbol_is_no_longer_needed() {
    let dir = versioned();
    dir.patch_twice(
        "edit --clear-version who --clear-version one --clear-version two --clear-version twelve",
        "program",
    );
    assert!(readelf(&dir, "-V", "program").contains("File: libsample.so"));
    dir.patch_twice("clear-version setting", "program");
    assert!(!readelf(&dir, "-V", "program").contains("File: libsample.so"));
    // The loader would have complained of a library without the version.
    dir.cc("libsample.so", "-shared -fPIC @edit/library.c");
    assert_eq!(dir.exec("program").prints(UNEDITED).stderr, "");
}

fn clearing_a_version_spares_a_hidden_twin() {
    let dir = Dir::new();
    dir.write(
        "twin.c",
        r#"int a(){return 1;} int b(){return 2;} __asm__(".symver a,f@V1\n.symver b,f@@V2");"#,
    );
    dir.write("versions", "V1 { }; V2 { global: f; local: a; b; } V1;");
    dir.cc("twin.so", "-shared -fPIC twin.c -Wl,--version-script=versions");
    dir.patch_twice("clear-version f", "twin.so");
    let mut twins: Vec<_> =
        symbols(&dir, "twin.so").into_iter().filter(|name| name.starts_with('f')).collect();
    twins.sort();
    assert_eq!(twins, ["f", "f@V1"]);
}

fn an_absent_name_is_a_warning_or_with_strict_an_error() {
    let dir = sample();
    dir.write("map", "absent x\none uno\nmissing y\n");
    dir.refuses(
        "rename-sym --strict --map map",
        "program",
        "error: program: no dynamic symbol named absent, missing\n",
    );
    dir.patch_twice("rename-sym --map map", "program")
        .says("warning: program: no dynamic symbol named absent, missing\n");
    assert!(symbols(&dir, "program").contains(&"uno".into()));
}

fn an_absent_dlopen_points_to_interpose() {
    let text =
        "no dynamic symbol named dlopen; it does import getenv, which `elfpatch interpose` hooks";
    let dir = sample();
    dir.patch_twice("rename-sym dlopen zmlxrocm_dlopen", "libsample.so").says(text);
    dir.refuses("rename-sym --strict dlopen zmlxrocm_dlopen", "libsample.so", text);
}

fn renaming_onto_a_definition_is_refused() {
    let dir = sample();
    dir.refuses("rename-sym one two", "libsample.so", "cannot rename one to two");
    dir.refuses("rename-sym one uno@V1", "libsample.so", "a rename cannot set a version");
    dir.refuses("rename-sym getenv two", "libsample.so", "cannot rename getenv to two");
    dir.refuses("edit --rename-sym one both --rename-sym two both", "libsample.so", "to both");
}

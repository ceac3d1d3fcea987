//! What `show` prints.

use serde_json::json;

use super::json;
use super::loading::{RUNPATH, library, program};
use crate::support::Dir;

tests![
    shows_a_librarys_metadata,
    shows_programs_of_both_kinds,
    newest_versions_are_compared_as_numbers,
    symbols_agree_with_nm,
    odd_names_are_escaped,
];

fn shows_a_librarys_metadata() {
    let dir = Dir::new();
    library(&dir, "liba.so", "");
    library(&dir, "libb.so", "");
    library(
        &dir,
        "libx.so",
        &format!("libb.so liba.so {RUNPATH}$ORIGIN:/opt -Wl,-z,now,-z,nodelete"),
    );
    dir.elfpatch(["show", "libx.so"]).ok().prints("kind         library\n").prints(
        "soname       libx.so\n\
         needed       libb.so\n\
         needed       liba.so\n\
         runpath      $ORIGIN:/opt\n\
         flags        BIND_NOW NOW NODELETE\n\
         stack        not executable\n",
    );
    let shown = json(&dir.elfpatch(["show", "--json", "libx.so"]).ok());
    assert_eq!(shown["needed"], json!(["libb.so", "liba.so"]));
    assert_eq!(shown["flags_1"], json!(["NOW", "NODELETE"]));
    assert_eq!([&shown["rpath"], &shown["runpath"]], [&json!(null), &json!("$ORIGIN:/opt")]);
    assert!(shown.get("imports").is_none());
}

fn shows_programs_of_both_kinds() {
    let dir = Dir::new();
    program(&dir, "app", "-Wl,--dynamic-linker,/my/ld.so");
    dir.elfpatch(["show", "app"])
        .ok()
        .prints("kind         program")
        .prints("interpreter  /my/ld.so");
    program(&dir, "static", "-static");
    dir.elfpatch(["show", "--symbols", "static"]).ok().prints("kind         static program");
}

fn newest_versions_are_compared_as_numbers() {
    let dir = Dir::new();
    let versions = [
        "GLIBC_2.9",
        "GLIBC_2.17",
        "GLIBC_2.2.5",
        "GLIBC_PRIVATE",
        "GLIBCXX_3.4.9",
        "GLIBCXX_3.4.30",
        "CXXABI_1.3",
        "CXXABI_TM_1",
    ];
    let each = |line: &str| -> String {
        let numbered = versions.iter().enumerate();
        numbered.map(|(i, v)| line.replace('#', &i.to_string()).replace('@', v)).collect()
    };
    dir.write("versions", each("@ { f#; };\n"));
    dir.write("old.c", each("void f#(void) {}\n"));
    dir.write("use.c", each("void f#(void); void g#(void) { f#(); }\n"));
    library(&dir, "libold.so", "old.c -Wl,--version-script,versions");
    library(&dir, "libx.so", "-fPIC use.c libold.so");
    let shown = dir.elfpatch(["show", "libx.so"]).ok();
    shown.prints("glibc        2.17\nlibstdc++    GLIBCXX_3.4.30 CXXABI_1.3\n");
}

fn symbols_agree_with_nm() {
    let dir = Dir::new();
    let libm = dir.tool("cc", ["-print-file-name=libm.so.6"]).ok().stdout;
    let shown = dir
        .elfpatch(["show", "--symbols", libm.trim()])
        .ok()
        .prints(" from libc.so.6")
        .prints(" (weak)");
    for (label, filter) in [("import", "--undefined-only"), ("export", "--defined-only")] {
        let rows = shown.stdout.lines().filter_map(|line| line.strip_prefix(label));
        let ours = rows.map(|row| row.split_whitespace().next().unwrap());
        let listed = dir.tool("nm", ["-D", filter, libm.trim()]).ok().stdout;
        let theirs = listed.lines().map(|line| line.rsplit(' ').next().unwrap());
        // nm leaves the version off the symbol that stands for that version.
        let sorted = |names: Vec<&str>| {
            let kept = names.into_iter().filter(|name| !name.starts_with("GLIBC_"));
            kept.map(String::from).collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(sorted(ours.collect()), sorted(theirs.collect()));
    }
    let shown = json(&dir.elfpatch(["show", "--symbols", "--json", libm.trim()]).ok());
    assert!(shown["exports"].as_array().unwrap().iter().any(|symbol| symbol["name"] == "cos"));
}

fn odd_names_are_escaped() {
    let dir = Dir::new();
    library(&dir, "libx.so", "-Wl,-soname,é-XY");
    let mut bytes = dir.read("libx.so");
    let at = bytes.windows(3).position(|window| window == b"-XY").unwrap();
    bytes[at + 1..at + 3].copy_from_slice(b"\x1b\xff");
    dir.write("libx.so", bytes);
    dir.elfpatch(["show", "libx.so"]).ok().prints(r"é-\x1b\xff");
    dir.elfpatch(["check", "libx.so"]).ok();
}

//! `rpath`.

use super::sample::{UNEDITED, output, sample, tagged};
use crate::support::Run;

tests![
    a_set_run_path_is_where_libraries_are_found,
    a_file_keeps_its_tag_unless_one_is_chosen,
    entries_are_added_once_at_either_end,
    entries_are_removed_and_the_tag_with_the_last,
    an_empty_value_empties_a_tag_and_creates_none,
    shrinking_keeps_what_provides_a_library_or_cannot_be_judged,
];

fn a_set_run_path_is_where_libraries_are_found() {
    let dir = sample();
    dir.cc("elsewhere/libsample.so", "-shared -fPIC -DNAME=elsewhere @edit/library.c");
    dir.patch_twice("rpath set /nowhere:$ORIGIN/elsewhere", "program");
    assert_eq!(output(&dir), "elsewhere 1 2 12 unset\n");
}

fn a_file_keeps_its_tag_unless_one_is_chosen() {
    let dir = sample();
    dir.cc("decoy/libsample.so", "-shared -fPIC -DNAME=decoy @edit/library.c");
    let beside_decoy = || dir.command(dir.path("program")).env("LD_LIBRARY_PATH", "decoy").run();
    dir.patch_twice("rpath set --tag runpath $ORIGIN", "program");
    beside_decoy().prints("decoy");
    dir.patch_twice("edit --rpath-tag rpath", "program");
    dir.patch_twice("rpath set $ORIGIN/.", "program");
    beside_decoy().prints(UNEDITED);

    dir.patch_twice("rpath set /new", "libsample.so");
    assert_eq!(tagged(&dir, "RUNPATH", "libsample.so"), ["/new"]);
}

fn entries_are_added_once_at_either_end() {
    let dir = sample();
    dir.patch_twice("rpath add /a:/b:", "libsample.so");
    dir.patch_twice("rpath add /c:/a", "libsample.so");
    assert_eq!(tagged(&dir, "RUNPATH", "libsample.so"), ["/a:/b:/c"]);
    dir.patch_twice("rpath add --first /d:/b", "libsample.so");
    assert_eq!(tagged(&dir, "RUNPATH", "libsample.so"), ["/d:/b:/a:/c"]);
}

fn entries_are_removed_and_the_tag_with_the_last() {
    let dir = sample();
    dir.patch_twice("rpath set /a:/b:/c", "libsample.so");
    dir.patch_twice("rpath remove --entry /b", "libsample.so");
    assert_eq!(tagged(&dir, "RUNPATH", "libsample.so"), ["/a:/c"]);
    dir.patch_twice("rpath remove --entry /c:/a", "libsample.so");
    assert!(tagged(&dir, "RUNPATH", "libsample.so").is_empty());
    dir.patch_twice("rpath remove", "program");
    dir.exec("program").fails(127, "libsample.so");
}

fn an_empty_value_empties_a_tag_and_creates_none() {
    let dir = sample();
    dir.elfpatch(["rpath", "set", "--tag", "runpath", "", "program", "libsample.so"]).ok();
    assert_eq!(tagged(&dir, "RUNPATH", "program"), [""]);
    assert!(tagged(&dir, "RUNPATH", "libsample.so").is_empty());
}

fn shrinking_keeps_what_provides_a_library_or_cannot_be_judged() {
    let dir = sample();
    dir.write("second/libsample.so", dir.read("libsample.so"));
    let root = dir.root().display();
    dir.patch_twice(
        &format!("rpath set --tag runpath /nowhere::$ORIGIN/x:{root}:{root}/second"),
        "program",
    );
    dir.patch("rpath shrink --allowed-prefixes /nix/store program -o strict").ok();
    assert_eq!(tagged(&dir, "RUNPATH", "strict"), ["$ORIGIN/x"]);
    dir.patch_twice("rpath shrink", "program");
    assert_eq!(tagged(&dir, "RUNPATH", "program"), [format!("$ORIGIN/x:{root}")]);
    assert_eq!(output(&dir), UNEDITED);
}

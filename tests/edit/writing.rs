//! `-o`, `--dry-run`, and how little an edit writes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use elfpatch_patcher::{Edits, Options, Position, patch_bytes, shrink};

use super::sample::{HOOK, HOOKED, output, sample, tagged};
use crate::support::{Dir, ELFPATCH};

tests![
    a_copy_has_the_bytes_of_an_edit_in_place,
    a_copy_is_written_even_if_nothing_changes,
    the_output_may_be_the_input_but_not_a_directory,
    a_dry_run_prints_the_plan_and_writes_nothing,
    an_edit_that_changes_nothing_writes_nothing,
    only_metadata_is_written,
    a_file_named_twice_is_edited_once,
    concurrent_edits_are_all_kept,
    a_rewrite_does_not_undo_an_edit_made_while_it_read,
];

fn a_copy_has_the_bytes_of_an_edit_in_place() {
    let dir = sample();
    let original = dir.read("program");
    fs::set_permissions(dir.path("program"), fs::Permissions::from_mode(0o750)).unwrap();
    dir.patch("add-needed libm.so.6 program -o copy --sync").ok();
    assert!(dir.read("program") == original);
    assert_eq!(fs::metadata(dir.path("copy")).unwrap().mode() & 0o7777, 0o750);

    dir.patch("add-needed libm.so.6 program").ok();
    let (in_memory, _) =
        patch_bytes(&original, Edits::new().add_needed("libm.so.6", Position::First)).unwrap();
    assert!(dir.read("program") != original && dir.read("program") == dir.read("copy"));
    assert!(dir.read("program") == in_memory);
}

fn a_copy_is_written_even_if_nothing_changes() {
    let dir = sample();
    dir.write("copy", "something older");
    dir.patch("add-needed libsample.so program -o copy").ok();
    assert!(dir.read("copy") == dir.read("program"));
}

fn the_output_may_be_the_input_but_not_a_directory() {
    let dir = sample();
    dir.patch(&format!("{HOOK} libsample.so -o ./libsample.so")).ok();
    assert_eq!(output(&dir), HOOKED);
    for edit in ["add-needed libm.so.6", "add-needed libm.so.6 --dry-run", "interpose --shim rocm"]
    {
        dir.patch(&format!("{edit} program -o .")).fails(1, ".: is a directory");
    }
    assert!(!dir.path("libzmlxrocm.so.0").exists());
    dir.patch("add-needed libm.so.6 program -o absent/out")
        .fails(1, "absent/out: cannot create it");
}

fn a_dry_run_prints_the_plan_and_writes_nothing() {
    let dir = sample();
    let before = dir.read("libsample.so");
    let ran = dir.patch(&format!("{HOOK} --dry-run libsample.so")).ok();
    ran.prints("getenv renamed to hooked_getenv").prints("in place").prints("dynamic strings");
    dir.patch(&format!("{HOOK} --dry-run libsample.so -o out")).ok().prints("into a copy at out");
    assert!(dir.read("libsample.so") == before && !dir.path("out").exists());
}

fn an_edit_that_changes_nothing_writes_nothing() {
    let dir = sample();
    let long_ago = std::time::UNIX_EPOCH;
    fs::File::open(dir.path("program")).unwrap().set_modified(long_ago).unwrap();
    dir.patch("add-needed -v libsample.so program").ok().prints("program: nothing to change");
    assert_eq!(fs::metadata(dir.path("program")).unwrap().modified().unwrap(), long_ago);
}

fn only_metadata_is_written() {
    let dir = Dir::new();
    dir.write("big.c", "const char big[32 << 20] = {1};");
    dir.cc("big.so", "-shared -fPIC big.c @edit/library.c");
    // A shell's counters take in those of each child that it has waited for.
    let script = format!(r#""$0" {} big.so && cat /proc/$$/io"#, HOOK.replace('$', r"\$"));
    let counters = dir.tool("sh", ["-c", &script, ELFPATCH]).ok().stdout;
    let counter = |name| {
        counters.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok()).unwrap()
    };
    assert!((1000..32 << 10).contains(&counter("wchar: ")), "{counters}");
    assert!(counter("rchar: ") < 1 << 20, "{counters}");
}

fn a_file_named_twice_is_edited_once() {
    let dir = sample();
    std::os::unix::fs::symlink("libsample.so", dir.path("link.so")).unwrap();
    dir.write("swap", "one two\ntwo one\n");
    dir.patch("rename-sym --map swap libsample.so link.so ./libsample.so link.so").ok();
    assert_eq!(output(&dir), "original 2 1 12 unset\n");
}

fn concurrent_edits_are_all_kept() {
    let dir = sample();
    let names: Vec<String> = (10..34).map(|i| format!("lib{i}.so")).collect();
    let start = |name: &String| {
        dir.command(ELFPATCH).args(["add-needed", name, "libhook.so"]).spawn().unwrap()
    };
    for mut editor in names.iter().map(start).collect::<Vec<_>>() {
        assert!(editor.wait().unwrap().success());
    }
    let mut needed = tagged(&dir, "NEEDED", "libhook.so");
    needed.retain(|name| name != "libc.so.6");
    needed.sort();
    assert_eq!(needed, names);
    dir.patch("check libhook.so").ok();
}

/// This is how `slim` replaces a file.
fn a_rewrite_does_not_undo_an_edit_made_while_it_read() {
    let dir = sample();
    let path = dir.path("libsample.so");
    let read = fs::File::open(&path).unwrap();
    dir.patch(&format!("{HOOK} libsample.so")).ok();
    let failure = shrink::replace_file(&path, &read, &Options::new(), |_| Ok(())).unwrap_err();
    assert!(failure.to_string().contains("run the command again"), "{failure}");
    assert_eq!(output(&dir), HOOKED);
}

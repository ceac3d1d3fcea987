//! Rename maps, as people save them.

use super::sample::{sample, symbols};
use crate::support::ELFPATCH;

tests![
    the_whole_map_applies_however_it_is_saved,
    a_bad_line_is_reported_by_number,
    a_map_can_come_through_a_pipe
];

fn the_whole_map_applies_however_it_is_saved() {
    let dir = sample();
    for map in [
        "one uno\n\n\ntwo dos\n",
        "\u{feff}one uno\r\n\r\ntwo dos\r\n",
        "# numbers\n  one\t\tuno  # the first\n\t\ntwo dos",
        "one uno\rtwo dos\r",
        "one uno\none uno\ntwo dos\n",
    ] {
        dir.write("map", map);
        assert_eq!(dir.patch("rename-sym --map map program -o out").ok().stderr, "", "{map:?}");
        let names = symbols(&dir, "out");
        assert!(names.contains(&"uno".into()) && names.contains(&"dos".into()), "{map:?}");
    }
}

fn a_bad_line_is_reported_by_number() {
    let dir = sample();
    for (map, error) in [
        ("one uno\n\ntwo\n", "map: line 3: expected OLD NEW, found `two`"),
        ("one uno eins\n", "map: line 1: expected OLD NEW"),
        ("one uno\r\none eins\r\n", "map: line 2: one is already renamed to uno on line 1"),
        ("o\0n\0e\0 \0u\0n\0o\0", "save it as UTF-8"),
    ] {
        dir.write("map", map);
        dir.refuses("rename-sym --map map", "program", error);
    }
    dir.patch("rename-sym --map /dev/null program").ok().says("the map has no renames");
    dir.refuses("rename-sym --map absent", "program", "absent: cannot read the map");
}

fn a_map_can_come_through_a_pipe() {
    let dir = sample();
    dir.tool(
        "sh",
        ["-c", r#""$0" shim cuda --print-map | "$0" rename-sym --map - libsample.so"#, ELFPATCH],
    )
    .ok();
    assert!(symbols(&dir, "libsample.so").contains(&"zmlxcuda_getenv".into()));
}

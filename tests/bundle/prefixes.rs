//! A bundle points only into itself: conda's prefix, and the paths in pkg-config files.

use std::fs;

use serde_json::json;

use super::output::{bundle, call};
use super::packages::{Codec, Package, library, library_from};
use crate::support::{Dir, Run, tool};

tests![
    every_list_of_condas_is_read_and_no_byte_moves,
    an_installed_environment_is_not_needed_afterwards,
    an_environment_that_was_moved_loses_its_old_prefix,
    pkg_config_files_follow_a_move,
];

const ROCM: &str = "--preset rocm --gfx none --include share";
const PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

/// Its `f` returns 111 if it finds its file, by the end of the string and by its compiled-in length,
/// and if the string's tail is where it was.
fn files(dir: &Dir, prefix: &str) -> Package {
    let source = format!(
        r#"#include <string.h>
        #include <unistd.h>
        static const char path[] = "{prefix}/share/acme/table";
        const char *volatile whole = path, *volatile tail = path + sizeof path - sizeof "/table";
        int f(void) {{
            return 100 * !access(whole, R_OK) + 10 * (strlen(whole) == sizeof path - 1) + !strcmp(tail, "/table");
        }}"#
    );
    (Package::new().file("lib/liba.so.1", library_from(dir, "liba.so.1", &[], &source, "")))
        .file("share/acme/table", format!("{prefix}/lib {prefix}2\n"))
}

#[track_caller]
fn assert_relocated(dir: &Dir, prefix: &str) {
    assert_eq!(call(dir, "out/lib/liba.so.1", "f"), 111);
    assert_eq!(dir.read("out/share/acme/table"), format!("/opt/rocm/lib {prefix}2\n").as_bytes());
}

fn every_list_of_condas_is_read_and_no_byte_moves() {
    let dir = Dir::new();
    let row = |path| json!({ "_path": path, "prefix_placeholder": PLACEHOLDER });
    let paths = json!({ "paths": [row("lib/liba.so.1"), row("share/acme/table")] });
    for (name, list) in [
        ("info/paths.json", paths.to_string()),
        (
            "info/has_prefix",
            format!("{PLACEHOLDER} binary \"lib/liba.so.1\"\r\nshare/acme/table\r\n"),
        ),
        // conda-pack puts the placeholders back.
        ("conda-meta/acme-1-0.json", json!({ "paths_data": paths }).to_string()),
    ] {
        let package = files(&dir, PLACEHOLDER).file("info/index.json", r#"{"name": "acme"}"#);
        dir.write("a.tar", package.file(name, list).tar(Codec::Plain));
        bundle(&dir, &format!("{ROCM} a.tar")).ok();
        assert_relocated(&dir, PLACEHOLDER);
    }
}

fn an_installed_environment_is_not_needed_afterwards() {
    let dir = Dir::new();
    let prefix = dir.path("env").display().to_string();
    files(&dir, &prefix).file("conda-meta/history", "").unpack(&dir, "env");
    bundle(&dir, "env").ok().says("lib/liba.so.1: it names its conda environment");
    bundle(&dir, &format!("{ROCM} env/")).ok();
    fs::remove_dir_all(prefix.as_str()).unwrap();
    assert_relocated(&dir, &prefix);
}

fn an_environment_that_was_moved_loses_its_old_prefix() {
    let old = "/home/someone/conda/envs/acme";
    let pc = "lib/pkgconfig/z.pc";
    let by_conda = json!([{ "_path": pc, "prefix_placeholder": PLACEHOLDER }]);
    let by_micromamba = json!([{ "_path": pc, "sha256": "1", "sha256_in_prefix": "2" }]);
    for (place, paths) in [
        (format!("-p {old}/"), json!([])),
        (format!("--prefix={old}"), json!([])),
        ("-n acme".into(), by_conda),
        ("-p ./acme".into(), by_micromamba),
    ] {
        let dir = Dir::new();
        (files(&dir, old).file(pc, format!("prefix={old}\n")))
            .file("conda-meta/history", format!("# cmd: conda create {place} z\n"))
            .file("conda-meta/z-1-0.json", json!({ "paths_data": { "paths": paths } }).to_string())
            .unpack(&dir, "moved");
        bundle(&dir, &format!("{ROCM} moved")).ok();
        assert_relocated(&dir, old);
    }

    let dir = Dir::new();
    let paths = json!([{ "_path": "lib/liba.so.1", "prefix_placeholder": PLACEHOLDER }]);
    let record = json!({ "paths_data": { "paths": paths } }).to_string();
    files(&dir, old).file("conda-meta/a-1-0.json", record).unpack(&dir, "moved");
    let ran = bundle(&dir, &format!("{ROCM} moved")).ok();
    ran.says("lib/liba.so.1: it names the place from which its conda environment was moved");
}

fn pkg_config_files_follow_a_move() {
    let rest = "Name: a\nDescription: a\nVersion: 1\nLibs: -L${libdir}\n";
    for (prefix, lib) in [("/usr", "lib/x86_64-linux-gnu"), ("/opt/acme", "lib64")] {
        let dir = Dir::new();
        let text = format!(
            "prefix={prefix}\nlibdir={prefix}/{lib}\n{rest}\
             Cflags: -I${{prefix}}/include -I{prefix}/include/a -I/usr/include/hosts\n"
        );
        (Package::new().file(&format!("{lib}/liba.so.1"), library(&dir, "liba.so.1", &[])))
            .file(&format!("{lib}/pkgconfig/a.pc"), text)
            .file("include/a/a.h", "")
            .unpack(&dir, "source");
        bundle(&dir, "--dev source").ok();
        fs::rename(dir.path("out"), dir.path("moved")).unwrap();
        let mut command = dir.command(tool("pkg-config"));
        command.args(["--cflags", "--libs", "a"]);
        let flags =
            command.env("PKG_CONFIG_PATH", dir.path("moved/lib/pkgconfig")).run().ok().stdout;
        let real = |flag: &str| fs::canonicalize(&flag[2..]).unwrap_or(flag[2..].into());
        let expected = ["moved/include", "moved/include/a", "/usr/include/hosts", "moved/lib"];
        let found = Vec::from_iter(flags.split_whitespace().map(real));
        assert_eq!(found, expected.map(|path| dir.path(path)));
    }
}

//! A bundle points only into itself: conda's prefix, and the paths in pkg-config files.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::output::{bundle, bundle_manifest, call};
use super::packages::{Codec, Package, library, library_from};
use crate::support::{Dir, Run, tool};

tests![
    every_list_of_condas_is_read_and_no_byte_moves,
    an_installed_environment_is_not_needed_afterwards,
    an_environment_that_was_moved_loses_its_old_prefix,
    an_environment_may_have_a_shorter_path_than_the_vendors_prefix,
    scripts_and_cmake_files_do_without_the_shim,
    a_shell_script_finds_the_bundle_from_its_own_path,
    a_script_that_cannot_be_served_keeps_its_environment,
    a_path_in_the_history_need_not_be_a_prefix,
    an_environment_may_have_packages_from_before_and_after_a_move,
    pkg_config_files_follow_a_move,
    fixed_up_and_nvidias_pkg_config_files_follow_too,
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
    bundle(&dir, "--unmodified env").ok().says("lib/liba.so.1: it names its conda environment");
    bundle(&dir, "--include share env").ok();
    fs::rename(dir.path("out"), dir.path("plain")).unwrap();
    bundle(&dir, &format!("{ROCM} env/")).ok();
    fs::remove_dir_all(prefix.as_str()).unwrap();
    assert_relocated(&dir, &prefix);
    assert_eq!(call(&dir, "plain/lib/liba.so.1", "f"), 111);
}

fn an_environment_may_have_a_shorter_path_than_the_vendors_prefix() {
    let dir = Dir::new();
    let prefix = dir.path("env").display().to_string();
    let package = files(&dir, &prefix).file("share/acme/other", format!("/mirror{prefix}"));
    package.file("conda-meta/history", "").unpack(&dir, "env");
    let keys = format!("shim = 'cuda'\ninstall-prefix = '{prefix}/longer'\ninclude = ['share']");
    bundle_manifest(&dir, &format!("{keys}\n[[source]]\npath = 'env'")).ok();
    fs::remove_dir_all(prefix.as_str()).unwrap();
    assert_eq!(call(&dir, "out/lib/liba.so.1", "f"), 111);
    assert_eq!(dir.read("out/share/acme/other"), format!("/mirror{prefix}").as_bytes());
}

fn scripts_and_cmake_files_do_without_the_shim() {
    let dir = Dir::new();
    let prefix = dir.path("env").display().to_string();
    files(&dir, &prefix)
        .file("conda-meta/history", "")
        .executable("bin/plain", format!("#!{prefix}/bin/sh\necho plain"))
        .executable("bin/traced", format!("#!{prefix}/bin/sh -x\necho traced"))
        .file("lib/cmake/a/a.cmake", format!("file(READ \"{prefix}/share/acme/table\" table)"))
        .unpack(&dir, "env");
    bundle(&dir, "--dev --include share env").ok();
    fs::remove_dir_all(prefix.as_str()).unwrap();
    dir.exec("out/bin/plain").ok().prints("plain");
    dir.exec("out/bin/traced").ok().says("+ echo traced");
    dir.tool("cmake", ["-P", "out/lib/cmake/a/a.cmake"]).ok();
}

fn a_shell_script_finds_the_bundle_from_its_own_path() {
    const BODY: &str = r#"cd /
        # It's in PREFIX.
        cat PREFIX/share/a "PREFIX/share/a" 'PREFIX/share/a' ${UNSET:-PREFIX/share/a}
        cat "${UNSET:-PREFIX/share/a}" "$(echo "PREFIX/share/a")"
        printf %s "`echo \"'\"`" \" "$(cat PREFIX/share/a)" $#
        cat <<'A' >/dev/null # It's quoted.
it's " $(
A
        read -r file <<-END
PREFIX/share/a
END
        cat "$file"
        [ -z "$0" ] && exec /bin/sh "$0" --again
        exec PREFIX/bin/real"#;
    for (first_line, preset) in
        [("/bin/sh -eu", ""), ("/usr/bin/env bash", ROCM), ("PREFIX/bin/sh", "")]
    {
        let dir = Dir::new();
        let prefix = dir.path("env").display().to_string();
        files(&dir, &prefix)
            .file("conda-meta/history", "")
            .file("share/a", "a")
            .executable("bin/real", "#!/bin/sh\necho real")
            .executable("bin/wrap", format!("#!{first_line}\n{BODY}").replace("PREFIX", &prefix))
            .unpack(&dir, "env");
        let expected = dir.tool("sh", ["env/bin/wrap"]).ok().stdout;
        assert_eq!(expected, "aaaaaa'\"a0areal\n");
        let ran = bundle(&dir, &format!("{preset} --include bin --include share env")).ok();
        assert_eq!(ran.stderr, "");
        fs::remove_dir_all(prefix).unwrap();
        fs::rename(dir.path("out"), dir.path("it's a  $b*")).unwrap();
        std::os::unix::fs::symlink("it's a  $b*/bin/wrap", dir.path("link")).unwrap();
        assert_eq!(dir.exec("link").ok().stdout, expected);
        assert_eq!(dir.tool("sh", ["it's a  $b*/bin/wrap"]).ok().stdout, expected);
        // Only bash tells a sourced script its own path.
        dir.write("user/bin/job", ". ./link");
        dir.tool("dash", ["user/bin/job"]).fails(1, "cannot find its bundle");
    }
}

fn a_script_that_cannot_be_served_keeps_its_environment() {
    let dir = Dir::new();
    let prefix = dir.path("env").display().to_string();
    let scripts = [
        ("bin/document", format!("#!/bin/sh\ncat <<'END'\n{prefix}/a\nEND\n")),
        ("bin/indented", format!("#!/bin/sh\ncat <<'END'\n  END\n{prefix}/a\nEND\n")),
        ("bin/command", format!("#!/bin/sh\ncat <<END\n$(cat '{prefix}/a')\nEND\n")),
        ("bin/backquote", format!("#!/bin/sh\necho `ls {prefix}`\n")),
        ("bin/twice", format!("#!/bin/sh\neval 'ls {prefix}'\n")),
        ("bin/launcher", format!("#!/bin/sh\n\"exec\" {prefix}/bin/python \"$0\"\n")),
        ("bin/python-script", format!("#!/usr/bin/python3\nprint('{prefix}')\n")),
        ("share/acme/setup.sh", format!("A={prefix}\n")),
    ];
    let mut package = files(&dir, &prefix).file("conda-meta/history", "");
    for (path, text) in &scripts {
        package = package.executable(path, text);
    }
    package.unpack(&dir, "env");
    let ran = bundle(&dir, "--include bin --include share env").ok();
    for (path, text) in &scripts {
        assert!(ran.stderr.contains(&format!("{path}: it names its conda environment")), "{path}");
        assert_eq!(dir.read(format!("out/{path}")), text.as_bytes());
    }
    bundle(&dir, &format!("{ROCM} --include bin env")).ok().says("bin/document: it is a script");
}

fn a_path_in_the_history_need_not_be_a_prefix() {
    for is_moved in [false, true] {
        let dir = Dir::new();
        let parent = if is_moved { "/x".to_owned() } else { dir.root().display().to_string() };
        let prefix = format!("{parent}/my env");
        let others = format!("{parent}/my/data /usr/share/a /srv/a/long/path/of/another/tool/a");
        let history = format!(
            "# cmd: conda create -p {prefix} acme\n# cmd: python -m tool -p /usr/share\n\
             # cmd: tool install -p /srv/a/long/path/of/another/tool\n"
        );
        let row = |path| json!({ "_path": path, "prefix_placeholder": PLACEHOLDER });
        let paths = json!({ "paths": [row("lib/liba.so.1"), row("share/acme/others")] });
        files(&dir, &prefix)
            .file("share/acme/others", format!("{prefix} {others}"))
            .file("conda-meta/history", history)
            .file("conda-meta/a-1-0.json", json!({ "paths_data": paths }).to_string())
            .unpack(&dir, "my env");
        dir.elfpatch(format!("bundle -o out {ROCM}").split(' ').chain(["my env"])).ok();
        assert_relocated(&dir, &prefix);
        assert_eq!(dir.read("out/share/acme/others"), format!("/opt/rocm {others}").as_bytes());
    }
}

fn an_environment_may_have_packages_from_before_and_after_a_move() {
    let dir = Dir::new();
    let present = dir.path("env").display().to_string();
    let old = "/an/old/place/env";
    let row = |path| json!({ "_path": path, "prefix_placeholder": PLACEHOLDER });
    let paths = json!({ "paths": [row("lib/liba.so.1"), row("share/acme/later")] });
    files(&dir, old)
        .file("share/acme/later", &present)
        .file(
            "conda-meta/history",
            format!("# cmd: conda create -p {old} -y\n# cmd: conda install -p {present} -y\n"),
        )
        .file("conda-meta/a-1-0.json", json!({ "paths_data": paths }).to_string())
        .unpack(&dir, "env");
    bundle(&dir, &format!("{ROCM} env")).ok();
    assert_relocated(&dir, old);
    assert_eq!(dir.read("out/share/acme/later"), b"/opt/rocm");
}

/// The directories in a package's flags, once the bundle has moved.
fn directories_after_a_move(dir: &Dir, package: &str) -> Vec<PathBuf> {
    fs::rename(dir.path("out"), dir.path("moved")).unwrap();
    let mut command = dir.command(tool("pkg-config"));
    command.args(["--cflags", "--libs", package]);
    let flags = command.env("PKG_CONFIG_PATH", dir.path("moved/lib/pkgconfig")).run().ok().stdout;
    let real = |flag: &str| fs::canonicalize(&flag[2..]).unwrap_or(flag[2..].into());
    flags.split_whitespace().map(real).collect()
}

fn fixed_up_and_nvidias_pkg_config_files_follow_too() {
    let text = "cudaroot=/usr/local/cuda-12.6\nlibdir=${cudaroot}/targets/x86_64-linux/lib\n\
        includedir=${cudaroot}/targets/x86_64-linux/include\n\
        Name: old\nDescription: a\nVersion: 1\nLibs: -L${libdir}\nCflags: -I${includedir}\n";
    let fixup = "unmodified = false\n[[fixup]]\nfiles = '**/*.pc'\n\
        substitute = [{ from = 'cuda-12.6', to = 'cuda' }]";
    for keys in ["", fixup] {
        let dir = Dir::new();
        (Package::new().file("lib/libcudart.so.12", library(&dir, "libcudart.so.12", &[])))
            .file("include/cuda.h", "")
            .file("lib/pkgconfig/cudart-12.6.pc", text)
            .symlink("lib/pkgconfig/cudart.pc", "cudart-12.6.pc")
            .unpack(&dir, "v/usr/local/cuda-12.6/targets/x86_64-linux");
        let manifest = format!("preset = 'cuda'\ndev = true\nsource = [{{ path = 'v' }}]\n{keys}");
        bundle_manifest(&dir, &manifest).ok();
        let is_unchanged = dir.read("out/lib/pkgconfig/cudart-12.6.pc") == text.as_bytes();
        assert_eq!(is_unchanged, keys.is_empty());
        dir.elfpatch(["check", "out"]).ok();
        let expected = ["moved/include", "moved/lib"].map(|path| dir.path(path));
        assert_eq!(directories_after_a_move(&dir, "cudart"), expected);
    }
}

fn an_environment_that_was_moved_loses_its_old_prefix() {
    let old = "/home/someone/conda/envs/acme";
    let pc = "lib/pkgconfig/z.pc";
    let only_library = json!([{ "_path": "lib/liba.so.1", "prefix_placeholder": PLACEHOLDER }]);
    let by_conda = json!([{ "_path": pc, "prefix_placeholder": PLACEHOLDER }]);
    let by_micromamba = json!([{ "_path": pc, "sha256": "1", "sha256_in_prefix": "2" }]);
    for (place, paths) in [
        (format!("-p {old}/"), only_library.clone()),
        (format!("--prefix={old}"), only_library),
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
        let expected = ["moved/include", "moved/include/a", "/usr/include/hosts", "moved/lib"];
        assert_eq!(directories_after_a_move(&dir, "a"), expected.map(|path| dir.path(path)));
    }
}

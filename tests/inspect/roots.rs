//! `tree --root`, the cache and the default directories, borne out by the real loader in a chroot.

use std::fs;
use std::os::unix::fs::symlink;

use super::json;
use super::loading::{Agreed, RPATH, RUNPATH, compare, library, program, program_with};
use crate::support::{Dir, Run, skip, tool};

tests![
    default_directories_are_the_loaders_own,
    the_cache_beats_default_directories_in_each_format,
    the_cache_ranks_hwcaps_entries,
    nodeflib_still_takes_cached_libraries_from_elsewhere,
    a_damaged_cache_is_no_cache,
    links_and_dot_dot_stay_inside_the_root,
    an_old_loader_has_its_own_directories_and_no_hwcaps,
    musl_reads_its_path_file,
    a_file_outside_the_root_keeps_its_origin,
    a_foreign_root_needs_no_emulator,
];

fn interpreter(dir: &Dir, program: &str) -> String {
    goblin::elf::Elf::parse(&dir.read(program)).unwrap().interpreter.unwrap().to_owned()
}

fn install(dir: &Dir, from: &str, to: &str) {
    fs::copy(from, dir.write(format!("root{to}"), "")).unwrap();
}

/// A root with this machine's loader and C library, and an /app that needs libx.so.1.
fn system(args: &str) -> Dir {
    let dir = Dir::new();
    library(&dir, "libx.so.1", "");
    program(&dir, "root/app", &format!("libx.so.1 {args}"));
    program(&dir, "plain", "");
    for path in dir.exec("plain").ok().stdout.lines() {
        install(&dir, path, path);
    }
    dir
}

/// The default directory that holds the C library.
fn system_directory(dir: &Dir) -> String {
    let loaded = dir.exec("plain").ok().stdout;
    loaded.lines().find_map(|path| path.strip_suffix("/libc.so.6")).unwrap().to_owned()
}

fn ldconfig(dir: &Dir, format: &str) {
    dir.write("root/etc/ld.so.conf", "/opt/cached\n");
    let script = format!("PATH=$PATH:/usr/sbin:/sbin; ldconfig -X -c {format} -r root");
    dir.tool("sh", ["-c", &script]).ok();
}

#[track_caller]
fn agree(dir: &Dir) -> Agreed {
    if !dir.tool("unshare", ["-r", "--root=/", "true"]).status.success() {
        skip("needs user namespaces");
    }
    let real = dir.tool("unshare", ["-r", "--root=root", "/app"]);
    let tree = dir.elfpatch(["tree", "--json", "--root", "root", "root/app"]);
    compare(&real, &tree, |path| dir.path(format!("root{path}")))
}

fn default_directories_are_the_loaders_own() {
    let dir = system("");
    agree(&dir).lacks("libx.so.1");
    // Each distribution's loader takes only some of these.
    for directory in ["/usr/local/lib", "/usr/lib", "/usr/lib64", "/lib", "/lib64"] {
        library(&dir, &format!("root{directory}/libx.so.1"), "");
        agree(&dir);
    }
    agree(&dir).finds("libx.so.1", "/libx.so.1", "default-path");
}

fn the_cache_beats_default_directories_in_each_format() {
    for format in ["new", "compat", "old"] {
        let dir = system("");
        library(&dir, "root/opt/cached/libx.so.1", "");
        ldconfig(&dir, format);
        library(&dir, &format!("root{}/libx.so.1", system_directory(&dir)), "");
        agree(&dir).finds("libx.so.1", "root/opt/cached/libx.so.1", "cache");
        fs::remove_file(dir.path("root/opt/cached/libx.so.1")).unwrap();
        agree(&dir).finds("libx.so.1", "/libx.so.1", "default-path");
    }
}

fn the_cache_ranks_hwcaps_entries() {
    let dir = system("");
    for subdirectory in
        [".", "glibc-hwcaps/aaa", "glibc-hwcaps/x86-64-v2", "glibc-hwcaps/x86-64-v3"]
    {
        library(&dir, &format!("root/opt/cached/{subdirectory}/libx.so.1"), "");
        ldconfig(&dir, "new");
        agree(&dir).finds("libx.so.1", "/libx.so.1", "cache");
    }
}

fn nodeflib_still_takes_cached_libraries_from_elsewhere() {
    let dir = system(&format!("{RUNPATH}/mine"));
    library(&dir, "root/opt/cached/libdeep.so.1", "");
    library(&dir, "root/mine/libx.so.1", "root/opt/cached/libdeep.so.1 -Wl,-z,nodefaultlib");
    ldconfig(&dir, "new");
    agree(&dir).finds("libdeep.so.1", "opt/cached/libdeep.so.1", "cache");
    let moved = format!("root{}/libdeep.so.1", system_directory(&dir));
    fs::rename(dir.path("root/opt/cached/libdeep.so.1"), dir.path(moved)).unwrap();
    ldconfig(&dir, "new");
    agree(&dir).lacks("libdeep.so.1");
}

fn a_damaged_cache_is_no_cache() {
    let dir = system("");
    library(&dir, "root/opt/cached/libx.so.1", "");
    ldconfig(&dir, "new");
    let cache = dir.read("root/etc/ld.so.cache");
    for length in [0, 22, 60] {
        dir.write("root/etc/ld.so.cache", &cache[..length]);
        agree(&dir).lacks("libx.so.1");
    }
}

fn links_and_dot_dot_stay_inside_the_root() {
    let dir = system(&format!("{RPATH}/loop:/../../link"));
    library(&dir, "root/store/libx.so.1.2", "");
    fs::create_dir(dir.path("root/real")).unwrap();
    symlink("/loop", dir.path("root/loop")).unwrap();
    symlink("/real", dir.path("root/link")).unwrap();
    symlink("../../../../store/libx.so.1.2", dir.path("root/real/libx.so.1")).unwrap();
    agree(&dir).finds("libx.so.1", "link/libx.so.1", "rpath");
    // This target exists, but only outside the root.
    fs::remove_file(dir.path("root/real/libx.so.1")).unwrap();
    symlink(dir.path("libx.so.1"), dir.path("root/real/libx.so.1")).unwrap();
    agree(&dir).lacks("libx.so.1");
}

fn an_old_loader_has_its_own_directories_and_no_hwcaps() {
    let dir = Dir::new();
    let sysroot = dir.tool("glibc-2.17-sysroot", [""; 0]).ok().stdout.trim().to_owned();
    for file in ["/lib64/ld-linux-x86-64.so.2", "/lib64/libc.so.6"] {
        install(&dir, &format!("{sysroot}{file}"), file);
    }
    for directory in ["lib", "usr/lib64", "usr/lib64/glibc-hwcaps/x86-64-v2"] {
        library(&dir, &format!("root/{directory}/libx.so.1"), "");
    }
    library(&dir, "root/opt/lib64/liby.so", "");
    let old = format!("--sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64");
    program(
        &dir,
        "root/app",
        &format!("{old} root/lib/libx.so.1 root/opt/lib64/liby.so {RPATH}/opt/$LIB"),
    );
    let agreed = agree(&dir);
    agreed.finds("libx.so.1", "root/usr/lib64/libx.so.1", "default-path");
    agreed.finds("liby.so", "root/opt/lib64/liby.so", "rpath");
}

fn musl_reads_its_path_file() {
    let dir = Dir::new();
    program_with(&dir, "musl-gcc", "plain", "");
    let loader = interpreter(&dir, "plain");
    let stem = loader.rsplit('/').next().unwrap().strip_suffix(".so.1").unwrap();
    install(&dir, &loader, &format!("/lib/{stem}.so.1"));
    library(&dir, "root/usr/local/lib/libx.so.1", "");
    library(&dir, "root/listed/libx.so.1", "");
    let args = format!("root/listed/libx.so.1 -Wl,--dynamic-linker,/lib/{stem}.so.1");
    program_with(&dir, "musl-gcc", "root/app", &args);
    agree(&dir).finds("libx.so.1", "root/usr/local/lib/libx.so.1", "default-path");
    dir.write(format!("root/etc/{stem}.path"), "/nowhere\n/listed:/usr/local/lib\n");
    agree(&dir).finds("libx.so.1", "root/listed/libx.so.1", "default-path");
}

fn a_file_outside_the_root_keeps_its_origin() {
    let dir = system("");
    library(&dir, "libmine.so", &format!("libx.so.1 -lc {RUNPATH}$ORIGIN"));
    let base = dir.root().display();
    dir.elfpatch(["tree", "--root", "root", "libmine.so"])
        .ok()
        .prints(&format!("libx.so.1 => {base}/libx.so.1 [runpath]"))
        .prints(&format!("libc.so.6 => {base}/root/"));
}

fn a_foreign_root_needs_no_emulator() {
    let dir = Dir::new();
    let compiler = "s390x-linux-gnu-gcc";
    program_with(&dir, compiler, "root/app", "");
    let loader = interpreter(&dir, "root/app");
    for (name, to) in [("ld64.so.1", &*loader), ("libc.so.6", "/usr/lib/s390x-linux-gnu/libc.so.6")]
    {
        let from = dir.command(tool(compiler)).arg(format!("-print-file-name={name}")).run().ok();
        install(&dir, from.stdout.trim(), to);
    }
    let answer = json(&dir.elfpatch(["tree", "--json", "--root", "root", "root/app"]).ok());
    let libc = dir.path("root/usr/lib/s390x-linux-gnu/libc.so.6");
    assert_eq!(answer["objects"][2]["path"], libc.to_str().unwrap());
}

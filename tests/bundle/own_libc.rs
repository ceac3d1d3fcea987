//! Bundles that bring their own glibc. Most tests take the machine's own as the source.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::PathBuf;
use std::process::Command;

use super::output::{assert_no_output, bundle};
use super::packages::{Codec, Package, library, library_from, program};
use crate::support::{Dir, ELFPATCH, Ran, Run, real_input, skip};

tests![
    a_program_starts_on_the_bundles_loader_however_it_is_named,
    the_hosts_programs_and_libraries_are_as_they_were,
    a_loader_without_options_serves_too,
    check_tree_and_run_understand_it,
    check_says_when_a_driver_needs_a_newer_glibc,
    a_missing_or_mixed_part_is_named,
    a_program_with_appended_data_is_refused,
    a_launcher_refuses_privileges,
    an_included_locale_is_found,
    without_the_flag_it_says_what_the_host_needs,
    debian_unstables_curl_and_python_run_here,
];

const LOADER: &str = "ld-linux-x86-64.so.2";
const MOVED: &str = "moved here/the bundle";

fn machines(dir: &Dir, name: &str) -> Vec<u8> {
    let path = dir.tool("cc", [format!("-print-file-name={name}")]).ok().stdout;
    fs::read(path.trim_end()).unwrap()
}

/// These parts of the machine's glibc.
fn parts(dir: &Dir, names: &[&str]) -> Package {
    let add = |package: Package, name: &&str| {
        package.executable(&format!("lib/{name}"), machines(dir, name))
    };
    names.iter().fold(Package::new(), add)
}

fn glibc(dir: &Dir) -> Package {
    (parts(dir, &[LOADER, "libc.so.6", "libm.so.6", "libdl.so.2", "gconv/KOI8-R.so"])).file(
        "lib/gconv/gconv-modules",
        "module KOI8-R// INTERNAL KOI8-R\nmodule INTERNAL KOI8-R// KOI8-R\n",
    )
}

fn move_bundle(dir: &Dir) {
    fs::create_dir(dir.path("moved here")).unwrap();
    fs::rename(dir.path("out"), dir.path(MOVED)).unwrap();
}

/// A directory with a bundle in [`MOVED`], whose programs are `bin/starts` and `libexec/deep/fixed`.
fn with_bundle() -> Dir {
    let dir = Dir::new();
    glibc(&dir).unpack(&dir, "source");
    dir.cc("source/bin/starts", "@bundle/starts.c -ldl");
    dir.cc("source/libexec/deep/fixed", "@bundle/starts.c -ldl -no-pie");
    bundle(&dir, "--own-libc --include bin --include libexec source").ok();
    move_bundle(&dir);
    dir
}

/// A program of the moved bundle, with no variables.
fn start(dir: &Dir, program: &str) -> Command {
    let mut command = dir.command(dir.path(MOVED).join(program));
    command.env_clear();
    command
}

#[track_caller]
fn assert_maps_only_the_bundle(dir: &Dir, ran: Ran) -> Ran {
    let inside = format!("mapped {}/lib/", dir.path(MOVED).display());
    let ran =
        ran.ok().prints(&format!("{inside}libc.so.6\n")).prints(&format!("{inside}{LOADER}\n"));
    let mut mapped = ran.stdout.lines().filter(|line| line.starts_with("mapped"));
    assert!(mapped.all(|line| line.starts_with(&inside)), "{ran}");
    ran
}

fn a_program_starts_on_the_bundles_loader_however_it_is_named() {
    let dir = with_bundle();
    for program in ["bin/starts", "libexec/deep/fixed"] {
        let ran = start(&dir, program).args(["again", "iconv"]).current_dir("/").run();
        let names = format!("{program}\nargv[0] is again\n");
        assert_maps_only_the_bundle(&dir, ran).prints(&names).prints("/gconv/KOI8-R.so");
    }
    fs::create_dir(dir.path("links")).unwrap();
    symlink(format!("../{MOVED}/bin/starts"), dir.path("links/other")).unwrap();
    let ran = dir.tool("env", ["-i", "PATH=links", "other"]);
    assert_maps_only_the_bundle(&dir, ran).prints("argv[0] is other\n");

    // The user's library path comes behind the bundle's.
    dir.write("decoys/libm.so.6", library(&dir, "libm.so.6", &[]));
    let ran =
        start(&dir, "bin/starts").arg("open=libm.so.6").env("LD_LIBRARY_PATH", "decoys").run();
    assert_maps_only_the_bundle(&dir, ran);

    fs::copy(dir.path(MOVED).join("bin/starts"), dir.path("copy")).unwrap();
    dir.tool("env", ["./copy"]).fails(127, "link to it and do not copy it");

    fs::rename(dir.path(MOVED), dir.path("a:b")).unwrap();
    dir.tool("env", ["a:b/bin/starts"]).fails(127, "cannot lie in a path with a colon");
}

fn the_hosts_programs_and_libraries_are_as_they_were() {
    let dir = with_bundle();
    dir.cc("hosts", "@bundle/starts.c -ldl");
    let directly = dir.command(dir.path("hosts")).env_clear().arg("iconv").run().ok();
    let ran = start(&dir, "bin/starts").arg("host=\"$PWD/hosts\" iconv >seen").run();
    assert_maps_only_the_bundle(&dir, ran);
    let sorted = |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(String::from));
    assert_eq!(sorted(str::from_utf8(&dir.read("seen")).unwrap()), sorted(&directly.stdout));

    // Like a GPU's driver, it is found through the host's cache, and gets the bundle's libm.
    let ran = start(&dir, "bin/starts").arg("open=libstdc++.so.6").run().ok();
    ran.prints("/libstdc++.so.6").prints(&format!("{MOVED}/lib/libm.so.6"));
    dir.write("driver/libdriver.so.1", library(&dir, "libdriver.so.1", &[]));
    let mut command = start(&dir, "bin/starts");
    command.arg("open=libdriver.so.1").env("LD_LIBRARY_PATH", "driver").run().ok();
}

/// glibc 2.17, whose loader takes no `--argv0`.
fn old_glibc(dir: &Dir) -> String {
    let sysroot = dir.tool("glibc-2.17-sysroot", [""; 0]).ok().stdout.trim_end().to_owned();
    let names = [LOADER, "libc.so.6", "libdl.so.2"].map(|name| (name, "lib64"));
    let modules = ["gconv/gconv-modules", "gconv/KOI8-R.so"].map(|name| (name, "usr/lib64"));
    for (name, from) in names.into_iter().chain(modules) {
        dir.write(format!("old/lib/{name}"), fs::read(format!("{sysroot}/{from}/{name}")).unwrap());
    }
    format!(
        "-std=gnu11 --sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64 @bundle/starts.c -ldl"
    )
}

fn a_loader_without_options_serves_too() {
    let dir = Dir::new();
    let args = old_glibc(&dir);
    dir.cc("old/bin/starts", &args);
    dir.cc("old/bin/fixed", &format!("{args} -no-pie"));
    // The address of a nested function is that of code on the stack.
    dir.write("nested.c", "int main(int c) { int f(void) { return c - 1; } int (*volatile g)(void) = f; return g(); }");
    dir.cc("old/bin/nested", &args.replace("@bundle/starts.c", "nested.c -zexecstack"));
    bundle(&dir, "--own-libc --include bin old").ok();
    move_bundle(&dir);
    start(&dir, "bin/nested").run().ok();
    for program in ["bin/starts", "bin/fixed"] {
        let ran = start(&dir, program).arg("again").run();
        assert_maps_only_the_bundle(&dir, ran).prints(&format!("{program}\nargv[0] is again\n"));
    }
}

fn check_tree_and_run_understand_it() {
    let (dir, program) = (with_bundle(), format!("{MOVED}/bin/starts"));
    let ran = dir.elfpatch(["check", MOVED]).ok();
    assert!(ran.stderr.is_empty() && !ran.stdout.contains("from the host"), "{ran}");
    fs::create_dir(dir.path("empty")).unwrap();
    dir.elfpatch(["check", MOVED, "--root", "empty"]).ok();
    let tree = dir.elfpatch(["tree", &program]).ok().prints("libc.so.6");
    assert!(tree.stdout.lines().all(|line| line.contains(MOVED)), "{tree}");
    let ran = dir.elfpatch(["run", "--json", MOVED, "--", &program, "again", "iconv"]).ok();
    assert!(ran.stdout.contains("\"outside\": []"), "{ran}");
    fs::remove_file(dir.path(MOVED).join("lib").join(LOADER)).unwrap();
    dir.elfpatch(["check", MOVED]).fails(1, LOADER);
}

fn check_says_when_a_driver_needs_a_newer_glibc() {
    let dir = Dir::new();
    glibc(&dir).unpack(&dir, "source");
    dir.write("source/bin/program", program(&dir, &["libdriver.so.1"]));
    bundle(&dir, "--own-libc --include bin --host libdriver.so.1 source").ok();
    dir.write("root/usr/lib/libdriver.so.1", library(&dir, "libdriver.so.1", &[]));
    dir.elfpatch(["check", "out", "--root", "root"]).ok();
    dir.write("root/usr/lib/libdriver.so.1", from_the_future(&dir, "libdriver.so.1"));
    let ran = dir.elfpatch(["check", "out", "--root", "root"]);
    ran.fails(1, "libdriver.so.1 in root needs GLIBC_2.99");
}

/// A library that needs GLIBC_2.99 and GLIBCXX_3.4.99.
fn from_the_future(dir: &Dir, soname: &str) -> Vec<u8> {
    for (name, function, version) in
        [("libm.so.6", "f", "GLIBC_2.99"), ("libstdc++.so.6", "g", "GLIBCXX_3.4.99")]
    {
        dir.write("map", format!("{version} {{ {function}; }};"));
        let source = format!("void {function}(void) {{}}");
        dir.write(
            format!("{function}.so"),
            library_from(dir, name, &[], &source, "-Wl,--version-script=map"),
        );
    }
    let source = "void f(void), g(void); int libdriver(void) { f(); g(); return 0; }";
    library_from(dir, soname, &[], source, "f.so g.so")
}

fn a_missing_or_mixed_part_is_named() {
    let dir = Dir::new();
    dir.cc("app/bin/starts", "@bundle/starts.c -Wl,--no-as-needed -ldl -lm");
    let deb = |name: &str, version, names: &[&str]| {
        dir.write(format!("{name}.deb"), parts(&dir, names).deb(name, version, Codec::Plain));
    };
    let refused = |sources: &str, message: &str| {
        bundle(&dir, &format!("--own-libc --include bin app {sources}")).fails(1, message);
        assert_no_output(&dir);
    };
    deb("loader", "1", &[LOADER]);
    deb("libc", "1", &["libc.so.6"]);
    deb("libm", "1", &["libm.so.6"]);
    deb("other", "2", &["libm.so.6"]);
    refused("loader.deb libm.deb", "libc.so.6");
    refused("libc.deb libm.deb", "ld-linux");
    refused("loader.deb libc.deb", "libm.so.6");
    refused("loader.deb libc.deb other.deb", "other.deb");
    refused("loader.deb libc.deb libm.deb", "glibc needs lib/gconv/gconv-modules");
    glibc(&dir).unpack(&dir, "whole");
    dir.write("exits.c", "#include <pthread.h>\nint main() { pthread_exit(0); }");
    dir.cc("threads/bin/exits", "exits.c");
    refused("whole threads", "glibc needs lib/libgcc_s.so.1");
    fs::remove_file(dir.path("whole/lib/libdl.so.2")).unwrap();
    dir.write("bare/bin/program", program(&dir, &[]));
    let args = "--own-libc --preset rocm --gfx all --include bin whole bare";
    bundle(&dir, args).fails(1, "libzmlxrocm.so.0 needs libdl.so.2");

    // A directory states no version, so the files must tell.
    old_glibc(&dir);
    dir.write("old/lib/libm.so.6", machines(&dir, "libm.so.6"));
    dir.write("old/lib/libc.so.6", machines(&dir, "libc.so.6"));
    refused("old", LOADER);
}

fn a_program_with_appended_data_is_refused() {
    let dir = Dir::new();
    glibc(&dir).unpack(&dir, "source");
    let plain = program(&dir, &[]);
    let run = || bundle(&dir, "--own-libc --include bin source");
    dir.write("source/bin/onefile", [&plain[..], b"archive"].concat());
    run().fails(1, "bin/onefile: it has appended data");
    dir.write("plain", &plain);
    dir.tool("objcopy", ["--add-section", "pydata=plain", "plain", "source/bin/onefile"]).ok();
    run().fails(1, "bin/onefile: it has appended data");
    assert_no_output(&dir);
    dir.write("source/bin/onefile", [&plain[..], &[0; 512]].concat());
    run().ok();
}

/// The kernel tells a program that it is privileged if its real and its effective group differ.
fn a_launcher_refuses_privileges() {
    let dir = with_bundle();
    let launcher = dir.path(MOVED).join("bin/starts");
    let groups = dir.tool("id", ["-G"]).ok().stdout;
    // Root can give a file to any group, and others to one of their own.
    let mut others = groups.split_whitespace().skip(1).chain(["65534"]);
    if !others.any(|group| chown(&launcher, None, group.parse().ok()).is_ok()) {
        skip("needs root, or a user with a second group");
    }
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o2755)).unwrap();
    start(&dir, "bin/starts").run().fails(127, "cannot be setuid or setgid");
}

fn an_included_locale_is_found() {
    let dir = Dir::new();
    glibc(&dir).unpack(&dir, "source");
    dir.write(
        "locale.c",
        "#include <locale.h>\nint main(void) { return !setlocale(LC_NUMERIC, \"\"); }",
    );
    dir.cc("source/bin/program", "locale.c");
    let numeric = fs::read("/usr/lib/locale/C.utf8/LC_NUMERIC").unwrap();
    dir.write("source/lib/locale/xx_XX/LC_NUMERIC", &numeric);
    dir.write("users/yy_YY/LC_NUMERIC", &numeric);
    let args = "--own-libc --include bin --include lib/locale source";
    bundle(&dir, args).ok();
    move_bundle(&dir);
    for (locale, is_found) in [("xx_XX", true), ("yy_YY", true), ("C.utf8", true), ("zz_ZZ", false)]
    {
        let ran = start(&dir, "bin/program").env("LC_ALL", locale).env("LOCPATH", "users").run();
        assert_eq!(ran.status.success(), is_found, "{locale}");
    }
    dir.write("source/lib/locale/locale-archive", "");
    bundle(&dir, args).fails(1, "localedef --no-archive");
}

fn without_the_flag_it_says_what_the_host_needs() {
    let dir = Dir::new();
    glibc(&dir).unpack(&dir, "source");
    bundle(&dir, "--lib libc.so.6 source").ok().says("or pass --own-libc");
    bundle(&dir, "--own-libc source").ok().says("a host's process cannot load a second glibc");
    dir.write("liba.so", from_the_future(&dir, "liba.so"));
    let ran = bundle(&dir, "liba.so")
        .ok()
        .says("this machine cannot load the bundle: it lacks GLIBC_2.99");
    let last = "It needs glibc 2.99 or newer, and a libstdc++ with GLIBCXX_3.4.99.\n";
    assert!(ran.stdout.ends_with(last) && ran.stderr.contains("GLIBCXX_3.4.99"), "{ran}");
}

fn debian_unstables_curl_and_python_run_here() {
    let debs = fs::read_dir(real_input("programs")).unwrap().map(|entry| entry.unwrap().path());
    let (dir, debs) = (Dir::new(), Vec::<PathBuf>::from_iter(debs));
    let args =
        "bundle --own-libc --include bin/curl --include bin/python3* --include lib/python3* -o out";
    dir.cc("starts/bin/starts", "@bundle/starts.c -ldl");
    let more = ["--include", "bin/starts", "starts"];
    dir.command(ELFPATCH).args(args.split(' ')).args(more).args(debs).run().ok();
    move_bundle(&dir);
    assert_maps_only_the_bundle(&dir, start(&dir, "bin/starts").arg("iconv").run());
    assert_eq!(dir.elfpatch(["check", MOVED]).ok().stderr, "");

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://localhost:{}/", server.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten().take(2) {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.0 200 OK\r\n\r\nfetched").unwrap();
        }
    });
    let python = "import socket, sqlite3, ssl, subprocess, sys; socket.getaddrinfo('localhost', 1); \
        subprocess.run([sys.executable, '-c', 'import ssl; print(6 * 7)'], check=True)";
    for (program, args, output) in
        [("bin/curl", ["-qsS4", &url], "fetched"), ("bin/python3", ["-Bc", python], "42")]
    {
        start(&dir, program).args(args).run().ok().prints(output);
        let mut run = dir.command(ELFPATCH);
        run.env_clear()
            .args(["run", "--json", MOVED, "--", &format!("{MOVED}/{program}")])
            .args(args);
        run.run().ok().prints("\"outside\": []");
    }
}

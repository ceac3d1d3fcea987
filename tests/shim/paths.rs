//! Every call that takes a path, in programs that `interpose` has patched.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Dir, Run};

tests![
    every_way_to_a_vendors_file_leads_into_the_sandbox,
    streams_work_in_a_library_that_is_loaded_after_the_shim,
    a_child_that_is_forked_during_a_hook_can_load_libraries,
    the_sandbox_may_have_a_loader_variable_in_its_name,
    a_path_into_the_sandbox_may_lack_the_version,
];

const ALL_WORK: &str = "47 ways\n";

fn with_vendor_files() -> Dir {
    let dir = Dir::new();
    dir.write("root/share/acme/data", "text");
    symlink("data", dir.path("root/share/acme/link")).unwrap();
    dir.write("tool.c", "int main(void) { return 42; }");
    dir.cc("root/bin/tool", "tool.c");
    dir
}

fn interpose(dir: &Dir, file: &str) {
    dir.elfpatch(["interpose", "--shim", "rocm", file]).ok();
}

fn every_way_to_a_vendors_file_leads_into_the_sandbox() {
    let dir = with_vendor_files();
    let optimised = "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64";
    for flags in ["-O0", optimised, "-O0 -D_GLIBCXX_USE_CXX11_ABI=0"] {
        dir.compile("c++", "root/lib/paths", &format!("@shim/paths.cc -std=c++17 -w {flags}"));
        assert_eq!(
            dir.exec("root/lib/paths").ok().stdout.lines().count(),
            48,
            "none works unpatched"
        );
        interpose(&dir, "root/lib/paths");
        assert_eq!(dir.exec("root/lib/paths").ok().stdout, ALL_WORK, "{flags}");
    }
    // A shell and `glob` would take each of these for syntax.
    let odd = "it's \"a\"\n$(x) `y` [z]* \\;é";
    fs::create_dir(dir.path(odd)).unwrap();
    fs::rename(dir.path("root"), dir.path(odd).join("root")).unwrap();
    assert_eq!(dir.command(dir.path(odd).join("root/lib/paths")).run().ok().stdout, ALL_WORK);
}

fn streams_work_in_a_library_that_is_loaded_after_the_shim() {
    let dir = with_vendor_files();
    dir.compile("c++", "root/lib/libpaths.so", "-shared -fPIC -std=c++17 -w @shim/paths.cc");
    interpose(&dir, "root/lib/libpaths.so");
    let source = r#"#include <dlfcn.h>
        int main(void) {
            dlopen("root/lib/libzmlxrocm.so.0", RTLD_NOW);
            return ((int (*)(void))dlsym(dlopen("root/lib/libpaths.so", RTLD_NOW), "main"))();
        }"#;
    dir.write("host.c", source);
    dir.cc("host", "host.c -ldl");
    assert_eq!(dir.exec("host").ok().stdout, ALL_WORK);
}

fn a_child_that_is_forked_during_a_hook_can_load_libraries() {
    let dir = Dir::new();
    dir.cc("fork", "@shim/fork.c -pthread -ldl");
    interpose(&dir, "fork");
    dir.exec("fork").ok();
}

/// In `root/lib`: a program that opens its argument, and a library to open.
fn with_opener() -> Dir {
    let dir = Dir::new();
    dir.write(
        "open.c",
        "#include <dlfcn.h>\nint main(int c, char **v) { return !dlopen(v[1], 2); }",
    );
    dir.cc("root/lib/open", "open.c -ldl");
    dir.cc("root/lib/librocx.so.1", "-shared -fPIC @shim/library.c");
    interpose(&dir, "root/lib/open");
    dir
}

fn the_sandbox_may_have_a_loader_variable_in_its_name() {
    let dir = with_opener();
    dir.write("root/lib/zmlxrocm.rules", "elfpatch-rules 1\nalias libother.so more/libmore.so");
    dir.cc("root/more/libmore.so", "-shared -fPIC @shim/library.c");
    for name in ["$LIB", "$ORIGIN", "${PLATFORM}"] {
        fs::rename(dir.path("root"), dir.path(name)).unwrap();
        let open = |library| dir.command(dir.path(name).join("lib/open")).arg(library).run();
        open("librocx.so").ok();
        open("/opt/rocm/lib/librocx.so.1").ok();
        open("libother.so").ok();
        fs::rename(dir.path(name), dir.path("root")).unwrap();
    }
}

fn a_path_into_the_sandbox_may_lack_the_version() {
    let dir = with_opener();
    let root = dir.path("root").canonicalize().unwrap();
    let open = |library| dir.command(root.join("lib/open")).arg(root.join(library)).run();
    open("lib/librocx.so").ok();
    open("lib/librocx.so.2").fails(1, "");
    open("librocx.so").fails(1, "");
}

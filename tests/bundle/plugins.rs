//! Plugins stay findable, and the host's vendor libraries stay out.

use std::fs;

use super::output::{bundle, bundle_manifest, call, listing, record};
use super::packages::{Codec, Package, library, library_from};
use crate::support::{Dir, Run};

tests![
    a_vendor_library_comes_from_the_host_only_if_host_names_it,
    a_compiled_in_directory_leads_into_the_bundle,
    a_bundle_without_a_preset_gets_a_shim_only_if_it_needs_one,
    a_shim_without_a_preset_leaves_the_vendors_files_to_the_host,
    what_lies_in_a_compiled_in_directory_is_kept,
    a_file_that_was_written_is_read_back,
    the_hosts_configuration_and_state_are_not_hidden,
    a_forgotten_preset_is_taken,
    two_vendors_without_a_preset_are_refused,
    no_preset_is_taken_for_another_machine,
    a_backend_stays_beside_its_program,
    a_directory_of_backends_stays_near_its_program,
    one_name_may_lie_in_two_directories,
    two_libraries_may_each_be_linked_to_their_own_of_one_name,
    a_library_answers_to_its_file_name,
    a_library_may_be_opened_in_two_directories_of_one_name,
    plugins_that_are_left_out_are_named,
];

const ROCM: &str = "--preset rocm --gfx gfx1100";

/// `libacme.so.1`, whose function `sum` lists `directory` and adds up what its plugins return.
fn plugin_loader(dir: &Dir, directory: &str) -> Vec<u8> {
    let source = format!(
        r#"#include <dirent.h>
        #include <dlfcn.h>
        #include <stdio.h>
        int sum(void) {{
            struct dirent **entries;
            int total = 0;
            for (int i = scandir("{directory}", &entries, 0, 0); i-- > 0;) {{
                char path[999];
                snprintf(path, sizeof path, "%s/%s", "{directory}", entries[i]->d_name);
                void *plugin = dlopen(path, RTLD_NOW);
                if (plugin) total += ((int (*)(void))dlsym(plugin, "value"))();
            }}
            return total;
        }}"#
    );
    library_from(dir, "libacme.so.1", &[], &source, "")
}

fn plugin(dir: &Dir, soname: &str, value: i32) -> Vec<u8> {
    library_from(dir, soname, &[], &format!("int value(void) {{ return {value}; }}"), "")
}

/// A program that exits with the number of its arguments that it cannot open as libraries.
fn opener(dir: &Dir) -> Vec<u8> {
    let source = "#include <dlfcn.h>
        int main(int c, char **v) { int n = 0; while (*++v) n += !dlopen(*v, 2); return n; }";
    dir.write("opener.c", source);
    dir.cc("opener", "opener.c -ldl");
    dir.read("opener")
}

fn a_vendor_library_comes_from_the_host_only_if_host_names_it() {
    let dir = Dir::new();
    Package::new().executable("bin/open", opener(&dir)).unpack(&dir, "v");
    for name in ["librocfoo.so.1", "libhipbar.so", "librccl-net.so", "libother.so"] {
        dir.write(format!("host/{name}"), plugin(&dir, name, 0));
    }
    let opens = |name: &str| {
        let mut open = dir.command(dir.path("out/bin/open"));
        open.arg(name).env("LD_LIBRARY_PATH", "host").run().status.success()
    };
    bundle(&dir, &format!("{ROCM} --include bin v")).ok();
    assert!(!opens("librocfoo.so.1") && !opens("libhipbar.so"));
    assert!(opens("librccl-net.so") && opens("libother.so") && opens("host/librocfoo.so.1"));
    bundle(&dir, &format!("{ROCM} --include bin --host lib{{roc,hsa}}foo.so v")).ok();
    assert!(opens("librocfoo.so.1") && !opens("libhipbar.so"));
}

fn a_compiled_in_directory_leads_into_the_bundle() {
    for (compiled_in, packaged) in [
        ("/usr/lib/x86_64-linux-gnu/acme/backends", "usr/lib/x86_64-linux-gnu/acme/backends"),
        ("/usr/libexec/acme", "usr/libexec/acme"),
        ("/opt/acme/plugins", "opt/acme/plugins"),
        ("/home/builder/prefix/lib64/acme/1", "lib64/acme/1"),
    ] {
        let dir = Dir::new();
        let package = Package::new()
            .file("lib/libacme.so.1", plugin_loader(&dir, compiled_in))
            .file(&format!("{packaged}/one.so"), plugin(&dir, "one.so", 1))
            .file(&format!("{packaged}/two.so"), plugin(&dir, "libtwo.so.7", 2));
        dir.write("acme.deb", package.deb("acme", "1", Codec::Plain));
        for (preset, moved) in [(ROCM, "with"), ("", "without")] {
            bundle(&dir, &format!("{preset} acme.deb")).ok();
            fs::rename(dir.path("out"), dir.path(moved)).unwrap();
            let sum = call(&dir, &format!("{moved}/lib/libacme.so.1"), "sum");
            assert_eq!(sum, 3, "{compiled_in} {preset}");
        }
    }
}

/// A tree `v` with a plugin in `/usr/lib/acme`, and a library that lists `listed`.
fn with_plugin(listed: &str) -> Dir {
    let dir = Dir::new();
    Package::new()
        .executable("usr/bin/open", opener(&dir))
        .file("usr/lib/libacme.so.1", plugin_loader(&dir, listed))
        .file("usr/lib/acme/one.so", plugin(&dir, "one.so", 1))
        .unpack(&dir, "v");
    dir
}

fn a_bundle_without_a_preset_gets_a_shim_only_if_it_needs_one() {
    let dir = with_plugin("/usr/lib/acme");
    assert_eq!(bundle(&dir, "v").ok().stderr, "");
    assert_eq!(call(&dir, "out/lib/libacme.so.1", "sum"), 1);
    dir.elfpatch(["check", "out"]).ok();
    let ran = bundle_manifest(&dir, "shim = 'none'\n[[source]]\npath = 'v'").ok();
    ran.says("lib/libacme.so.1 names /usr/lib/acme, and the bundle has no shim");
    assert!(!listing(&dir).contains("zmlx"));

    let dir = with_plugin("/usr/lib/other");
    bundle(&dir, "v").ok();
    assert!(!listing(&dir).contains("zmlx"));
}

fn a_shim_without_a_preset_leaves_the_vendors_files_to_the_host() {
    let dir = with_plugin("/usr/lib/acme");
    dir.write("host/librocfoo.so.1", plugin(&dir, "librocfoo.so.1", 0));
    bundle(&dir, "--include bin v").ok();
    let open = |name: &str| {
        dir.command(dir.path("out/bin/open")).arg(name).env("LD_LIBRARY_PATH", "host").run()
    };
    open("librocfoo.so.1").ok();
    open("/usr/lib/acme/one.so").ok();
    assert!(!open("/opt/rocm/lib/acme/one.so").status.success());
}

fn what_lies_in_a_compiled_in_directory_is_kept() {
    let dir = with_plugin("/usr/lib/acme");
    assert_eq!(bundle(&dir, "--lib libacme.so v").ok().stderr, "");
    assert_eq!(call(&dir, "out/lib/libacme.so.1", "sum"), 1);
    bundle(&dir, "--lib libacme.so --exclude lib/acme v").ok();
    assert_eq!(listing(&dir), "lib/libacme.so.1");

    let source = r#"#include <stdio.h>
        int f(void) { return fopen("/usr/share/tables/first", "r") != 0; }"#;
    let package = Package::new()
        .file("usr/lib/libacme.so.1", library_from(&dir, "libacme.so.1", &[], source, ""))
        .file("usr/share/tables/first", "")
        .file("usr/share/samples/first", "");
    dir.write("acme.deb", package.deb("acme", "1", Codec::Plain));
    for preset in ["", ROCM] {
        bundle(&dir, &format!("{preset} acme.deb")).ok().says("left out: share/samples;");
        assert_eq!(call(&dir, "out/lib/libacme.so.1", "f"), 1);
    }
}

fn a_file_that_was_written_is_read_back() {
    let dir = Dir::new();
    let state = dir.path("host/share/acme/state").display().to_string();
    let source = format!(
        r#"#include <stdio.h>
        static int get(void) {{ FILE *file = fopen("{state}", "r"); return fgetc(file) - '0'; }}
        int f(void) {{
            int before = get();
            FILE *file = fopen("{state}", "w");
            if (file) fputs("2", file), fclose(file);
            return 10 * before + get();
        }}"#
    );
    (Package::new().file("lib/libacme.so.1", library_from(&dir, "libacme.so.1", &[], &source, "")))
        .file("share/acme/state", "1")
        .unpack(&dir, "v");
    bundle(&dir, "v").ok();
    // The write fails while the host has no such directory.
    assert_eq!(call(&dir, "out/lib/libacme.so.1", "f"), 11);
    dir.write(&state, "3");
    assert_eq!(call(&dir, "out/lib/libacme.so.1", "f"), 12);
    assert_eq!(dir.read("out/share/acme/state"), b"1");
}

fn the_hosts_configuration_and_state_are_not_hidden() {
    let dir = with_plugin("/usr/lib/acme");
    for file in ["etc/acme/conf", "var/lib/acme/state", "usr/local/etc/beta/conf"] {
        dir.write(format!("v/{file}"), "");
    }
    for preset in ["", ROCM] {
        bundle(&dir, &format!("{preset} --include **/conf --include **/state v")).ok();
        assert!(listing(&dir).contains("etc/acme/conf"));
        let rules = String::from_utf8(dir.read("out/lib/zmlxrocm.rules")).unwrap();
        assert!(rules.contains("/usr/lib/acme"), "{rules}");
        assert!(!rules.contains("/etc/") && !rules.contains("/var/"), "{rules}");
    }
}

fn two_vendors_without_a_preset_are_refused() {
    let dir = Dir::new();
    for name in ["libhsa-runtime64.so.1", "libcudart.so.12"] {
        dir.write(format!("v/lib/{name}"), library(&dir, name, &[]));
    }
    let ran = bundle(&dir, "v").fails(1, "libhsa-runtime64.so.1 needs --preset rocm");
    ran.says("libcudart.so.12 needs --preset cuda");
    bundle(&dir, "--preset cuda --lib libcudart.so v").ok();
    bundle_manifest(&dir, "shim = 'none'\n[[source]]\npath = 'v'").ok();
}

fn no_preset_is_taken_for_another_machine() {
    let dir = Dir::new();
    let mut foreign = library(&dir, "libcudart.so.12", &[]);
    // e_machine becomes RISC-V.
    foreign[18] = 243;
    dir.write("v/lib/libcudart.so.12", foreign);
    bundle(&dir, "v").ok().says("pass --preset cuda and --shim-file");
    assert!(!listing(&dir).contains("zmlx"));

    bundle(&dir, "--preset cuda v").fails(1, "--shim-file");
    let mut shim = elfpatch_shim::Shim::Cuda.try_bytes().unwrap().to_vec();
    shim[18] = 243;
    dir.write("shim", shim);
    bundle(&dir, "--preset cuda --shim-file shim v").ok();
}

fn a_forgotten_preset_is_taken() {
    let dir = Dir::new();
    dir.sample_runtime("v");
    bundle(&dir, &format!("{ROCM} --include bin v")).ok();
    let named = record(&dir)["files"].take();
    bundle(&dir, "--gfx gfx1100 --include bin v").ok().says("--preset rocm is taken");
    assert_eq!(record(&dir)["files"], named);
    dir.tool("tar", ["-cf", "v.tar", "-C", "v", "."]).ok();
    bundle(&dir, "v.tar").ok();
    let rerun = bundle(&dir, "v.tar").ok().prints("up to date");
    assert_eq!(rerun.stderr.matches("--preset rocm is taken").count(), 1);
    // Without --gfx, the code of every GPU stays.
    bundle(&dir, "--include bin v").ok();
    dir.exec("out/bin/sample").ok().prints("launched gemm_gfx1100");
    assert!(listing(&dir).contains("gfx90a"));
    dir.elfpatch(["check", "out"]).ok();

    bundle_manifest(&dir, "shim = 'none'\n[[source]]\npath = 'v'").ok();
    assert!(!listing(&dir).contains("zmlx"));
    // The preset has a rule for this library too, but it is not the vendor's.
    dir.write("v/lib/libclang-cpp.so.19", library(&dir, "libclang-cpp.so.19", &[]));
    bundle(&dir, "--lib libclang-cpp.so v").ok();
    assert_eq!(listing(&dir), "lib/libclang-cpp.so.19");
}

fn a_backend_stays_beside_its_program() {
    for directory in ["bin/", "libexec/acme/", ""] {
        let dir = Dir::new();
        Package::new()
            .executable(&format!("{directory}open"), opener(&dir))
            .file(&format!("{directory}libcpu.so.1.2"), plugin(&dir, "libcpu.so.1", 1))
            .symlink(&format!("{directory}libcpu.so"), "libcpu.so.1.2")
            .unpack(&dir, "v");
        bundle(&dir, &format!("--include {directory}open v")).ok();
        let mut open = dir.command(dir.path(format!("out/{directory}open")));
        open.args(["$ORIGIN/libcpu.so", "$ORIGIN/libcpu.so.1.2"]).run().ok();
    }
}

fn a_directory_of_backends_stays_near_its_program() {
    let dir = Dir::new();
    Package::new()
        .executable("bin/open", opener(&dir))
        .file("bin/backends/libcpu.so", plugin(&dir, "libcpu.so", 1))
        .file("plugins/formats/libpng.so", plugin(&dir, "libpng.so", 2))
        .file("lib/libacme.so", plugin(&dir, "libacme.so", 3))
        .unpack(&dir, "v");
    bundle(&dir, "--include bin/open v").ok();
    let plugins = ["$ORIGIN/backends/libcpu.so", "$ORIGIN/../plugins/formats/libpng.so"];
    dir.command(dir.path("out/bin/open")).args(plugins).run().ok();
    bundle(&dir, "--include bin/open --lib libacme.so v").ok().says("1 in bin/backends");
}

fn one_name_may_lie_in_two_directories() {
    let dir = Dir::new();
    Package::new()
        .file("usr/lib/libacme.so.1", plugin_loader(&dir, "/usr/lib/acme/b"))
        .file("usr/lib/acme/a/plugin.so", plugin(&dir, "plugin.so", 1))
        .file("usr/lib/acme/b/plugin.so", plugin(&dir, "plugin.so", 2))
        .file("usr/lib/plugin.so", plugin(&dir, "plugin.so", 3))
        .unpack(&dir, "v");
    for choice in ["", "--lib libacme.so --include lib/acme"] {
        bundle(&dir, &format!("{ROCM} {choice} v")).ok();
        assert_eq!(call(&dir, "out/lib/acme/a/plugin.so", "value"), 1);
        assert_eq!(call(&dir, "out/lib/libacme.so.1", "sum"), 2);
    }
}

fn two_libraries_may_each_be_linked_to_their_own_of_one_name() {
    let dir = Dir::new();
    for number in [1, 2] {
        let own = format!("v/lib/own{number}/libown.so");
        dir.write(&own, plugin(&dir, "libown.so", number));
        let soname = format!("libuser{number}.so");
        let source = "int value(void); int ask(void) { return value(); }";
        let flags = format!("{own} -Wl,-rpath,$ORIGIN/own{number}");
        dir.write(format!("v/lib/{soname}"), library_from(&dir, &soname, &[], source, &flags));
    }
    bundle(&dir, "v").ok();
    assert_eq!(call(&dir, "out/lib/libuser1.so", "ask"), 1);
    assert_eq!(call(&dir, "out/lib/libuser2.so", "ask"), 2);
}

fn a_library_answers_to_its_file_name() {
    let dir = Dir::new();
    Package::new()
        .executable("bin/open", opener(&dir))
        .file("lib/libresource.so.8.4", plugin(&dir, "do_not_link", 0))
        .file("lib/libplain.so", plugin(&dir, "libplain.so.3", 0))
        .file("lib/libfull.so.1.2", plugin(&dir, "libfull.so.1", 0))
        .unpack(&dir, "v");
    for preset in ["", ROCM] {
        bundle(&dir, &format!("{preset} --include bin v")).ok();
        let mut open = dir.command(dir.path("out/bin/open"));
        open.args(["libresource.so.8.4", "libplain.so", "libfull.so.1.2", "libplain.so.3"]);
        open.run().ok();
    }
}

fn a_library_may_be_opened_in_two_directories_of_one_name() {
    let dir = Dir::new();
    let place = "lib/python3.11/site-packages/nv/lib/liby.so.1";
    Package::new()
        .file("lib/libz1.so.1", library(&dir, "libz1.so.1", &[]))
        .file(place, library(&dir, "liby.so.1", &["libz1.so.1"]))
        .unpack(&dir, "venv");
    bundle(&dir, "venv").ok();
    for path in [place, "lib/liby.so.1"] {
        assert_eq!(call(&dir, &format!("out/{path}"), "liby"), 2);
    }
}

fn plugins_that_are_left_out_are_named() {
    let dir = Dir::new();
    Package::new()
        .executable("usr/bin/open", opener(&dir))
        .file("usr/bin/libbackend.so", plugin(&dir, "libbackend.so", 0))
        .file("usr/lib/libacme.so.1", library(&dir, "libacme.so.1", &[]))
        .file("usr/lib/other/libunrelated.so", plugin(&dir, "libunrelated.so", 0))
        .unpack(&dir, "v");
    let hip = Package::new().file("usr/lib/acme/backends/hip.so", plugin(&dir, "hip.so", 0));
    hip.unpack(&dir, "backend");
    let choice = "--lib libacme.so --include bin/open v backend";
    bundle(&dir, choice).ok().says("are left out: 1 in bin, 1 in lib/acme/backends; --include");
    let ran = bundle(&dir, &format!("{choice} --include lib/acme --exclude bin/*.so")).ok();
    assert!(!ran.stderr.contains("left out"), "{ran}");
    assert!(listing(&dir).contains("lib/acme/backends/hip.so"));
}

//! Several sandboxes in one process.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Dir, Run};

tests![
    each_library_gets_its_own_sandbox_in_any_order,
    a_library_gets_nothing_of_another_sandbox,
    a_library_below_its_sandbox_finds_it_by_its_run_path,
    a_shared_variable_is_answered_by_any_sandbox,
    the_preload_rules_of_each_sandbox_run,
    the_return_address_serves_where_no_import_tells,
    a_shim_that_is_loaded_by_path_overrules_an_older_one,
];

const KERNELS: &str = "ROCBLAS_TENSILE_LIBPATH";

/// The program, and trees `a`, `b` and `c`. Each has a library that is bound in another way.
fn with_trees(optimisation: &str) -> Dir {
    let dir = Dir::new();
    dir.cc("trees", "@shim/trees.c -ldl");
    for (version, (tree, binding)) in
        [("a", "-Wl,-z,lazy"), ("b", "-Wl,-z,now"), ("c", "-fno-plt")].into_iter().enumerate()
    {
        let vendor = format!("-shared -fPIC {optimisation} {binding} @shim/tail_calls.c -ldl");
        dir.cc(&format!("{tree}/lib/libvendor.so"), &vendor);
        dir.elfpatch(["interpose", "--shim", "rocm", &format!("{tree}/lib/libvendor.so")]).ok();
        let helper = format!("libhelper.so.{version}");
        let flags = format!("-shared -fPIC @shim/library.c -Wl,-soname,{helper}");
        dir.cc(&format!("{tree}/lib/{helper}"), &flags);
        dir.write(format!("{tree}/lib/rocblas/library/kernels"), "");
        dir.write(format!("{tree}/share/name"), tree);
    }
    dir
}

/// The line of a library whose lookups all went to `tree`.
fn own_answers(tree: char) -> String {
    let helper = match tree {
        'a' => "libhelper.so.0",
        'b' => "libhelper.so.1",
        _ => "libhelper.so.2",
    };
    format!("{tree}/lib/rocblas/library {tree} {tree}/lib/{helper}\n")
}

/// Runs the program. `args` may start with variables.
fn trees(dir: &Dir, args: &str) -> String {
    let mut command = dir.command(dir.path("trees"));
    for word in args.split_whitespace() {
        match word.split_once('=') {
            Some((name, value)) => command.env(name, value),
            None => command.arg(word),
        };
    }
    let ran = command.run().ok();
    assert_eq!(ran.stderr, "");
    ran.stdout.replace(&format!("{}/", dir.root().canonicalize().unwrap().display()), "")
}

fn libraries(order: &str) -> String {
    order.chars().map(|tree| format!(" {tree}/lib/libvendor.so")).collect()
}

fn each_library_gets_its_own_sandbox_in_any_order() {
    let dir = with_trees("-O2");
    for order in ["abc", "acb", "bac", "bca", "cab", "cba"] {
        let answers = trees(&dir, &format!("{KERNELS}=/stale {KERNELS} 0 {}", libraries(order)));
        assert_eq!(answers, String::from_iter(order.chars().map(own_answers)));
    }
}

fn a_library_gets_nothing_of_another_sandbox() {
    let dir = with_trees("-O2");
    fs::remove_dir_all(dir.path("b/share")).unwrap();
    fs::remove_dir_all(dir.path("b/lib/rocblas")).unwrap();
    // The shim is `a`'s, and its run path leads to `a`'s link of the name that `b` asks for.
    symlink("libhelper.so.0", dir.path("a/lib/libhelper.so")).unwrap();
    let script =
        format!("{KERNELS} 0 a/lib/libhelper.so.0 a/lib/libzmlxrocm.so.0 b/lib/libvendor.so");
    assert_eq!(trees(&dir, &script), "unset - b/lib/libhelper.so.1\n");
}

fn a_library_below_its_sandbox_finds_it_by_its_run_path() {
    let dir = with_trees("-O2");
    let module = "b/python/deep/module.so";
    dir.cc(module, "-shared -fPIC -O2 @shim/tail_calls.c -ldl");
    dir.elfpatch(["interpose", "--shim", "rocm", "--sandbox", "b/lib", module]).ok();
    let answers = trees(&dir, &format!("{KERNELS} 0 c/lib/libvendor.so {module}"));
    assert_eq!(answers, own_answers('c') + &own_answers('b'));
}

fn a_shared_variable_is_answered_by_any_sandbox() {
    let dir = with_trees("-O2");
    let rules = "elfpatch-rules 1\nenv AMD_COMGR_CACHE_DIR libzmlxrocm.so.0\nenv OTHER rocblas";
    dir.write("b/lib/zmlxrocm.rules", rules);
    let values = |variable: &str, order| {
        let answers = trees(&dir, &format!("{variable} 0 {}", libraries(order)));
        Vec::from_iter(answers.lines().map(|line| line.split(' ').next().unwrap().to_owned()))
    };
    for order in ["ab", "ba"] {
        assert_eq!(values("AMD_COMGR_CACHE_DIR", order), ["b/lib/libzmlxrocm.so.0"; 2]);
    }
    assert_eq!(values("AMD_COMGR_CACHE_DIR", "ac"), ["unset"; 2]);
    assert_eq!(values("OTHER", "ab"), ["unset", "b/lib/rocblas"]);
}

fn the_preload_rules_of_each_sandbox_run() {
    let dir = with_trees("-O2");
    dir.write(
        "hello.c",
        "int puts(); __attribute__((constructor)) void f() { puts(\"preloaded\"); }",
    );
    dir.cc("b/lib/libhello.so", "-shared -fPIC -w hello.c");
    dir.write("b/lib/zmlxrocm.rules", "elfpatch-rules 1\npreload libhello.so");
    for order in ["ba", "ab"] {
        let answers = trees(&dir, &format!("{KERNELS} 0 {}", libraries(order)));
        assert_eq!(answers.matches("preloaded\n").count(), 1, "{order}: {answers}");
    }
}

fn the_return_address_serves_where_no_import_tells() {
    let dir = with_trees("-O0");
    let expected = String::from_iter("cba".chars().map(own_answers));
    assert_eq!(trees(&dir, &format!("LD_BIND_NOT=1 {KERNELS} 0 {}", libraries("cba"))), expected);
    // This uses up the entry points.
    assert_eq!(trees(&dir, &format!("{KERNELS} 400 {}", libraries("cba"))), expected);
}

fn a_shim_that_is_loaded_by_path_overrules_an_older_one() {
    let dir = with_trees("-O2");
    let old = r#"const char *zmlxrocm_getenv(void) { return "old"; }
        int zmlxrocm_open(void) { return -1; }
        void *zmlxrocm_dlopen(void) { return 0; }"#;
    dir.write("old.c", old);
    dir.cc("old.so", "-shared -fPIC old.c -Wl,-soname,libzmlxrocm.so.0");
    assert_eq!(trees(&dir, &format!("{KERNELS} 0 ./old.so b/lib/libvendor.so")), "old - none\n");
    let script = format!("{KERNELS} 0 ./old.so b/lib/libzmlxrocm.so.0 b/lib/libvendor.so");
    assert_eq!(trees(&dir, &script), own_answers('b'));
}

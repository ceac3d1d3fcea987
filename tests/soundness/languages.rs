//! Programs whose runtimes read their own program headers, or that have a linker of their own.

use super::greeter::{GREETING, add_greeter, assert_takes_greeter};
use super::judge::edit;
use crate::support::{Dir, Run, repo, tool};

tests![
    cxx_exceptions_cross_edited_files,
    rust_programs_still_unwind,
    go_programs_from_either_linker_run
];

fn cxx_exceptions_cross_edited_files() {
    let dir = Dir::new();
    dir.compile("c++", "libthrower.so", "-shared -fPIC @soundness/thrower.cc");
    dir.compile("c++", "catcher", "@soundness/catcher.cc -L. -lthrower -Wl,-rpath,$ORIGIN");
    for file in ["libthrower.so", "catcher"] {
        edit(&dir, "rename-sym _Z7throwerv _ZN6vendor7throwerEv", file);
    }
    assert_takes_greeter(&dir, "catcher", "thrown in a library\n");
}

fn rust_programs_still_unwind() {
    let dir = Dir::new();
    dir.compile("rustc", "program", "@soundness/unwinds.rs");
    assert_takes_greeter(&dir, "program", "unwound true, redirected false\n");
    edit(&dir, "rename-sym getpid greeter_getpid", "program");
    dir.exec("program").ok().prints("unwound true, redirected true\n");
}

fn go_programs_from_either_linker_run() {
    for flags in ["-ldflags=-linkmode=internal", "-ldflags=-linkmode=external", "-buildmode=pie"] {
        let dir = Dir::new();
        let mut go = dir.command(tool("go"));
        go.env("CGO_ENABLED", "1").args(["build", flags, "-o", "program"]);
        go.arg(repo("fixtures/soundness/goroutine.go")).run().ok();
        add_greeter(&dir, "program");
        let output = format!("{GREETING}from a goroutine\n");
        assert_eq!(dir.exec("program").ok().stdout, output);
        dir.tool("strip", ["program"]).ok();
        assert_eq!(dir.exec("program").ok().stdout, output);
    }
}

//! The main job on the sample runtime: patch it, move it, run it.

use std::fs;

use crate::support::{Dir, Ran, Run};

tests![
    the_sample_runs_from_a_moved_tree_after_interpose,
    the_sample_runs_from_a_moved_tree_after_add_needed_and_rename_sym,
    renaming_dlopen_alone_finds_the_helper,
];

const LIBRARY: &str = "tree/lib/librocblas.so.0";

/// The sample, with its helper and kernels in a directory of their own. It does not run yet.
fn split_sample() -> Dir {
    let dir = Dir::new();
    dir.sample_runtime("tree");
    fs::create_dir(dir.path("tree/data")).unwrap();
    dir.tool("mv", ["tree/lib/rocblas", "tree/lib/libamd_comgr.so.0", "tree/data"]).ok();
    dir.exec("tree/bin/sample").fails(1, "/opt/rocm/lib/libamd_comgr.so.0: cannot open");
    dir
}

fn elfpatch(dir: &Dir, line: &str) -> Ran {
    dir.elfpatch(line.split(' ')).ok()
}

fn add_shim_by_hand(dir: &Dir) {
    elfpatch(dir, "shim rocm tree/data");
    elfpatch(dir, &format!("add-needed libzmlxrocm.so.0 {LIBRARY}"));
    elfpatch(dir, &format!("rpath set $ORIGIN/../data {LIBRARY}"));
}

fn move_and_run(dir: &Dir) {
    fs::rename(dir.path("tree"), dir.path("moved tree")).unwrap();
    let run = |gfx| {
        let mut sample = dir.command(dir.path("moved tree/bin/sample"));
        sample.arg(gfx).env("ROCBLAS_TENSILE_LIBPATH", "/stale").run()
    };
    run("gfx1100").ok().prints("launched gemm_gfx1100");
    run("gfx90a").ok().prints("launched gemm_gfx90a");
    run("gfx906").fails(1, "moved tree/data/rocblas/library/TensileLibrary_lazy_gfx906.dat");
}

fn the_sample_runs_from_a_moved_tree_after_interpose() {
    let dir = split_sample();
    elfpatch(&dir, &format!("interpose --shim rocm --sandbox tree/data {LIBRARY}"));
    move_and_run(&dir);
}

fn the_sample_runs_from_a_moved_tree_after_add_needed_and_rename_sym() {
    let dir = split_sample();
    add_shim_by_hand(&dir);
    dir.write("map", elfpatch(&dir, "shim rocm --print-map").stdout);
    elfpatch(&dir, &format!("rename-sym --map map {LIBRARY}"));
    move_and_run(&dir);
}

fn renaming_dlopen_alone_finds_the_helper() {
    let dir = split_sample();
    add_shim_by_hand(&dir);
    dir.exec("tree/bin/sample").fails(1, "libamd_comgr.so.0: cannot open");
    elfpatch(&dir, &format!("rename-sym dlopen zmlxrocm_dlopen {LIBRARY}"));
    let mut sample = dir.command(dir.path("tree/bin/sample"));
    sample
        .env("ROCBLAS_TENSILE_LIBPATH", "tree/data/rocblas/library")
        .run()
        .ok()
        .prints("launched");
}

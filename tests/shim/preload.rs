//! The constructor, which gets unmodified libraries past decoys.

use super::rig::Rig;

tests![
    listed_names_beat_decoys_for_unpatched_callers,
    only_listed_names_are_opened_and_none_globally,
    a_library_that_is_already_loaded_is_not_doubled,
    libraries_beside_a_symlinks_target_are_opened,
    a_failure_is_reported_and_the_rest_go_on,
];

const SHIM: &str = "load ~/root/lib/libzmlxrocm.so.0";

fn listed_names_beat_decoys_for_unpatched_callers() {
    let rig = Rig::new();
    for directory in ["root/lib", "decoy"] {
        rig.library(&format!("{directory}/libbase.so.1"));
        let flags = format!("-Wl,-soname,libgraph.so.9,-rpath,$ORIGIN {directory}/libbase.so.1");
        rig.library_with(&format!("{directory}/libgraph.so.9"), &flags);
        rig.link(&format!("{directory}/libgraph.so.9.5.1"), "libgraph.so.9");
    }
    let script =
        format!("LD_LIBRARY_PATH=~/decoy {SHIM} dlopen libgraph.so.9.5.1 noload libbase.so.1");
    assert_eq!(
        rig.run_unpatched(&script).stdout,
        "~/decoy/libgraph.so.9.5.1\n~/decoy/libbase.so.1\n"
    );

    rig.rules("preload libbase.so.1\npreload libgraph.so.9\npreload libgraph.so.9.5.1");
    assert_eq!(
        rig.run_unpatched(&script).stdout,
        "~/root/lib/libgraph.so.9\n~/root/lib/libbase.so.1\n"
    );
}

fn only_listed_names_are_opened_and_none_globally() {
    let rig = Rig::new();
    rig.library("root/lib/libcublas.so.12");
    rig.library("root/lib/libnvblas.so.12");
    rig.rules("preload libcublas.so.12");
    rig.expect(
        "noload libcublas.so.12 noload libnvblas.so.12 global marker",
        &["~/root/lib/libcublas.so.12", "null", "hidden"],
    );
}

fn a_library_that_is_already_loaded_is_not_doubled() {
    let rig = Rig::new();
    rig.library("root/lib/libx.so.1");
    rig.library("torch/libx.so.1");
    rig.link("root/lib/libx.so.1.2", "libx.so.1");
    rig.rules("preload libx.so.1\npreload libx.so.1.2");
    let ran =
        rig.run_unpatched(&format!("load ~/torch/libx.so.1 {SHIM} noload ~/root/lib/libx.so.1"));
    assert_eq!((&*ran.stdout, &*ran.stderr), ("null\n", ""));
}

fn libraries_beside_a_symlinks_target_are_opened() {
    let rig = Rig::new();
    rig.library("root/lib/libx.so.1");
    rig.library("decoy/libx.so.1");
    rig.link("farm/libzmlxrocm.so.0", "../root/lib/libzmlxrocm.so.0");
    rig.rules("preload libx.so.1");
    rig.run_unpatched("LD_LIBRARY_PATH=~/decoy load ~/farm/libzmlxrocm.so.0 dlopen libx.so.1")
        .prints("~/root/lib/libx.so.1");
}

fn a_failure_is_reported_and_the_rest_go_on() {
    let rig = Rig::new();
    rig.library("decoy/libabsent.so");
    rig.write("root/lib/libbroken.so", "text");
    rig.library("root/lib/libx.so.1");
    rig.rules("preload libabsent.so\npreload libbroken.so\npreload libx.so.1");
    let ran = rig
        .run("LD_LIBRARY_PATH=~/decoy noload libabsent.so noload libx.so.1")
        .says("cannot preload libabsent.so: the sandbox has no file of that name")
        .says("cannot preload libbroken.so: ~/root/lib/libbroken.so: file too short");
    assert_eq!(ran.stdout, "null\n~/root/lib/libx.so.1\n");
}

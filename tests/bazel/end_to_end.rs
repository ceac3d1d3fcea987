//! bazel/e2e under the real Bazel. It is one test, since each Bazel server is slow to start.

use std::fs;

use super::workspace::Workspace;
use crate::bundle::packages::sha256;
use crate::support::{ELFPATCH, Run, repo};

tests![a_project_builds_tests_and_ships_with_the_rules];

fn a_project_builds_tests_and_ships_with_the_rules() {
    let workspace = Workspace::new();
    workspace.bazel("test //... --test_output=errors").ok().prints("6 tests pass");
    assert_every_edit_was_made(&workspace);
    assert_an_empty_run_path_is_not_passed_over(&workspace);
    assert_copies_of_the_runfiles_work(&workspace);
    assert_the_flag_chooses_gpus(&workspace);
    assert_changed_inputs_are_seen(&workspace);
    assert_another_machine_gets_the_bundles_from_the_cache(&workspace);
}

fn assert_every_edit_was_made(workspace: &Workspace) {
    let readelf = |name: &str| {
        let file = workspace.path("bazel-bin").join(name);
        workspace.dir.command("readelf").args(["-Wdl", "--dyn-syms"]).arg(file).run().ok()
    };
    let edited = readelf("edited/libedited.so.1").prints("soname: [libedited.so.1]");
    let edited = edited.prints("rpath: [$ORIGIN:$ORIGIN/it's here:/elsewhere]").prints(" RWE ");
    let edited = edited.prints(" edited_answer\n").prints(" zmlxrocm_getenv\n");
    let text = edited.prints(" __cxa_finalize\n").stdout;
    let needed = text.lines().filter_map(|line| line.split_once("Shared library: "));
    let needed = Vec::from_iter(needed.map(|(_, name)| name));
    assert_eq!(needed.first(), Some(&"[libzmlxrocm.so.0]"));
    assert_eq!(needed.last(), Some(&"[liblast.so]"));
    assert!(needed.contains(&"[libreplaced.so]") && !needed.contains(&"[libdl.so.2]"));

    readelf("libshrunk.so").prints("[$ORIGIN:$ORIGIN/it's here]").prints(" shrunk_answer\n");
    let moved = readelf("moved/gemm").prints("interpreter: /the/loader]");
    assert!(!moved.stdout.contains("PATH)"), "{moved}");
}

fn assert_an_empty_run_path_is_not_passed_over(workspace: &Workspace) {
    let rule = r#"patch_elf(name = "empty", src = ":edited", soname = "a", set_rpath = "")"#;
    workspace.edit("BUILD.bazel", |text| format!("{text}{rule}"));
    workspace.bazel("build //:empty").fails(1, "remove_rpath = True");
    workspace.edit("BUILD.bazel", |text| text.replace(rule, ""));
}

/// As in an image: links become copies, and Bazel's output is out of reach.
fn assert_copies_of_the_runfiles_work(workspace: &Workspace) {
    let dir = &workspace.dir;
    fs::create_dir(dir.path("image")).unwrap();
    for name in ["gemm", "gemm.runfiles", "count_test", "count_test.runfiles"] {
        let built = workspace.path("bazel-bin/app/bin").join(name);
        dir.command("cp").arg("-RL").arg(built).arg("image").run().ok();
    }
    for name in ["librocblas.so.0", "libcublas.so.12", "libcudart.so.12", "libcudart.so"] {
        dir.cc(&format!("decoys/{name}"), "-shared -fPIC @cuda/decoy.c");
    }
    let start = |program: &str| {
        dir.command(dir.path(program)).env("LD_LIBRARY_PATH", dir.path("decoys")).run().ok()
    };
    start("image/gemm").prints("a) # 'b' $c\nlaunched gemm_gfx1100");
    start("image/gemm.runfiles/_main/app/bin/gemm").prints("launched gemm_gfx1100");
    start("image/count_test");

    // The control: the copy is what the program used.
    dir.command("sh")
        .args(["-c", "chmod -R u+w image && find image -name '*.dat' -delete"])
        .run()
        .ok();
    dir.exec("image/gemm").fails(1, "cannot read");
}

fn assert_the_flag_chooses_gpus(workspace: &Workspace) {
    let flag = "--@rules_elfpatch//:gfx";
    let ran = workspace.bazel(&format!("run {flag}=GFX90A //app/bin:gemm gfx90a"));
    ran.ok().prints("launched gemm_gfx90a");
    // The bundle now lacks the GPU that this test simulates.
    let tested =
        workspace.bazel(&format!("test {flag}=GFX90A :simulated_test --test_output=errors"));
    tested.fails(3, "").prints("TensileLibrary_lazy_gfx1100.dat");
    // This package is not on the mirror, so no earlier build has fetched it.
    workspace.bazel(&format!("build {flag}=gfx1201 @rocm")).fails(1, "rocblas-gfx1201.deb");
}

/// This also takes the program from a label.
fn assert_changed_inputs_are_seen(workspace: &Workspace) {
    let module = fs::read_to_string(workspace.path("MODULE.bazel")).unwrap();
    fs::rename(workspace.dir.path("tools/elfpatch"), workspace.path("own-elfpatch")).unwrap();
    let label = r#"toolchain.from_label(program = "//:own-elfpatch")"#;
    workspace.edit("MODULE.bazel", |text| format!("{text}{USE_TOOLCHAIN}{label}\n"));
    workspace.edit("rocm.toml", |text| text.replace("gfx1100", "gfx90a"));
    workspace.bazel("run //app/bin:gemm gfx90a").ok().prints("launched gemm_gfx90a");

    workspace.edit("rocm.toml", |text| format!("{text}[[source]]\npath = {ELFPATCH:?}\n"));
    workspace.bazel("build @rocm").fails(48, "outside its repository");
    fs::copy(repo("bazel/e2e/rocm.toml"), workspace.path("rocm.toml")).unwrap();
    workspace.edit("MODULE.bazel", |_| module);
}

const USE_TOOLCHAIN: &str =
    "toolchain = use_extension(\"@rules_elfpatch//:extensions.bzl\", \"toolchain\")\n";

/// This also takes the program and the rules from a tarball that is laid out like a release's.
fn assert_another_machine_gets_the_bundles_from_the_cache(workspace: &Workspace) {
    let dir = &workspace.dir;
    let pack = r#"mkdir -p release/bin release/share/doc/elfpatch
        cp "$0" release/bin/elfpatch
        tar -c --exclude=e2e bazel | tar -x -C release/share/doc/elfpatch
        tar -cf release.tar release"#;
    dir.command("sh").args(["-ec", pack, ELFPATCH]).run().ok();
    let urls = format!("urls = [\"file://{}\"]", dir.path("release.tar").display());
    let hash = sha256(&dir.read("release.tar"));
    workspace.edit("MODULE.bazel", |text| {
        let rules = format!("{urls}, strip_prefix = \"release/share/doc/elfpatch/bazel\"");
        let text = text.replace("local_path_override", "archive_override");
        let text = text.replace("path = \"..\"", &rules);
        let program = format!("{urls}, sha256 = {hash:?}, strip_prefix = \"release\"");
        format!("{text}{USE_TOOLCHAIN}toolchain.from_archive({program})\n")
    });

    let built = workspace.bazel_elsewhere("build @rocm @cuda --execution_log_json_file=log.json");
    built.ok();
    let log = fs::read(workspace.path("log.json")).unwrap();
    let actions = serde_json::Deserializer::from_slice(&log).into_iter::<serde_json::Value>();
    let bundles =
        actions.map(Result::unwrap).filter(|action| action["mnemonic"] == "ElfpatchBundle");
    let runners = Vec::from_iter(bundles.map(|action| action["runner"].clone()));
    assert_eq!(runners, ["disk cache hit", "disk cache hit"]);
}

//! `env`, as read by each shell and by CMake.

use std::fs;

use serde_json::{Value, json};

use super::output::bundle;
use super::packages::{Package, library};
use crate::support::Dir;

tests![
    json_has_each_presets_variables,
    sh_reads_it,
    fish_reads_it,
    powershell_reads_it,
    cmake_reads_it,
    cmake_finds_each_directory_that_a_package_checks_for,
    a_path_that_cmake_would_change_is_refused,
];

/// Whatever any of the languages would act on.
const NAME: &str = "a b'\u{2019}\"$(touch x)`y`${z}\\;#*é\n]]@@";

/// The same, less what CMake cannot be kept from acting on.
const CMAKE_NAME: &str = "a b'\u{2019}\"$(touch x)`y`${z}#*é[[]]@CMAKE_VERSION@";

/// A bundle in a directory with an awkward name, `env` for it in `script`, and its path.
fn prepare(format: &str, script: &str, then: &str) -> (Dir, String) {
    let name = if format == "cmake" { CMAKE_NAME } else { NAME };
    let dir = Dir::new();
    Package::new()
        .file("lib/librocblas.so.4", library(&dir, "librocblas.so.4", &[]))
        .file("lib/rocblas/library/gfx1100.co", "")
        .file("lib/rocblas/library/gfx90a.co", "")
        .unpack(&dir, "tree");
    bundle(&dir, "--preset rocm --gfx gfx110X-all,gfx90a --dev tree").ok();
    fs::rename(dir.path("out"), dir.path(name)).unwrap();
    dir.write(script, dir.elfpatch(["env", name, "--format", format]).ok().stdout + then);
    let root = dir.path(name).canonicalize().unwrap().to_str().unwrap().to_owned();
    (dir, root)
}

fn json_has_each_presets_variables() {
    let (dir, root) = prepare("json", "env.json", "");
    let expected = json!({
        "format_version": 1, "ROCM_PATH": root, "PATH": [format!("{root}/bin")], "CMAKE_PREFIX_PATH": [root],
        "CMAKE_HIP_COMPILER_ROCM_ROOT": root, "GPU_TARGETS": "gfx90a;gfx1100",
    });
    assert_eq!(serde_json::from_slice::<Value>(&dir.read("env.json")).unwrap(), expected);
    bundle(&dir, "--preset cuda tree").ok();
    dir.elfpatch(["env", "out"])
        .ok()
        .prints("export CUDA_HOME=")
        .prints("CUDAToolkit_ROOT")
        .says("--dev");
    dir.elfpatch(["env", "tree"]).fails(1, "not a bundle");
}

fn shell_reads_it(format: &str, shell: &str, flag: &str) {
    let print = "printenv ROCM_PATH GPU_TARGETS PATH\n";
    let (dir, root) = prepare(format, "env.ps1", print);
    let printed = dir.tool(shell, [flag, "./env.ps1"]).ok().stdout;
    assert!(printed.starts_with(&format!("{root}\ngfx90a;gfx1100\n{root}/bin:/")), "{printed}");
    assert!(!dir.path("x").exists());
}

fn sh_reads_it() {
    shell_reads_it("sh", "sh", "-eu");
}

fn fish_reads_it() {
    shell_reads_it("fish", "fish", "--no-config");
}

fn powershell_reads_it() {
    shell_reads_it("powershell", "pwsh", "-File");
}

fn cmake_reads_it() {
    let print = "list(LENGTH CMAKE_PREFIX_PATH count)\nlist(GET CMAKE_PREFIX_PATH 0 first)\n\
        message(\"$ENV{ROCM_PATH}|${CMAKE_HIP_COMPILER_ROCM_ROOT}|${GPU_TARGETS}|${count}|${first}\")";
    let (dir, root) = prepare("cmake", "env.cmake", print);
    let printed = dir.tool("cmake", ["-P", "env.cmake"]).ok().stderr;
    assert_eq!(printed, format!("{root}|{root}|gfx90a;gfx1100|1|{root}\n"));
}

fn a_path_that_cmake_would_change_is_refused() {
    let (dir, mut old) = prepare("sh", "env.sh", "");
    for (name, what) in [
        ("a;b", "`;`"),
        ("a\\b", "`\\`"),
        ("a\nb", "line break"),
        ("a[", "bracket"),
        ("$<a>", "`$<`"),
    ] {
        fs::rename(&old, dir.path(name)).unwrap();
        let ran = dir.elfpatch(["env", name, "--format", "cmake"]).fails(1, "CMake would change");
        assert_eq!(ran.says(what).stdout, "");
        old = dir.path(name).to_str().unwrap().to_owned();
    }
}

fn cmake_finds_each_directory_that_a_package_checks_for() {
    let dir = Dir::new();
    // CMake itself writes the package's file, as it does for the vendors.
    let template = "@PACKAGE_INIT@\nset_and_check(a_BIN_DIR \"@PACKAGE_BIN@\")
        set_and_check(a_DATA_DIR \"@PACKAGE_DATA@\")\nfile(READ ${a_DATA_DIR}/table table)";
    dir.write("a.in", template);
    let script = "include(CMakePackageConfigHelpers)\nset(BIN bin)\nset(DATA share/tables)
        configure_package_config_file(a.in v/lib/cmake/a/a-config.cmake INSTALL_PREFIX /opt/a
            INSTALL_DESTINATION lib/cmake/a PATH_VARS BIN DATA)";
    dir.write("make.cmake", script);
    dir.tool("cmake", ["-P", "make.cmake"]).ok();
    dir.write("v/lib/liba.so.1", library(&dir, "liba.so.1", &[]));
    dir.write("v/share/tables/table", "1");

    bundle(&dir, "--dev v").ok();
    fs::rename(dir.path("out"), dir.path("moved")).unwrap();
    dir.elfpatch("bundle --dev --tar-prefix unpacked -o a.tar v".split(' ')).ok();
    dir.tool("tar", ["-xf", "a.tar"]).ok();
    for root in ["moved", "unpacked"] {
        dir.tool("cmake", ["-P", &format!("{root}/lib/cmake/a/a-config.cmake")]).ok();
        dir.elfpatch(["check", root]).ok();
    }
}

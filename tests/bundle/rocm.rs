//! The rocm preset: its layouts, and selecting by GPU.

use std::fs;

use serde_json::{Value, json};

use super::output::{assert_no_output, bundle, listing, readelf, record};
use super::packages::{Codec, Package, library, library_from, program};
use crate::gpu::fixture::{Bundle, PAGE, objects};
use crate::support::{Dir, ELFPATCH, Run, repo};

tests![
    the_sample_runtime_runs_after_it_is_moved,
    every_layout_gives_the_same_tree,
    a_site_packages_gives_only_amds_wheels,
    an_environment_without_the_vendor_is_refused,
    a_bundle_that_does_not_exist_is_named,
    gfx_is_required_and_read_in_any_spelling,
    a_named_gpu_without_kernels_is_an_error_and_a_family_a_warning,
    the_presets_dlopen_names_are_required_or_optional,
    different_releases_are_named,
    comgr_sees_the_bundles_paths_or_none,
    other_gpus_kernel_files_never_reach_the_disk,
    libraries_and_code_objects_are_slimmed_unless_that_is_turned_off,
    a_library_without_code_for_the_gpu_is_an_error,
    the_extop_library_is_cut_and_checked,
    check_compares_embedded_code_with_kernel_files,
    a_shim_from_elsewhere_must_fit,
];

const ROCM: &str = "--preset rocm --gfx gfx1100";
const KERNELS: &str = "lib/rocblas/library";

/// rocBLAS as `library`, with kernel files for three GPUs.
fn rocblas(library: &[u8], lib: &str, kernels: &str) -> Package {
    let files = ["a_gfx1100.co", "a_gfx1101.co", "gfx90a/b_gfx90a-xnack-.co", "fallback.dat"];
    let package = files
        .iter()
        .fold(Package::new(), |p, name| p.file(&format!("{lib}/{kernels}/{name}"), name));
    package.file(&format!("{lib}/librocblas.so.4.3"), library)
}

/// A directory with `rocblas.deb`, whose library embeds code for `targets`.
fn with_rocblas(targets: &[&str]) -> Dir {
    let dir = Dir::new();
    let embedded = if targets.is_empty() {
        String::new()
    } else {
        objects(&dir, &[Bundle::new(targets, 50_000).plain()], "")
    };
    let library =
        library_from(&dir, "librocblas.so.4", &[], "int librocblas(void) { return 1; }", &embedded);
    let package = rocblas(&library, "opt/rocm-6.3.4/lib", "rocblas/library");
    dir.write("rocblas.deb", package.deb("rocblas", "4.3.0.60304-76", Codec::Xz));
    dir
}

fn kernel_files(dir: &Dir) -> String {
    Vec::from_iter(listing(dir).split(' ').filter_map(|path| path.strip_prefix(KERNELS))).join(" ")
}

fn the_sample_runtime_runs_after_it_is_moved() {
    let dir = Dir::new();
    dir.command(repo("examples/sample-runtime/build")).arg("vendor").run().ok();
    dir.exec("vendor/bin/sample").fails(1, "/opt/rocm");
    bundle(&dir, &format!("{ROCM} --include bin vendor")).ok();
    let patched = readelf(&dir, "lib/librocblas.so.0");
    for expected in ["Library rpath: [$ORIGIN]", "[libzmlxrocm.so.0]", "UND zmlxrocm_dlopen\n"] {
        assert!(patched.contains(expected), "{patched}");
    }
    fs::remove_dir_all(dir.path("vendor")).unwrap();
    fs::rename(dir.path("out"), dir.path("some where")).unwrap();
    dir.write("decoys/librocblas.so.0", library(&dir, "librocblas.so.0", &[]));
    let mut sample = dir.command(dir.path("some where/bin/sample"));
    sample.env("LD_LIBRARY_PATH", "decoys").env("ROCBLAS_TENSILE_LIBPATH", "/stale");
    sample.run().ok().prints("launched gemm_gfx1100");
    dir.elfpatch(["check", "some where"]).ok().prints("libc.so.6 (GLIBC_2.");
}

fn every_layout_gives_the_same_tree() {
    let dir = Dir::new();
    let library = library(&dir, "librocblas.so.4", &[]);
    let in_lib = |lib| rocblas(&library, lib, "rocblas/library");
    let debian = rocblas(&library, "usr/lib/x86_64-linux-gnu", "rocblas/4.4.1/library");
    dir.write("debian.deb", debian.deb("librocblas4", "6.4.4-4", Codec::Xz));
    dir.write("amd.deb", in_lib("opt/rocm-6.3.4/lib").deb("rocblas", "4.3", Codec::Gzip));
    dir.write("amd.zip", in_lib("_rocm_sdk_libraries_gfx110X_all/lib").zip());
    dir.write("amd.tgz", in_lib("./lib").tar(Codec::Gzip));
    in_lib("lib").unpack(&dir, "opt/rocm-6.3.4");
    Package::new().symlink("rocm", "rocm-6.3.4").unpack(&dir, "opt");
    for source in ["debian.deb", "amd.deb", "amd.zip", "amd.tgz", "opt/rocm", "opt"] {
        bundle(&dir, &format!("{ROCM} {source}")).ok();
        let expected = format!(
            "lib/librocblas.so.4 lib/libzmlxrocm.so.0 {KERNELS}/a_gfx1100.co {KERNELS}/fallback.dat lib/zmlxrocm.rules"
        );
        assert_eq!(listing(&dir), expected, "{source}");
    }
}

fn a_site_packages_gives_only_amds_wheels() {
    let dir = Dir::new();
    let drm = "librocm_sysdeps_drm_amdgpu.so.1";
    rocblas(
        &library(&dir, "librocblas.so.4", &[drm]),
        "_rocm_sdk_libraries/lib",
        "rocblas/library",
    )
    .file(&format!("_rocm_sdk_core/lib/rocm_sysdeps/lib/{drm}"), library(&dir, drm, &[]))
    .file("_rocm_sdk_core/lib/rocm_sysdeps/share/libdrm/amdgpu.ids", "")
    .symlink("_rocm_sdk_devel/lib/librocblas.so", "../../_rocm_sdk_libraries/lib/librocblas.so.4.3")
    .file("rocm_sdk_core-7.9.0.dist-info/METADATA", "")
    .file("rocm_sdk_libraries-7.10.0.dist-info/METADATA", "")
    .file("numpy.libs/libblas.so", library(&dir, "libblas.so", &["libgfortran.so.5"]))
    .unpack(&dir, "site-packages");
    let ran = bundle(&dir, "--preset rocm --gfx none site-packages").ok();
    ran.says("7.9 (rocm-sdk-core), 7.10 (rocm-sdk-libraries)");
    let expected = format!(
        "lib/librocblas.so.4 lib/{drm} lib/libzmlxrocm.so.0 {KERNELS}/fallback.dat lib/zmlxrocm.rules share/libdrm/amdgpu.ids"
    );
    assert_eq!(listing(&dir), expected);
}

fn an_environment_without_the_vendor_is_refused() {
    let dir = Dir::new();
    let site = "venv/lib/python3.12/site-packages";
    dir.write("venv/pyvenv.cfg", "");
    for top in [site, "target"] {
        dir.write(format!("{top}/other/libother.so.1"), library(&dir, "libother.so.1", &[]));
    }
    for preset in ["--preset rocm --gfx none", "--preset cuda"] {
        for source in [site, "venv"] {
            bundle(&dir, &format!("{preset} {source}")).fails(1, "has nothing for --preset");
        }
    }
    assert_no_output(&dir);
    bundle(&dir, "--preset rocm --gfx none target").ok();
    bundle(&dir, &format!("--preset rocm --gfx none --lib libother.so.1 {site}")).ok();
    let plugin = library(&dir, "libplugin.so", &["libamdhip64.so.6"]);
    dir.write(format!("{site}/fw/libplugin.so"), plugin);
    bundle(&dir, &format!("--preset rocm --gfx none --host libamdhip64.so.6 {site}")).ok();
    assert!(dir.path("out/lib/libplugin.so").exists());
}

fn a_bundle_that_does_not_exist_is_named() {
    let dir = Dir::new();
    for args in ["run nowhere -- true", "env nowhere"] {
        let ran = dir.elfpatch(args.split(' '));
        assert!(ran.stderr.contains("nowhere: no such directory"), "{ran}");
    }
}

fn gfx_is_required_and_read_in_any_spelling() {
    let dir = with_rocblas(&[]);
    bundle(&dir, "--preset rocm rocblas.deb").fails(2, "needs --gfx");
    bundle(&dir, "--preset rocm --gfx gfx11 rocblas.deb").fails(2, "gfx11");
    for (gfx, kept) in [
        ("GFX1101;gfx90A", "/a_gfx1101.co /fallback.dat /gfx90a/b_gfx90a-xnack-.co"),
        ("gfx1100 --gfx gfx1101,", "/a_gfx1100.co /a_gfx1101.co /fallback.dat"),
        ("gfx110x-ALL", "/a_gfx1100.co /a_gfx1101.co /fallback.dat"),
        ("None", "/fallback.dat"),
        ("all", "/a_gfx1100.co /a_gfx1101.co /fallback.dat /gfx90a/b_gfx90a-xnack-.co"),
    ] {
        bundle(&dir, &format!("--preset rocm --gfx {gfx} rocblas.deb")).ok();
        assert_eq!(kernel_files(&dir), kept, "{gfx}");
        dir.elfpatch(["check", "out"]).ok();
    }
}

fn a_named_gpu_without_kernels_is_an_error_and_a_family_a_warning() {
    let dir = with_rocblas(&[]);
    let run = |gfx: &str| bundle(&dir, &format!("--preset rocm rocblas.deb --gfx {gfx}"));
    let lacks = "no code for gfx942 (it has gfx90a, gfx1100, gfx1101)";
    run("gfx1100,gfx942").fails(1, lacks).says("librocblas.so.4").says("--allow-missing-gfx");
    run("gfx120X-all").fails(1, "no code for gfx120X-all");
    run("gfx1100 --exclude lib/rocblas").fails(1, "no source has any");
    assert_no_output(&dir);
    run("gfx110X-all").ok().says("warning: ").says("gfx1102, gfx1103");
    run("gfx1100,gfx942 --allow-missing-gfx").ok().says("warning: ").says(lacks);
    dir.elfpatch(["check", "out"]).ok().says("it has no kernel files for gfx942");
}

fn the_presets_dlopen_names_are_required_or_optional() {
    let dir = Dir::new();
    for name in [
        "libhiprtc.so.6",
        "libamd_comgr.so.3",
        "libhsa-runtime64.so.1",
        "libhsa-amd-aqlprofile64.so.1",
    ] {
        dir.write(name, library(&dir, name, &[]));
    }
    let roots = format!(
        "{ROCM} --lib libhiprtc.so.6 --lib libhsa-runtime64.so.1 libhiprtc.so.6 libhsa-runtime64.so.1"
    );
    bundle(&dir, &roots).fails(1, "libamd_comgr.so, needed by libhiprtc.so.6");
    bundle(&dir, &format!("{roots} --host libamd_comgr.so.3")).ok();
    assert!(record(&dir)["absent"].to_string().contains("libhsa-amd-aqlprofile64.so"));
    bundle(&dir, &format!("{roots} libamd_comgr.so.3 libhsa-amd-aqlprofile64.so.1")).ok();
    assert!(
        listing(&dir).starts_with("lib/libamd_comgr.so.3 lib/libhiprtc.so.6 lib/libhsa-amd-aql")
    );
}

fn comgr_sees_the_bundles_paths_or_none() {
    let dir = Dir::new();
    let source = "#include <stdio.h>\n#include <stdlib.h>\n\
        int libamd_comgr(void) { char *path = getenv(\"HIP_DEVICE_LIB_PATH\"); return puts(path ? path : \"unset\"); }";
    Package::new()
        .file("lib/libamd_comgr.so.3", library_from(&dir, "libamd_comgr.so.3", &[], source, ""))
        .file("bin/tool", program(&dir, &["libamd_comgr.so.3"]))
        .file("amdgcn/bitcode/a.bc", "")
        .unpack(&dir, "tree");
    for (flags, seen) in [("", "/out/amdgcn/bitcode\n"), ("--exclude amdgcn", "unset\n")] {
        bundle(&dir, &format!("{ROCM} --include bin {flags} tree")).ok();
        let mut tool = dir.command(dir.path("out/bin/tool"));
        tool.env("HIP_DEVICE_LIB_PATH", "/stale").run().ok().prints(seen);
    }
}

fn different_releases_are_named() {
    let dir = with_rocblas(&[]);
    for (name, version) in
        [("rocm-core", "6.3.4.60304-76"), ("hipblas", "2.4.0.60400-47"), ("zlib1g", "1:1.3")]
    {
        let soname = format!("lib{name}.so");
        let package = Package::new().file(&soname, library(&dir, &soname, &[]));
        dir.write(name, package.deb(name, version, Codec::Plain));
    }
    assert_eq!(bundle(&dir, &format!("{ROCM} rocblas.deb rocm-core zlib1g")).ok().stderr, "");
    let (mixed, names) = (
        format!("{ROCM} rocblas.deb rocm-core hipblas"),
        "6.3 (rocblas, rocm-core), 6.4 (hipblas)",
    );
    bundle(&dir, &mixed).ok().says("warning: ").says(names);
    bundle(&dir, &format!("{mixed} --strict-versions")).fails(1, names);
}

fn other_gpus_kernel_files_never_reach_the_disk() {
    let dir = with_rocblas(&[]);
    dir.write("libhipblas.so.2", library(&dir, "libhipblas.so.2", &["librocblas.so.4"]));
    // A kernel file holds its own name.
    let written = |root: &str| {
        let args = format!("bundle {ROCM} -o out --lib {root} rocblas.deb libhipblas.so.2");
        let strace = ["-f", "-o", "trace", "-e", "trace=write", ELFPATCH];
        dir.tool("strace", strace.into_iter().chain(args.split(' '))).ok();
        let trace = String::from_utf8_lossy(&dir.read("trace")).into_owned();
        ["\"a_gfx1100.co\"", "\"a_gfx1101.co\"", "\"fallback.dat\""]
            .map(|name| trace.contains(name))
    };
    assert_eq!(written("librocblas.so.4"), [true, false, true]);
    assert_eq!(written("libhipblas.so.2"), [true, false, true]);
}

fn libraries_and_code_objects_are_slimmed_unless_that_is_turned_off() {
    let targets = ["gfx90a", "gfx1100", "gfx1101"];
    let (dir, fat, single) =
        (with_rocblas(&targets), Bundle::new(&targets, 50_000), Bundle::new(&["gfx908"], 100));
    let extra = Package::new()
        .file("rocblas/library/fat.hsaco", fat.plain())
        .file("rocblas/library/gfx90a_gfx1100_gfx1101.co", fat.plain())
        .file("rocblas/library/one.hsaco", single.plain());
    extra.unpack(&dir, "extra");
    let holds = |path: &str, code: &[u8]| {
        dir.read(format!("out/{path}")).windows(code.len()).any(|w| w == code)
    };
    let (library, object) = ("lib/librocblas.so.4", format!("{KERNELS}/fat.hsaco"));
    let run = |flags: &str| bundle(&dir, &format!("{ROCM} rocblas.deb extra {flags}")).ok();

    run("")
        .says("one.hsaco: no code for gfx1100 (it has gfx908)")
        .prints("cut out of kept files (3 files)");
    let slim = fat.only(&["gfx1100"]).plain();
    assert!(holds(&format!("{KERNELS}/gfx90a_gfx1100_gfx1101.co"), &slim));
    assert!(holds(library, &slim[PAGE..]) && holds(&object, &slim));
    assert!(!holds(library, &fat.only(&["gfx1101"]).plain()[PAGE..]));
    assert!(dir.read(format!("out/{KERNELS}/one.hsaco")) == single.plain());
    assert!(dir.read("extra/rocblas/library/fat.hsaco") == fat.plain());
    dir.elfpatch(["check", "out"]).ok();
    run("--compress");
    assert!(holds(library, b"CCOB\x02\0\x01\0") && holds(&object, b"CCOB"));
    for flag in ["--no-slim", "--unmodified"] {
        run(flag);
        assert!(holds(library, &fat.plain()) && holds(&object, &fat.plain()), "{flag}");
        dir.elfpatch(["check", "out"]).ok();
        bundle(&dir, &format!("{ROCM} rocblas.deb --compress {flag}")).fails(2, "--compress");
    }
}

fn a_library_without_code_for_the_gpu_is_an_error() {
    let dir = with_rocblas(&["gfx90a", "gfx1101"]);
    let lacks = "librocblas.so.4: no code for gfx1100 (it has gfx90a, gfx1101)";
    bundle(&dir, &format!("{ROCM} rocblas.deb")).fails(1, lacks);
    bundle(&dir, &format!("{ROCM} rocblas.deb --allow-missing-gfx")).ok().says(lacks);
    dir.elfpatch(["check", "out"]).ok().says("gfx1100 has kernel files, but no embedded code");
}

fn the_extop_library_is_cut_and_checked() {
    let dir = Dir::new();
    let entry =
        |co| json!({ "AMax": { "S": [{ "func_name": "a", "io_type": "S", "co_path": co }] } });
    dir.write(
        "all.json",
        json!({ "gfx90a": entry("e_gfx90a.co"), "gfx1100": entry("e_gfx1100.co") }).to_string(),
    );
    dir.elfpatch(["extop", "merge", "all.json", "-o", "all.dat"]).ok();
    let path = "lib/hipblaslt/library/hipblasltExtOpLibrary.dat";
    Package::new()
        .file("lib/libhipblaslt.so.1", library(&dir, "libhipblaslt.so.1", &[]))
        .file(path, dir.read("all.dat"))
        .file("lib/hipblaslt/library/Tensile_gfx1100.co", "")
        .file("lib/hipblaslt/library/e_gfx1100.co", "")
        .file("lib/hipblaslt/library/e_gfx90a.co", "")
        .unpack(&dir, "tree");
    bundle(&dir, &format!("{ROCM} --unmodified tree")).ok();
    assert!(dir.read(format!("out/{path}")) == dir.read("all.dat"));
    dir.elfpatch(["check", "out"]).ok();

    bundle(&dir, &format!("{ROCM} tree")).ok();
    assert!(dir.read(format!("out/{path}")).starts_with(b"\x81\xa7gfx1100"));
    let shown = dir.elfpatch(["extop", "show", "--json", &format!("out/{path}")]).ok().stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&shown).unwrap(),
        json!({ "gfx1100": entry("e_gfx1100.co") })
    );
    bundle(&dir, &format!("{ROCM} --exclude **/e_* tree")).fails(1, "e_gfx1100.co is missing");
    bundle(&dir, &format!("{ROCM} --exclude **/e_* --allow-faults tree")).ok();
    dir.elfpatch(["check", "out"]).fails(1, "its co_path e_gfx1100.co is missing");
}

fn check_compares_embedded_code_with_kernel_files() {
    let dir = with_rocblas(&["gfx1100", "gfx1102"]);
    bundle(&dir, "--preset rocm --gfx gfx110X-all rocblas.deb").ok();
    (dir.elfpatch(["check", "out"]).ok())
        .says("gfx1102 has embedded code, but no kernel files")
        .says("gfx1101 has kernel files, but no embedded code");
    bundle(&dir, &format!("{ROCM} rocblas.deb")).ok();
    fs::remove_file(dir.path(format!("out/{KERNELS}/a_gfx1100.co"))).unwrap();
    dir.elfpatch(["check", "out"]).fails(1, "gfx1100 has embedded code, but no kernel files");
}

fn a_shim_from_elsewhere_must_fit() {
    let dir = with_rocblas(&[]);
    let mut own = library(&dir, "libzmlxrocm.so.0", &[]);
    let run = |shim: &[u8]| {
        dir.write("shim", shim);
        bundle(&dir, &format!("{ROCM} --shim-file shim rocblas.deb"))
    };
    run(&own).ok();
    assert!(dir.read("out/lib/libzmlxrocm.so.0") == own);
    run(&library(&dir, "libzmlxcuda.so.0", &[])).fails(1, "shim: it is not the rocm shim");
    run(b"text").fails(1, "shim: not an ELF file");
    // e_machine becomes RISC-V.
    own[18] = 243;
    run(&own).fails(1, "pass a shim built for");
}

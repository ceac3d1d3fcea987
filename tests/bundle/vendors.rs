//! The shapes that AMD, PyTorch and NVIDIA publish. Kernel files and archives are stand-ins.

use super::output::{bundle, call, listing};
use super::packages::{Package, library, library_from};
use crate::support::Dir;

tests![
    a_split_library_brings_its_own_kpack_archives,
    plugins_and_their_data_stay_where_their_library_looks,
    a_pytorch_wheel_keeps_its_data_for_the_gpu,
    unknown_data_that_is_left_out_is_named,
    rocblas_serves_a_gpu_that_its_hipblaslt_does_not,
    xla_gets_the_device_libraries_and_the_linker_from_any_layout,
    a_library_that_cannot_be_slimmed_is_kept_whole,
    cuda_libraries_bring_what_they_open_and_answer_to_bare_names,
    check_names_a_vendor_path_that_nothing_redirects,
];

const ROCM: &str = "--preset rocm --gfx gfx1100";

/// Adds libraries in `directory` that need nothing, and empty files.
fn package(dir: &Dir, directory: &str, libraries: &str, files: &str) -> Package {
    let with_libraries = libraries.split_whitespace().fold(Package::new(), |package, name| {
        package.file(&format!("{directory}/{name}"), library(dir, name, &[]))
    });
    files.split_whitespace().fold(with_libraries, |package, path| package.file(path, path))
}

#[track_caller]
fn assert_has(dir: &Dir, kept: &str, dropped: &str) {
    let has = |path: &str| dir.path("out").join(path).exists();
    let is_right = kept.split_whitespace().all(has) && !dropped.split_whitespace().any(has);
    assert!(is_right, "{}", listing(dir));
}

/// A library whose code is in `START_<gfx>.kpack`.
fn split_library(dir: &Dir, name: &str, start: &str) -> Vec<u8> {
    let text = |text: &str| [&[0xd9, text.len() as u8], text.as_bytes()].concat();
    let search_path = text(&format!("{start}_@GFXARCH@.kpack"));
    let (key, paths) = (text("kernel_name"), text("kpack_search_paths"));
    dir.write("ref", [vec![0x82], key, text(name), paths, vec![0x91], search_path].concat());
    let source = r#"__asm__(".section .rocm_kpack_ref,\"a\"\nref: .incbin \"ref\"\n"
        ".section .hipFatBinSegment,\"aw\"\n.long 0x4b504948, 1\n.quad ref, 0\n.text");"#;
    library_from(dir, name, &[], source, "")
}

fn a_split_library_brings_its_own_kpack_archives() {
    let dir = Dir::new();
    package(
        &dir,
        "",
        "",
        ".kpack/blas_gfx90a.kpack .kpack/blas_gfx1100.kpack .kpack/rand_gfx1100.kpack",
    )
    .file("lib/librocsparse.so.1", split_library(&dir, "librocsparse.so.1", "../.kpack/blas"))
    .file("lib/librocrand.so.1", split_library(&dir, "librocrand.so.1", "../.kpack/rand"))
    .unpack(&dir, "v");
    bundle(&dir, &format!("{ROCM} --lib librocsparse.so v")).ok();
    assert_has(
        &dir,
        ".kpack/blas_gfx1100.kpack",
        ".kpack/blas_gfx90a.kpack .kpack/rand_gfx1100.kpack",
    );
    dir.elfpatch(["check", "out"]).ok();
    bundle(&dir, "--preset rocm --gfx gfx90a v")
        .fails(1, "librocrand.so.1")
        .says("no code for gfx90a");
    dir.write("librocfft.so.1", split_library(&dir, "librocfft.so.1", "/srv/kpack/fft"));
    bundle(&dir, &format!("{ROCM} librocfft.so.1")).fails(1, "GPU code outside the bundle");
}

fn plugins_and_their_data_stay_where_their_library_looks() {
    let dir = Dir::new();
    let plugin = "lib/hipdnn_plugins/engines/libmiopen_plugin.so";
    package(&dir, "lib", "libhipdnn_backend.so.0 libdep.so.1", "")
        .file(plugin, library(&dir, "libmiopen_plugin.so", &["libdep.so.1"]))
        .unpack(&dir, "v");
    bundle(&dir, &format!("{ROCM} v")).ok();
    assert_eq!(call(&dir, &format!("out/{plugin}"), "libmiopen_plugin"), 2);
}

fn a_pytorch_wheel_keeps_its_data_for_the_gpu() {
    let dir = Dir::new();
    let files = "torch/lib/aotriton.images/amd-gfx11xx/flash/a.aks2 torch/lib/aotriton.images/amd-gfx90a/flash/a.aks2
        torch/share/miopen/db/gfx1100_48.HIP.fdb.txt torch/share/miopen/db/gfx90a68.HIP.fdb.txt
        torch/share/miopen/db/gfx908.tn.model torch/share/miopen/db/gfx90a.tn.model
        torch/amd/gfx90a.py
        torch/lib/rocblas/library/a_gfx1100.dat";
    let libraries = "libaotriton_v2.so libMIOpen.so librocblas.so";
    dir.write("torch.whl", package(&dir, "torch/lib", libraries, files).wheel("torch", "1.0"));
    bundle(&dir, &format!("{ROCM} torch.whl")).ok();
    let kept = "lib/aotriton.images/amd-gfx11xx/flash/a.aks2 share/miopen/db/gfx1100_48.HIP.fdb.txt
        lib/rocblas/library/a_gfx1100.dat";
    assert_has(&dir, kept, "lib/aotriton.images/amd-gfx90a share/miopen/db/gfx90a68.HIP.fdb.txt");
    // gfx908's model serves every GPU.
    assert_has(&dir, "share/miopen/db/gfx908.tn.model", "share/miopen/db/gfx90a.tn.model");
    bundle(&dir, &format!("{ROCM} torch.whl --include **/amd")).ok();
    assert!(listing(&dir).contains("amd/gfx90a.py"));
}

fn unknown_data_that_is_left_out_is_named() {
    let dir = Dir::new();
    package(&dir, "lib", "libacme.so.1", "lib/tuning/table.bin").unpack(&dir, "v");
    let ran = bundle(&dir, &format!("{ROCM} --lib libacme.so v")).ok();
    assert_has(&dir, "", "lib/tuning");
    ran.says("lib/tuning").says("--include");
}

fn rocblas_serves_a_gpu_that_its_hipblaslt_does_not() {
    let dir = Dir::new();
    let files = "lib/rocblas/library/a_gfx1030.dat lib/hipblaslt/library/a_gfx1100.dat";
    package(&dir, "lib", "libhipblaslt.so.1", files)
        .file("lib/librocblas.so.5", library(&dir, "librocblas.so.5", &["libhipblaslt.so.1"]))
        .unpack(&dir, "v");
    bundle(&dir, "--preset rocm --gfx gfx1030 --lib librocblas.so v").ok().says("warning: ");
    dir.elfpatch(["check", "out"]).ok();
    bundle(&dir, "--preset rocm --gfx gfx1030 --lib libhipblaslt.so v").fails(1, "gfx1030");
}

fn xla_gets_the_device_libraries_and_the_linker_from_any_layout() {
    for files in [
        "amdgcn/bitcode/ocml.bc llvm/bin/ld.lld",
        "lib/llvm/amdgcn/bitcode/ocml.bc lib/llvm/bin/ld.lld",
        "usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode/ocml.bc usr/lib/llvm-21/bin/ld.lld",
        "lib/amdgcn/bitcode/ocml.bc bin/ld.lld",
    ] {
        let dir = Dir::new();
        package(&dir, "lib", "xla_rocm_plugin.so librocsolver.so.0 librocsparse.so.1", files)
            .unpack(&dir, "v");
        bundle(&dir, &format!("{ROCM} --lib xla_rocm_plugin.so v")).ok();
        assert_has(&dir, "amdgcn/bitcode/ocml.bc llvm/bin/ld.lld lib/librocsparse.so.1", "");
    }
}

fn a_library_that_cannot_be_slimmed_is_kept_whole() {
    let dir = Dir::new();
    let source = r#"__asm__(".section .hip_fatbin,\"a\"\n.balign 4096\nfat: .ascii \"CCOB\"\n.short 4, 1\n.zero 8192\n"
        ".section .hipFatBinSegment,\"aw\"\n.long 0x48495046, 1\n.quad fat, 0\n.text"); int f(void) { return 7; }"#;
    dir.write("librocrand.so.1", library_from(&dir, "librocrand.so.1", &[], source, ""));
    bundle(&dir, &format!("{ROCM} librocrand.so.1")).ok().says("warning: lib/librocrand.so.1: ");
    assert_eq!(call(&dir, "out/lib/librocrand.so.1", "f"), 7);
}

fn cuda_libraries_bring_what_they_open_and_answer_to_bare_names() {
    let dir = Dir::new();
    let libraries = "libcudnn.so.9 libcudnn_graph.so.9 libcudnn_engines_runtime_compiled.so.9
        libcupti.so.12 libnvperf_host.so libnvshmem_host.so.3 nvshmem_bootstrap_uid.so.3 libcublas.so.12";
    package(&dir, "lib", libraries, "").unpack(&dir, "v");
    bundle(&dir, "--preset cuda --lib libcudnn.so --lib libcupti.so --lib libnvshmem_host.so v")
        .ok();
    let kept = "lib/libcudnn_engines_runtime_compiled.so.9 lib/libnvperf_host.so lib/nvshmem_bootstrap_uid.so.3
        lib/libcudnn.so lib/libcupti.so";
    assert_has(&dir, kept, "lib/libcublas.so.12");
}

fn check_names_a_vendor_path_that_nothing_redirects() {
    let dir = Dir::new();
    let warnings = |call: &str| {
        let source = format!(
            "#include <stdio.h>\nvoid *scandirat(int, char *);\nvoid *f(void) {{ return {call}; }}"
        );
        dir.write("liba.so", library_from(&dir, "liba.so", &[], &source, ""));
        bundle(&dir, &format!("{ROCM} liba.so")).ok();
        dir.elfpatch(["check", "out"]).ok()
    };
    assert_eq!(warnings(r#"fopen("/opt/rocm/share/a", "r")"#).stderr, "");
    warnings(r#"fopen("/usr/bin/hipcc", "r")"#).says("no rule of the shim covers /usr/bin/hipcc");
    warnings(r#"scandirat(0, "/opt/rocm/a")"#).says("no hook covers its calls of scandirat");
}

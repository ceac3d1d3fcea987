//! The cuda preset, and unmodified bundles.

use super::output::{bundle, bundle_manifest, listing, readelf, record};
use super::packages::{Codec, Package, library, library_from};
use crate::gpu::nvidia::{FAT, FOR_SM_90, registered, targets};
use crate::support::{Dir, Run};

tests![
    vendor_files_are_unchanged_and_beat_decoys,
    probed_names_follow_the_version_in_every_layout,
    stubs_are_not_libraries_and_the_driver_is_the_hosts,
    patching_must_be_asked_for,
    the_shim_command_leaves_a_bundles_own_shim_alone,
    builtins_of_another_release_do_not_serve_nvrtc,
    an_optional_library_of_another_release_counts_as_absent,
    a_frameworks_plugin_is_patched_and_slimmed_and_nvidias_files_are_not,
    xlas_plugin_finds_its_compiler,
];

const PARTS: [&str; 7] =
    ["graph", "ops", "cnn", "adv", "engines_precompiled", "engines_runtime_compiled", "heuristic"];

/// Opens its part as cuDNN does, by the full version.
const CUDNN: &str = "#include <dlfcn.h>\n\
    int libcudnn(void) {\n\
        int (*graph)(void) = dlsym(dlopen(\"libcudnn_graph.so.9.5.1\", RTLD_NOW), \"libcudnn_graph\");\n\
        return graph();\n\
    }";

/// Loads its arguments in order, and prints what `libcudnn` of the last returns.
const LOADER: &str = "#include <dlfcn.h>\n#include <stdio.h>\n\
    int main(int count, char **names) {\n\
        void *last = 0;\n\
        for (int i = 1; i < count; i++) if (!(last = dlopen(names[i], RTLD_NOW))) return 1;\n\
        printf(\"%d %d\\n\", ((int (*)(void))dlsym(last, \"libcudnn\"))(), !!dlopen(\"libnvblas.so.12\", RTLD_NOW | RTLD_NOLOAD));\n\
    }";

fn cudnn(dir: &Dir, lib: &str, suffix: &str) -> Package {
    let runpath = "-ldl -Wl,--enable-new-dtags,-rpath,$ORIGIN:";
    let main = library_from(dir, "libcudnn.so.9", &[], CUDNN, runpath);
    PARTS.iter().fold(
        Package::new().file(&format!("{lib}/libcudnn.so.9{suffix}"), main),
        |package, part| {
            let (name, needs) = (
                format!("libcudnn_{part}.so.9"),
                if *part == "graph" { &["libzz.so.1"][..] } else { &[] },
            );
            package.file(&format!("{lib}/{name}{suffix}"), library(dir, &name, needs))
        },
    )
}

fn vendor_files_are_unchanged_and_beat_decoys() {
    let dir = Dir::new();
    let wheel = cudnn(&dir, "nvidia/cudnn/lib", "").file("nvidia/__init__.py", "");
    dir.write("cudnn.whl", wheel.wheel("nvidia_cudnn_cu12", "9.5.1.17"));
    wheel.unpack(&dir, "original");
    let others = Package::new()
        .file("nvidia/cublas/lib/libnvblas.so.12", library(&dir, "libnvblas.so.12", &[]))
        .file("nvidia/cublas/lib/libzz.so.1", library(&dir, "libzz.so.1", &[]))
        .file("nvidia/__init__.py", "");
    dir.write("others.whl", others.wheel("nvidia_cublas_cu12", "12.6"));
    bundle(&dir, "--preset cuda cudnn.whl others.whl").ok();
    for name in PARTS
        .map(|part| format!("libcudnn_{part}.so.9"))
        .iter()
        .map(String::as_str)
        .chain(["libcudnn.so.9"])
    {
        assert!(
            dir.read(format!("out/lib/{name}"))
                == dir.read(format!("original/nvidia/cudnn/lib/{name}"))
        );
    }
    dir.elfpatch(["check", "out"]).ok().says("warning: ").says("its run path has an empty entry");

    for (file, soname, function) in [
        ("libcudnn_graph.so.9.5.1", "libcudnn_graph.so.9", "libcudnn_graph"),
        ("libzz.so.1", "libzz.so.1", "libzz"),
    ] {
        let source = format!("int {function}(void) {{ return 100; }}");
        dir.write(format!("decoys/{file}"), library_from(&dir, soname, &[], &source, ""));
    }
    dir.write("loader.c", LOADER);
    dir.cc("loader", "loader.c -ldl");
    let load = |names: &[&str]| {
        dir.command(dir.path("loader"))
            .args(names)
            .env("LD_LIBRARY_PATH", "decoys")
            .run()
            .ok()
            .stdout
    };
    assert_eq!(load(&["out/lib/libcudnn.so.9"]), "100 0\n");
    assert_eq!(load(&["out/lib/libzmlxcuda.so.0", "libcudnn.so.9"]), "2 0\n");
}

fn probed_names_follow_the_version_in_every_layout() {
    let dir = Dir::new();
    let archive = cudnn(&dir, "cudnn-linux-x86_64-archive/lib", ".5.1");
    dir.write("archive.tar.xz", archive.tar(Codec::Xz));
    let installed = cudnn(&dir, "nvidia/cudnn/lib", "");
    installed
        .file("nvidia_cudnn_cu12-9.5.1.17.dist-info/METADATA", "")
        .unpack(&dir, "site-packages");
    for source in ["archive.tar.xz", "site-packages"] {
        bundle(&dir, &format!("--preset cuda --host libzz.so.1 --lib libcudnn.so.9 {source}")).ok();
        let listing = listing(&dir);
        let names = listing.split(' ').filter_map(|path| path.strip_prefix("lib/libcudnn_ops.so"));
        let names = Vec::from_iter(names.map(|name| name.replace(">libcudnn_ops.so.9", ">")));
        assert_eq!(names, [">", ".9", ".9.5>", ".9.5.1>"], "{source}");
    }
}

fn stubs_are_not_libraries_and_the_driver_is_the_hosts() {
    let dir = Dir::new();
    let stub = library_from(&dir, "libcublas.so.12", &["libnowhere.so"], "", "");
    let package = Package::new()
        .file(
            "a-archive/lib/libcublas.so.12.6",
            library(&dir, "libcublas.so.12", &["libcuda.so.1"]),
        )
        .file("a-archive/lib/stubs/libcublas.so", &stub)
        .file("a-archive/lib/libcuda.so.1", library(&dir, "libcuda.so.1", &[]));
    dir.write("a.tar", package.tar(Codec::Plain));
    bundle(&dir, "--preset cuda a.tar").ok().prints("  libcuda.so.1\n");
    let shim = "lib/libzmlxcuda.so.0 lib/zmlxcuda.rules";
    assert_eq!(
        listing(&dir),
        format!(
            "lib/libcublas.so>libcublas.so.12 lib/libcublas.so.12 lib/libcublas.so.12.6>libcublas.so.12 {shim}"
        )
    );
    bundle(&dir, "--preset cuda --patch --dev a.tar").ok();
    assert!(dir.read("out/lib/stubs/libcublas.so") == stub);
    dir.elfpatch(["check", "out"]).ok();
}

fn patching_must_be_asked_for() {
    let dir = Dir::new();
    dir.write("libcudart.so.12", library(&dir, "libcudart.so.12", &[]));
    let manifest = "preset = 'cuda'\nsource = [{ path = 'libcudart.so.12' }]\n[[fixup]]\nfiles = 'lib/*'\nsoname = 'libx.so'";
    bundle_manifest(&dir, manifest).fails(2, "unmodified");
    bundle(&dir, "m.toml --patch").ok();
    assert!(readelf(&dir, "lib/libx.so").contains("[libzmlxcuda.so.0]"));
    assert_eq!(record(&dir)["unmodified"], false);
    dir.elfpatch(["bundle", "out", "-o", "again"]).fails(1, "need --preset cuda");
    dir.elfpatch(["bundle", "out", "-o", "again", "--preset", "CUDA"]).ok();
    bundle(&dir, "libcudart.so.12")
        .ok()
        .says("libcudart.so.12 is bundled without")
        .says("--preset cuda");
}

fn a_frameworks_plugin_is_patched_and_slimmed_and_nvidias_files_are_not() {
    let dir = Dir::new();
    dir.cc("v/lib/libplugin.so", FAT);
    let own = "lib/libcudnn-463fd6d5.so.8";
    dir.cc(&format!("v/{own}"), &format!("{FAT} -Wl,-soname,libcudnn-463fd6d5.so.8"));
    dir.write("new/nvidia/cu13/lib/libnew.so", dir.read("v/lib/libplugin.so"));
    dir.write("m.toml", "version = 1\npreset = 'cuda'\nsm = [90, 9.0, 'sm_90']");
    for args in ["--preset cuda --sm 90", "m.toml", "--sm 9.0"] {
        bundle(&dir, &format!("{args} --strip v new")).ok();
        // Its shim first loads the other libraries.
        let loaded = targets(&registered(&dir, "out/lib/libplugin.so"));
        assert_eq!(loaded[loaded.len() - 2..], FOR_SM_90);
        assert!(dir.read(format!("out/{own}")) == dir.read(format!("v/{own}")));
        let record = record(&dir);
        assert!(record["sm"] == "sm_90" && record["unmodified"] == false);
        let files = record["files"].as_array().unwrap().iter();
        let unmodified = files.filter(|file| file["unmodified"] == true).map(|file| &file["path"]);
        assert_eq!(Vec::from_iter(unmodified), [own, "lib/libnew.so"], "{args}");
        dir.elfpatch(["check", "out"]).ok();
    }

    bundle(&dir, "--preset cuda --sm 90 --unmodified v").ok();
    assert!(dir.read("out/lib/libplugin.so") == dir.read("v/lib/libplugin.so"));
    bundle(&dir, "--preset cuda --sm 90 --patch v").ok();
    assert_eq!(registered(&dir, &format!("out/{own}")), registered(&dir, &format!("v/{own}")));
    bundle(&dir, "--preset cuda new").ok();
    assert_eq!(record(&dir)["unmodified"], true);

    let preset = std::fs::read_to_string(crate::support::repo("shim/vendors/cuda.toml")).unwrap();
    dir.write("mine.toml", &preset);
    bundle(&dir, "--preset mine.toml v").ok();
    dir.write("mine.toml", preset.replace("\"libcudart\", ", ""));
    bundle(&dir, "--preset mine.toml v").fails(1, "[own-files] is built in");
}

/// Looks where XLA does: new releases under CUDA_HOME, and all under /usr/local/cuda.
const XLA: &str = r#"#include <spawn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    __attribute__((constructor)) static void compile(void) {
        for (int i = 0; i < 4; i++) {
            const char *root = i < 2 ? getenv("CUDA_HOME") : "/usr/local/cuda";
            char path[4096], *arguments[] = {path, 0};
            pid_t child;
            sprintf(path, "%s/nvvm/libdevice/libdevice.10.bc", root);
            if (access(path, F_OK)) continue;
            sprintf(path, "%s/bin/%s", root, i % 2 ? "nvlink" : "ptxas");
            if (!posix_spawn(&child, path, 0, 0, arguments, 0)) wait(0);
        }
    }"#;

fn xlas_plugin_finds_its_compiler() {
    let dir = Dir::new();
    let toolkit = ["ptxas", "nvlink", "nvcc"].iter().fold(Package::new(), |package, name| {
        package.executable(&format!("nvidia/cu13/bin/{name}"), format!("#!/bin/sh\necho {name}"))
    });
    let toolkit = toolkit.file("nvidia/cu13/nvvm/libdevice/libdevice.10.bc", "BC");
    dir.write("nvcc.whl", toolkit.wheel("nvidia_cuda_nvcc", "13.0"));
    dir.write("libpjrt_cuda.so", library_from(&dir, "libpjrt_cuda.so", &[], XLA, ""));
    bundle(&dir, "--preset cuda --lib libpjrt_cuda.so nvcc.whl libpjrt_cuda.so").ok();
    assert!(!dir.path("out/bin/nvcc").exists());
    dir.write(
        "loader.c",
        "#include <dlfcn.h>\nint main(int n, char **v) { return !dlopen(v[1], 2); }",
    );
    dir.cc("loader", "loader.c -ldl");
    let mut loader = dir.command(dir.path("loader"));
    let ran = loader.arg("out/lib/libpjrt_cuda.so").env("CUDA_HOME", "/stale").run().ok();
    assert_eq!(ran.stdout, "ptxas\nnvlink\nptxas\nnvlink\n");
}

fn builtins_of_another_release_do_not_serve_nvrtc() {
    let dir = Dir::new();
    let source = "const char *opens = \"libnvrtc-builtins.so.12.8\";";
    dir.write("v/lib/libnvrtc.so.12", library_from(&dir, "libnvrtc.so.12", &[], source, ""));
    let with = |name: &str| {
        dir.write(name, library(&dir, name, &[]));
        bundle(&dir, &format!("--preset cuda --lib libnvrtc.so v {name}"))
    };
    with("libnvrtc-builtins.so.12.6").fails(
        1,
        "libnvrtc.so.12 opens libnvrtc-builtins.so.12.8, but the sources have libnvrtc-builtins.so.12.6",
    );
    bundle(&dir, "-n --preset cuda v libnvrtc-builtins.so.12.6").fails(1, "of one release");
    with("libnvrtc-builtins.so.12.8").ok();
}

fn an_optional_library_of_another_release_counts_as_absent() {
    let dir = Dir::new();
    let plugin = |source: &str| {
        dir.write("v/libpjrt_cuda.so", library_from(&dir, "libpjrt_cuda.so", &[], source, ""));
    };
    plugin(r#"const char *opens = "libcufft.so.11";"#);
    dir.write("v/libcufft.so.12", library(&dir, "libcufft.so.12", &[]));
    let problem = "opens libcufft.so.11, but the sources have libcufft.so.12";
    bundle(&dir, "--preset cuda v").ok().says(problem);
    assert!(record(&dir)["absent"].to_string().contains("libcufft.so.11"));
    bundle(&dir, "--preset cuda --strict-versions v").fails(1, problem);
    plugin(r#"const char *tries[] = {"libcufft.so.11", "libcufft.so"};"#);
    bundle(&dir, "--preset cuda --strict-versions v").ok();
}

fn the_shim_command_leaves_a_bundles_own_shim_alone() {
    let dir = Dir::new();
    dir.write("liba.so.1", library(&dir, "liba.so.1", &[]));
    bundle(&dir, "--preset cuda --unmodified liba.so.1").ok();
    let before = dir.read("out/lib/libzmlxcuda.so.0");
    dir.elfpatch(["shim", "cuda", "out/lib"]).ok();
    assert!(dir.read("out/lib/libzmlxcuda.so.0") == before);
    dir.elfpatch(["check", "out"]).ok();
}

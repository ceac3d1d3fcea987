//! The manifests in examples/manifests, on small made-up packages shaped like the vendors' own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::json;

use super::downloads::{archive_entry, bundle, repository, requested, serve};
use super::packages::{Codec, Package, library, program, sha256};
use crate::support::{Dir, Run, repo, tool};

tests![the_rocm_manifest_makes_its_runtime, the_cuda_manifest_makes_its_runtime];

/// A package, a library in it, and what that needs, separated by spaces.
type Row = (&'static str, &'static str, &'static str);

const ROCM: &[Row] = &[
    ("comgr", "libamd_comgr.so.2", "libz.so.1 libzstd.so.1 libtinfo.so.6"),
    ("hip-runtime-amd", "libamdhip64.so.6", "libhsa-runtime64.so.1"),
    ("hip-runtime-amd", "libhiprtc.so.6", ""),
    ("hipblaslt", "libhipblaslt.so.0", "libamdhip64.so.6"),
    ("hsa-amd-aqlprofile", "libhsa-amd-aqlprofile64.so.1", ""),
    ("hsa-rocr", "libhsa-runtime64.so.1", "libdrm_amdgpu.so.1 libelf.so.1 libnuma.so.1"),
    ("miopen-hip", "libMIOpen.so.1", "librocblas.so.4"),
    ("rccl", "librccl.so.1", "librocm_smi64.so.7"),
    ("rocblas", "librocblas.so.4", "libamdhip64.so.6"),
    ("rocm-core", "librocm-core.so.1", ""),
    ("rocm-smi-lib", "librocm_smi64.so.7", ""),
    ("rocprofiler-register", "librocprofiler-register.so.0", ""),
    ("roctracer", "libroctracer64.so.4", ""),
    ("roctracer", "libroctx64.so.4", ""),
];

const UBUNTU: &[Row] = &[
    ("libdrm-amdgpu1", "libdrm_amdgpu.so.1", "libdrm.so.2"),
    ("libdrm2", "libdrm.so.2", ""),
    ("libelf1", "libelf.so.1", "libz.so.1"),
    ("libnuma1", "libnuma.so.1", ""),
    ("libtinfo6", "libtinfo.so.6", ""),
    ("libzstd1", "libzstd.so.1", ""),
    ("zlib1g", "libz.so.1", ""),
];

const CUDA: &[Row] = &[
    ("cuda_cudart", "libcudart.so.12", ""),
    ("cuda_cupti", "libcupti.so.12", ""),
    ("cuda_nvrtc", "libnvrtc.so.12", ""),
    ("cuda_nvrtc", "libnvrtc-builtins.so.12.6", ""),
    ("libcublas", "libcublas.so.12", "libcublasLt.so.12"),
    ("libcublas", "libcublasLt.so.12", ""),
    ("libcufft", "libcufft.so.11", ""),
    ("libcusolver", "libcusolver.so.11", "libcublas.so.12 libcusparse.so.12"),
    ("libcusparse", "libcusparse.so.12", "libnvJitLink.so.12"),
    ("libnvjitlink", "libnvJitLink.so.12", ""),
    ("cudnn", "libcudnn.so.9", ""),
    ("cudnn", "libcudnn_adv.so.9", "libcudnn_ops.so.9"),
    ("cudnn", "libcudnn_cnn.so.9", "libcudnn_ops.so.9"),
    ("cudnn", "libcudnn_engines_precompiled.so.9", "libcudnn_graph.so.9"),
    ("cudnn", "libcudnn_engines_runtime_compiled.so.9", "libcudnn_graph.so.9"),
    ("cudnn", "libcudnn_graph.so.9", "libz.so.1"),
    ("cudnn", "libcudnn_heuristic.so.9", "libcudnn_graph.so.9"),
    ("cudnn", "libcudnn_ops.so.9", "libcudnn_graph.so.9"),
];

/// Packages by name, as they are put together.
#[derive(Default)]
struct Packages(BTreeMap<&'static str, Package>);

impl Packages {
    fn add(&mut self, name: &'static str, members: impl FnOnce(Package) -> Package) {
        let package = self.0.entry(name).or_default();
        *package = members(std::mem::take(package));
    }

    /// Adds each library as vendors ship it: under a longer name, with a link for its soname.
    fn libraries(&mut self, dir: &Dir, rows: &[Row], lib: impl Fn(&str) -> String) {
        for &(name, soname, needs) in rows {
            let elf = library(dir, soname, &Vec::from_iter(needs.split_whitespace()));
            let path = format!("{}/{soname}", lib(name));
            let link = |package: Package| package.symlink(&path, &format!("{soname}.0.1"));
            self.add(name, |package| link(package).file(&format!("{path}.0.1"), elf));
        }
    }
}

fn example(name: &str) -> String {
    fs::read_to_string(repo("examples/manifests").join(name)).unwrap()
}

/// The names of the regular files in a directory.
fn files_in(path: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(path).unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().unwrap().is_file());
    files.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

fn sonames(rows: &[Row], more: &str) -> BTreeSet<String> {
    rows.iter().map(|row| row.1).chain(more.split(' ')).map(String::from).collect()
}

/// Has the real loader load these libraries of the bundle and bind every symbol. Only the made-up
/// libz and its like have the symbols, so a copy on the host cannot stand in.
fn assert_loads(dir: &Dir, names: impl IntoIterator<Item = impl AsRef<Path>>) {
    for name in names {
        let mut command = dir.command(tool("true"));
        command.env("LD_BIND_NOW", "1").env("LD_PRELOAD", dir.path("out/lib").join(name));
        assert_eq!(command.run().ok().stderr, "");
    }
}

fn rocm_packages(dir: &Dir) -> Packages {
    let at = |path: &str| format!("./opt/rocm-6.3.4/{path}");
    let mut packages = Packages::default();
    packages.libraries(dir, ROCM, |_| at("lib"));
    packages.libraries(dir, &[("rocm-smi-lib", "liboam.so.1", "")], |_| at("lib"));
    packages.libraries(dir, UBUNTU, |name| {
        format!("./{}lib/x86_64-linux-gnu", if name == "zlib1g" { "" } else { "usr/" })
    });
    for name in ["rocblas", "hipblaslt"] {
        for end in ["Manifest.txt", "_gfx90a.dat", "_gfx942.dat", "_gfx1100.dat"] {
            packages.add(name, |p| p.file(&at(&format!("lib/{name}/library/Tensile{end}")), end));
        }
    }
    packages.add("miopen-hip", |p| p.file(&at("share/miopen/db/gfx942130.db.txt"), "tuning"));
    packages
        .add("hip-dev", |p| p.file(&at("share/hip/version"), "6.3").file(&at("include/hip.h"), ""));
    let amdgcn = "lib/llvm/lib/clang/18/lib/amdgcn";
    packages.add("rocm-device-libs", |p| {
        p.file(&at(&format!("{amdgcn}/bitcode/ocml.bc")), "bitcode").symlink(&at("amdgcn"), amdgcn)
    });
    packages.add("rocm-llvm", |p| {
        p.executable(&at("lib/llvm/bin/lld"), program(dir, &["libzstd.so.1"]))
            .executable(&at("lib/llvm/bin/clang-18"), program(dir, &[]))
            .symlink(&at("lib/llvm/bin/ld.lld"), "lld")
            .symlink(&at("llvm"), "./lib/llvm")
    });
    packages
}

fn the_rocm_manifest_makes_its_runtime() {
    let dir = Dir::new();
    let mut packages = rocm_packages(&dir);
    let wanted = Vec::from_iter(packages.0.keys().map(|name| format!("{name}.deb")));
    let unwanted = ["dpkg", "libc6", "libc6-dev", "perl-base", "python3"];
    unwanted.into_iter().for_each(|name| packages.add(name, |empty| empty));
    let debs = packages.0.iter().map(|(&name, package)| {
        let distribution = UBUNTU.iter().map(|row| row.0).chain(unwanted);
        let needs = distribution.filter(|_| name == "hsa-rocr").collect();
        let version =
            if name == "rocblas" { "4.3.0.60304-76~22.04" } else { "1.0.0.60304-76~22.04" };
        (name, package.deb(name, version, Codec::Gzip), needs)
    });
    let (server, lock) = repository(&Vec::from_iter(debs));
    dir.write("packages.lock.json", lock.to_string());
    let plugin = library(&dir, "libpjrt_rocm.so", &["libamdhip64.so.6"]);
    dir.write("pjrt-rocm.tar.gz", Package::new().file("libpjrt_rocm.so", plugin).tar(Codec::Gzip));
    dir.write("rocm.toml", example("rocm-6.3.4.toml"));

    bundle(&dir, "rocm.toml -o out --dry-run").run().ok().prints("rocm-llvm from http://");
    assert_eq!(bundle(&dir, "rocm.toml -o out").run().ok().stderr, "");
    assert_eq!(BTreeSet::from_iter(requested(&server)), BTreeSet::from_iter(wanted));
    dir.elfpatch(["check", "out"]).ok();

    let libraries = sonames(&[ROCM, UBUNTU].concat(), "libpjrt_rocm.so libzmlxrocm.so.0");
    let mut files = files_in(&dir.path("out/lib"));
    assert!(files.remove("zmlxrocm.rules"));
    assert_eq!(files, libraries);
    assert_loads(&dir, libraries);
    for name in ["rocblas", "hipblaslt"] {
        let kernels = Vec::from_iter(files_in(&dir.path(format!("out/lib/{name}/library"))));
        assert_eq!(kernels, ["TensileManifest.txt", "Tensile_gfx1100.dat", "Tensile_gfx942.dat"]);
    }
    assert_eq!(dir.read("out/share/miopen/db/gfx942130.db.txt"), b"tuning");
    assert_eq!(dir.read("out/share/hip/version"), b"6.3");
    assert_eq!(dir.read("out/amdgcn/bitcode/ocml.bc"), b"bitcode");
    dir.exec("out/llvm/bin/ld.lld").ok().prints("1");
    assert!(!dir.path("out/include").exists() && !dir.path("out/llvm/bin/clang-18").exists());
}

/// The top directory in an archive of NVIDIA's, which is its name without `.tar.xz`.
fn top(name: &str) -> String {
    format!("{name}-linux-x86_64-1-archive")
}

fn cuda_packages(dir: &Dir) -> Packages {
    let mut packages = Packages::default();
    packages.libraries(dir, CUDA, |name| top(name) + "/lib");
    packages.libraries(dir, &[("libcublas", "libnvblas.so.12", "")], |name| top(name) + "/lib");
    packages.libraries(dir, &[("cuda_nvcc", "libnvvm.so.4", "")], |name| top(name) + "/nvvm/lib64");
    packages.add("libcublas", |p| {
        p.file(
            &(top("libcublas") + "/lib/stubs/libcublas.so"),
            library(dir, "libcublas.so.12", &[]),
        )
        .file(&(top("libcublas") + "/lib/libcublas_static.a"), "!<arch>\n")
    });
    packages.add("cuda_nvcc", |p| {
        p.executable(&(top("cuda_nvcc") + "/bin/ptxas"), program(dir, &[]))
            .executable(&(top("cuda_nvcc") + "/bin/nvcc"), program(dir, &[]))
            .file(&(top("cuda_nvcc") + "/nvvm/libdevice/libdevice.10.bc"), "bitcode")
    });
    packages
}

fn the_cuda_manifest_makes_its_runtime() {
    let dir = Dir::new();
    let (mut cuda, mut cudnn, mut files) = (json!({}), json!({}), Vec::new());
    for (name, package) in cuda_packages(&dir).0 {
        let archive = package.file(&(top(name) + "/LICENSE"), name).tar(Codec::Xz);
        let path = format!("{name}/linux-x86_64/{}.tar.xz", top(name));
        let entry = archive_entry(&path, &archive);
        match name {
            "cudnn" => {
                cudnn[name] = json!({"version": "9.5.1.17", "linux-x86_64": {"cuda12": entry}})
            }
            _ => cuda[name] = json!({"version": "12.6.85", "linux-x86_64": entry}),
        }
        let product = if name == "cudnn" { name } else { "cuda" };
        files.push((format!("compute/{product}/redist/{path}"), archive));
    }
    dir.write("redistrib_12.6.3.json", cuda.to_string());
    dir.write("redistrib_9.5.1.json", cudnn.to_string());
    let zlib =
        Package::new().file("./lib/x86_64-linux-gnu/libz.so.1", library(&dir, "libz.so.1", &[]));
    dir.write("zlib1g_1.2_amd64.deb", zlib.deb("zlib1g", "1.2", Codec::Xz));

    // Only the server and the wheels' hashes differ from the example.
    let server = serve(files);
    let mut manifest = example("cuda-12.6.3.toml")
        .replace("https://developer.download.nvidia.com/", &server.url(""));
    assert!(!manifest.contains("https:"), "the test must not leave this machine");
    let nccl = library(&dir, "libnccl.so.2", &[]);
    let plugin = library(&dir, "xla_cuda_plugin.so", &[]);
    for (name, version, path, elf) in [
        ("nvidia_nccl_cu12", "2.23.4", "nvidia/nccl/lib/libnccl.so.2", &nccl),
        ("jax_cuda12_pjrt", "0.4.38", "jax_plugins/xla_cuda12/xla_cuda_plugin.so", &plugin),
    ] {
        let wheel = Package::new().file(path, elf).wheel(name, version);
        let file = format!("{name}-{version}-py3-none-manylinux2014_x86_64.whl");
        let before = format!("{file}\"\nsha256 = \"");
        let hash = manifest.find(&before).unwrap() + before.len();
        manifest.replace_range(hash..hash + 64, &sha256(&wheel));
        dir.write(file, wheel);
    }
    dir.write("cuda.toml", manifest);

    bundle(&dir, "cuda.toml -o out --dry-run").run().ok().prints("cudnn from http://");
    assert_eq!(bundle(&dir, "cuda.toml -o out").run().ok().stderr, "");
    dir.elfpatch(["check", "out"]).ok();

    let more =
        "libnccl.so.2 libnvvm.so.4 libz.so.1 xla_cuda_plugin.so libzmlxcuda.so.0 zmlxcuda.rules";
    assert_eq!(files_in(&dir.path("out/lib")), sonames(CUDA, more));
    assert_loads(&dir, ["libzmlxcuda.so.0"]);
    assert!(!String::from_utf8(dir.read("out/lib/zmlxcuda.rules")).unwrap().contains("xla"));
    assert!(dir.read("out/lib/libnccl.so.2") == nccl);
    assert!(dir.read("out/lib/libcudnn_graph.so.9.5.1") == dir.read("out/lib/libcudnn_graph.so.9"));
    assert_eq!(dir.read("out/nvvm/libdevice/libdevice.10.bc"), b"bitcode");
    assert_eq!(dir.read("out/share/licenses/cudnn/LICENSE"), b"cudnn");
    assert_eq!(Vec::from_iter(files_in(&dir.path("out/bin"))), ["ptxas"]);
    dir.exec("out/bin/ptxas").ok();
}

//! What `getenv`, `open`, `dladdr` and `pthread_attr_setstacksize` do by the built-in rules.

use super::rig::{NO_FILE, Rig};

tests![
    rocblas_is_sent_to_the_sandbox,
    hipblaslt_is_sent_to_a_flat_directory,
    hipblaslt_is_left_to_find_its_gfx_directory,
    other_lookups_try_the_sandbox_then_its_parent,
    other_layouts_are_found_too,
    lookups_pass_through_when_the_files_are_nowhere,
    files_under_a_vendor_prefix_are_read_from_the_sandbox,
    nothing_is_written_to_the_sandbox,
    open_passes_its_mode_on,
    thread_stacks_have_a_floor,
];

const HIPBLASLT: &str = "HIPBLASLT_TENSILE_LIBPATH=/stale HIPBLASLT_EXT_OP_LIBRARY_PATH=/stale \
    getenv HIPBLASLT_TENSILE_LIBPATH getenv HIPBLASLT_EXT_OP_LIBRARY_PATH dladdr -";

/// Variables, and their values below the directory that has `ROCM_FILES`.
const ROCM_VARIABLES: [(&str, &str); 5] = [
    ("ROCM_PATH", ""),
    ("HIP_PATH", ""),
    ("LLVM_PATH", "/llvm"),
    ("HIP_DEVICE_LIB_PATH", "/amdgcn/bitcode"),
    ("MIOPEN_SYSTEM_DB_PATH", "/share/miopen/db"),
];
const ROCM_FILES: [&str; 5] = [
    "amdgcn/bitcode/ocml.bc",
    "llvm/bin/ld.lld",
    "share/hip/version",
    "share/miopen/db/gfx90a.db",
    "share/libdrm/amdgpu.ids",
];

fn rocblas_is_sent_to_the_sandbox() {
    for (file, directory) in [
        ("rocblas/library/kernels", "rocblas/library"),
        ("rocblas/library/gfx1100/kernels", "rocblas/library"),
        ("rocblas/4.4.1/library/kernels", "rocblas/4.4.1/library"),
    ] {
        let rig = Rig::new();
        rig.write(format!("root/lib/{file}"), "");
        let directory = format!("~/root/lib/{directory}");
        rig.expect(
            "getenv ROCBLAS_TENSILE_LIBPATH secure_getenv ROCBLAS_TENSILE_LIBPATH",
            &[&directory, &directory],
        );
    }
}

fn hipblaslt_is_sent_to_a_flat_directory() {
    let rig = Rig::new();
    rig.write("root/lib/hipblaslt/library/hipblasltExtOpLibrary.dat", "");
    rig.expect(
        HIPBLASLT,
        &[
            "~/root/lib/hipblaslt/library",
            "~/root/lib/hipblaslt/library/hipblasltExtOpLibrary.dat",
            "~/root/lib/libhipblaslt.so.0",
        ],
    );
}

fn hipblaslt_is_left_to_find_its_gfx_directory() {
    let rig = Rig::new();
    rig.write("root/lib/hipblaslt/library/gfx1100/kernels", "");
    rig.expect(HIPBLASLT, &["unset", "unset", "~/root/lib/libhipblaslt.so.0"]);
}

fn other_lookups_try_the_sandbox_then_its_parent() {
    let rig = Rig::new();
    for directory in ["root", "root/lib"] {
        for file in ROCM_FILES {
            rig.write(format!("{directory}/{file}"), directory);
        }
        for (name, value) in ROCM_VARIABLES {
            rig.expect(&format!("getenv {name}"), &[&format!("~/{directory}{value}")]);
        }
        rig.expect(
            "fopen64 /usr/share/libdrm/amdgpu.ids fopen /opt/amdgpu/share/libdrm/amdgpu.ids",
            &[directory; 2],
        );
    }
}

fn other_layouts_are_found_too() {
    let rig = Rig::new();
    rig.write("root/lib/amdgpu.ids", "flat");
    rig.write("root/lib/llvm/amdgcn/bitcode/ocml.bc", "");
    rig.expect(
        "fopen64 /usr/share/libdrm/amdgpu.ids fopen /opt/amdgpu/share/libdrm/amdgpu.ids \
         getenv HIP_DEVICE_LIB_PATH",
        &["flat", "flat", "~/root/lib/llvm/amdgcn/bitcode"],
    );
}

fn lookups_pass_through_when_the_files_are_nowhere() {
    let rig = Rig::new();
    rig.expect(HIPBLASLT, &["/stale", "/stale", "~/app/libhipblaslt.so.0"]);
    for (name, _) in ROCM_VARIABLES.into_iter().chain([("ROCBLAS_TENSILE_LIBPATH", ""), ("X", "")])
    {
        rig.expect(&format!("getenv {name}"), &["unset"]);
        rig.expect(&format!("{name}=mine getenv {name} secure_getenv {name}"), &["mine"; 2]);
    }
    rig.write("plain", "text");
    let long = "x/".repeat(3000);
    rig.same_as_unpatched(&format!(
        "fopen /usr/share/libdrm/amdgpu.ids open /opt/rocm/none open plain fopen /opt/rocm/{long}"
    ))
    .prints("text\nFile name too long");
}

fn files_under_a_vendor_prefix_are_read_from_the_sandbox() {
    let rig = Rig::new();
    rig.write("root/lib/rocblas/library/kernels", "kernels");
    rig.write("root/.info/version", "6.3");
    for function in ["open", "open64", "fopen", "fopen64"] {
        rig.expect(
            &format!(
                "{function} /opt/rocm/lib/rocblas/library/kernels \
                 {function} /opt/rocm-6.3//lib64/./rocblas/library/kernels \
                 {function} /opt/rocm/.info/version {function} opt/rocm/.info/version"
            ),
            &["kernels", "kernels", "6.3", NO_FILE],
        );
    }
}

fn nothing_is_written_to_the_sandbox() {
    let rig = Rig::new();
    rig.write("root/lib/cache", "kept");
    let path = "/opt/rocm-none/lib/cache";
    rig.expect(
        &format!("open-write {path} create {path} fopen-update {path} open {path}"),
        &[NO_FILE, NO_FILE, NO_FILE, "kept"],
    );
}

fn open_passes_its_mode_on() {
    Rig::new().same_as_unpatched("create new create64 .").prints("653\n");
}

fn thread_stacks_have_a_floor() {
    Rig::new()
        .expect("stack 1 stack 262144 stack 4194304", &["0 1048576", "0 1048576", "0 4194304"]);
}

//! The kernel files that the indexes of rocBLAS and hipBLASLt name.

use std::fs;

use serde_json::json;

use super::packages::library;
use crate::support::{Dir, Ran};

tests![
    a_file_that_an_index_names_must_be_there,
    source_and_assembly_kernels_each_need_their_file,
    a_damaged_index_is_a_fault_and_a_huge_one_is_not,
];

const KERNELS: &str = "v/lib/rocblas/library";
const INDEX: &str = "v/lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat";

fn bundle(dir: &Dir, flags: &str) -> Ran {
    dir.elfpatch(format!("bundle --preset rocm --gfx gfx90a -o out v {flags}").split_whitespace())
}

/// The JSON in MessagePack. Its lists and maps are short.
fn pack(value: &serde_json::Value) -> Vec<u8> {
    if let Some(text) = value.as_str() {
        return [&[0xd9, text.len() as u8], text.as_bytes()].concat();
    }
    if let Some(list) = value.as_array() {
        return [0x90 + list.len() as u8].into_iter().chain(list.iter().flat_map(pack)).collect();
    }
    let map = value.as_object().unwrap();
    let pairs = map.iter().flat_map(|(key, value)| [pack(&json!(key)), pack(value)].concat());
    [0x80 + map.len() as u8].into_iter().chain(pairs).collect()
}

fn a_file_that_an_index_names_must_be_there() {
    for (soname, kernels) in [
        ("librocblas.so.4", "v/lib/rocblas/library"),
        ("libhipblaslt.so.1", "v/lib/hipblaslt/library/gfx90a"),
    ] {
        let dir = Dir::new();
        dir.write(format!("v/lib/{soname}"), library(&dir, soname, &[]));
        let rows = ["T_fallback", "T_gfx90a"]
            .map(|stem| json!({"library": {"type": "Placeholder", "value": stem}}));
        let index = json!({"solutions": [], "library": {"type": "Problem", "rows": rows}});
        dir.write(format!("{kernels}/TensileLibrary_lazy_gfx90a.dat"), pack(&index));
        let files = [
            ("T_fallback.dat", "T_fallback.dat"),
            ("T_fallback_gfx90a-xnack-.hsaco", "T_fallback_gfx90a.hsaco"),
            ("T_gfx90a.dat.zlib", "T_gfx90a.dat"),
            ("T_gfx90a.co", "T_gfx90a.co"),
        ];
        for (file, _) in files {
            dir.write(format!("{kernels}/{file}"), "");
        }
        dir.write(format!("{kernels}/T_fallback_gfx1100.hsaco"), "");
        bundle(&dir, "").ok();
        dir.elfpatch(["check", "out"]).ok();

        for (file, named) in files {
            let fault = format!("lazy_gfx90a.dat: the bundle lacks {named}, which it names");
            fs::remove_file(dir.path(format!("{kernels}/{file}"))).unwrap();
            bundle(&dir, "").fails(1, &fault);
            bundle(&dir, "--allow-faults").ok();
            dir.elfpatch(["check", "out"]).fails(1, &fault);
            dir.write(format!("{kernels}/{file}"), "");
        }
    }
}

/// rocBLAS with an index of one stem, whose file has these bytes.
fn with_stem(solutions: &[u8]) -> Dir {
    let dir = Dir::new();
    dir.write("v/lib/librocblas.so.4", library(&dir, "librocblas.so.4", &[]));
    let stem = json!({"type": "Placeholder", "value": "T_gfx90a"});
    dir.write(INDEX, pack(&json!({"solutions": [], "library": stem})));
    dir.write(format!("{KERNELS}/T_gfx90a.dat"), solutions);
    dir
}

fn source_and_assembly_kernels_each_need_their_file() {
    let source: &[u8] = b"\x81\xacsourceKernel\xc3";
    let assembly: &[u8] = b"\x81\xacsourceKernel\xc2";
    for (present, its_kernel, other) in [("co", assembly, "hsaco"), ("hsaco", source, "co")] {
        let dir = with_stem(its_kernel);
        dir.write(format!("{KERNELS}/T_gfx90a.{present}"), "");
        bundle(&dir, "").ok();
        dir.write(format!("{KERNELS}/T_gfx90a.dat"), [b"\x92", source, assembly].concat());
        bundle(&dir, "").fails(1, &format!("the bundle lacks T_gfx90a.{other}, which"));
        dir.write(format!("{KERNELS}/T_gfx90a.{other}"), "");
        bundle(&dir, "").ok();
    }
}

fn a_damaged_index_is_a_fault_and_a_huge_one_is_not() {
    let dir = with_stem(b"");
    dir.write(INDEX, &dir.read(INDEX)[..30]);
    bundle(&dir, "").fails(1, "lazy_gfx90a.dat: not a valid .dat file: it is cut short");
    // A list of 2^22 zeros.
    dir.write(INDEX, [&b"\x81\xa9solutions\xdd\0\x40\0\0"[..], &vec![0; 1 << 22]].concat());
    bundle(&dir, "").ok();
}

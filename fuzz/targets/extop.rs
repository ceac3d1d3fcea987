//! hipBLASLt's ExtOp library, in each format: a name without an extension leaves it to the bytes.
//! They also stand for a Tensile index, which has the same formats. It writes under TMPDIR.
#![no_main]

use std::fs;
use std::path::Path;

use elfpatch_amdgpu::extop::Library;
use elfpatch_amdgpu::tensile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(library) = Library::parse(Path::new("library"), bytes) {
        library.targets();
        library.co_paths();
    }

    let directory = tempfile::tempdir().unwrap();
    let index = directory.path().join("TensileLibrary_lazy_gfx1100.dat");
    fs::write(&index, bytes).unwrap();
    fs::write(directory.path().join("stem.dat"), bytes).unwrap();
    fs::write(directory.path().join("stem.co"), "").unwrap();
    let _ = tensile::missing_files(&index);
});

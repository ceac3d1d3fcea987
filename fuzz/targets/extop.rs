//! hipBLASLt's ExtOp library, in each format: a name without an extension leaves it to the bytes.
#![no_main]

use std::path::Path;

use elfpatch_amdgpu::extop::Library;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(library) = Library::parse(Path::new("library"), bytes) {
        library.targets();
        library.co_paths();
    }
});

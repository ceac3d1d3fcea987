//! HIP offload bundles, plain and compressed. Slimming one a second time changes nothing.
#![no_main]

use elfpatch_amdgpu::fatbin::slim_bundle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let selection = "gfx1100".parse().unwrap();
    let compress = bytes.len() % 2 == 1;
    if let Ok(slim) = slim_bundle(bytes, &selection, compress) {
        assert_eq!(slim_bundle(&slim, &selection, compress).unwrap(), slim);
    }
});

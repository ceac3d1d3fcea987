//! The map of `rename-sym --map`. No name that it yields is empty or could not be stored.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match elfpatch_patcher::parse_rename_map(bytes) {
        Ok(renames) => {
            for name in renames.iter().flat_map(|(old, new)| [old, new]) {
                assert!(!name.is_empty() && !name.contains(&0) && !name.contains(&b'\n'));
            }
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});

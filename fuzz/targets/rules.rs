//! The shim's rules file. What parses must print as text that parses to the same rules.
#![no_main]

use elfpatch_shim::Rules;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Rules::parse(bytes) {
        Ok(rules) => assert_eq!(Rules::parse(rules.to_string().as_bytes()), Ok(rules)),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});

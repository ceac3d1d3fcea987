//! A bundle's elfpatch-bundle.json.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| elfpatch_bundler::fuzz::record(bytes));

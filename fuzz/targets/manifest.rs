//! The bundler's manifest.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| elfpatch_bundler::fuzz::manifest(bytes));

//! The scripts, pkg-config files and CMake files that `bundle` rewrites, and conda's history.
//! It writes under TMPDIR.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| elfpatch_bundler::fuzz::build_files(bytes));

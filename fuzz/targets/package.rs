//! A deb, zip or tar archive, through a dry run of the bundler. It writes under TMPDIR.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| elfpatch_bundler::fuzz::package(bytes));

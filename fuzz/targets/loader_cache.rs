//! ld.so.cache, in both byte orders.
#![no_main]

use elfpatch_patcher::inspect::Cache;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for big_endian in [false, true] {
        Cache::new(bytes.to_vec(), big_endian).lookup(b"libtiny.so");
    }
});

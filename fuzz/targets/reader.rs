//! Both ELF readers: the patcher's own, and the independent one behind `elfpatch check`.
#![no_main]

use elfpatch_patcher::{Info, Symbol, inspect};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Info::parse(bytes);
    let _ = Symbol::parse_all(bytes);
    let _ = inspect::check(bytes);
});

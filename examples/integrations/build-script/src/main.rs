//! Calls the sample runtime's library.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn sample_gemm(gfx: *const c_char) -> c_int;
}

fn main() {
    // SAFETY: the argument is a NUL-terminated string that outlives the call.
    std::process::exit(unsafe { sample_gemm(c"gfx1100".as_ptr()) });
}

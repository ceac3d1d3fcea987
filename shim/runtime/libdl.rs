//! A stand-in for libdl.so.2 that the shim is linked against, and that is never shipped.
//!
//! glibc 2.34 moved these functions into libc under a new symbol version. Linked against that, the
//! shim would not load on anything older; without a version it finds them in either library.

#![no_std]

macro_rules! define {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {}
    )*};
}

define!(dladdr dladdr1 dlerror dlinfo dlmopen dlopen dlsym);

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

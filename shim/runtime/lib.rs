//! The shim: hooks that send a vendor library's lookups to the directory it was loaded from.
//!
//! A hook (`hooks`) asks for a decision (`libraries`, `lookups`) about the `sandbox`, then lets the
//! C library do the work. Hooks take no lock, so they are safe in threads, in constructors and
//! after `fork`. `SHIM_NAME` in the compiler's environment chooses the names and built-in rules.

#![cfg_attr(panic = "abort", no_std)]
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(unsafe_code)]

extern crate alloc;

/// Joins `zmlxrocm` or `zmlxcuda` to more text.
macro_rules! shim_name {
    ($($text:expr),*) => {
        concat!("zmlx", env!("SHIM_NAME"), $($text),*)
    };
}

#[cfg(panic = "abort")]
mod bare;
mod hooks;
mod intern;
mod jump;
mod libraries;
mod lookups;
mod names;
#[path = "../src/parser/mod.rs"]
mod parser;
mod path;
mod sandbox;
mod sieve;
mod soname;
mod sys;

//! Builds the shims for another machine, for `--shim-file`:
//!
//! ```sh
//! cargo run -p elfpatch-shim --example cross -- aarch64-unknown-linux-gnu aarch64-linux-gnu-gcc out
//! ```

#[path = "../build/compile.rs"]
mod compile;

use std::process::ExitCode;
use std::{env, fs};

use compile::{Compiler, supported};

fn main() -> ExitCode {
    let Ok([_, target, linker, out]) = <[_; 4]>::try_from(Vec::from_iter(env::args_os())) else {
        eprintln!("usage: cross RUST-TARGET C-COMPILER DIR");
        return ExitCode::from(2);
    };
    let target = target.to_string_lossy().into_owned();
    if !supported(&target) {
        eprintln!("{target}: the shim is written for x86_64 and aarch64 Linux with glibc");
        return ExitCode::FAILURE;
    }
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let compiler = Compiler { rustc, target, linker: Some(linker) };
    let source = env!("CARGO_MANIFEST_DIR").as_ref();
    match fs::create_dir_all(&out).and_then(|()| compiler.build(source, out.as_ref())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot build the shims in {}: {error}", out.display());
            ExitCode::FAILURE
        }
    }
}

//! Links against a patched copy of the vendor library in `$VENDOR_DIR`, which stays as it is.

use std::error::Error;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use elfpatch_patcher::{Edits, Options, Position, RunPathEdit, patch_file};
use elfpatch_shim::Shim;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=VENDOR_DIR");
    let vendor = env::var_os("VENDOR_DIR").ok_or("set VENDOR_DIR to the runtime's directory")?;
    let vendor = fs::canonicalize(vendor)?.join("lib");
    println!("cargo::rerun-if-changed={}", vendor.display());

    // The shim's directory is the sandbox: what the library looks up must be there.
    let sandbox = PathBuf::from(env::var("OUT_DIR")?).join("lib");
    fs::remove_dir_all(&sandbox).ok();
    fs::create_dir(&sandbox)?;
    let shim = Shim::Rocm;
    fs::write(sandbox.join(shim.soname()), shim.try_bytes()?)?;
    for name in ["libamd_comgr.so.0", "rocblas"] {
        symlink(vendor.join(name), sandbox.join(name))?;
    }

    let mut edits = Edits::new();
    edits.add_needed(shim.soname(), Position::First);
    edits.run_path(RunPathEdit::Set("$ORIGIN".into()));
    for (function, hook) in shim.renames() {
        edits.redirect_import(*function, *hook);
    }
    let library = "librocblas.so.0";
    patch_file(&vendor.join(library), &edits, &Options::new().output(sandbox.join(library)))?;

    println!("cargo::rustc-link-search=native={}", sandbox.display());
    println!("cargo::rustc-link-lib=dylib:+verbatim={library}");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", sandbox.display());
    Ok(())
}

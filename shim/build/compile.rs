//! The one recipe for compiling the shims, shared by the build script and the `cross` example.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

#[macro_use]
#[path = "../vendors/mod.rs"]
mod vendors;

macro_rules! define_names {
    ($(#[$doc:meta] $vendor:ident $name:literal),* $(,)?) => {
        pub const NAMES: &[&str] = &[$($name),*];
    };
}

vendors!(define_names);

const FLAGS: &[&str] = &[
    "--edition=2024",
    "--crate-type=cdylib",
    "--crate-name=shim",
    // Without LTO, the precompiled `core` would ask for an unwinder.
    "-Cpanic=abort",
    "-Clto=fat",
    // A thread cancelled in `open` unwinds through the hook.
    "-Cforce-unwind-tables=yes",
    // The rest is for size. Frame pointers shorten the unwind tables, and outlining lengthens them.
    "-Cforce-frame-pointers=yes",
    "-Cllvm-args=-enable-machine-outliner=never",
    "-Ccodegen-units=1",
    "-Cstrip=symbols",
    "-Clink-arg=-nostartfiles",
    "-Clink-arg=-Wl,--build-id=none,-z,noseparate-code",
];

pub fn soname(name: &str) -> String {
    format!("libzmlx{name}.so.0")
}

/// Takes each vendor's rules out of its data file in the crate `source`, and writes them into `out`.
pub fn write_rules(source: &Path, out: &Path) -> io::Result<()> {
    for name in NAMES {
        let text = fs::read_to_string(source.join(format!("vendors/{name}.toml")))?;
        let vendor: toml::Table = text.parse().map_err(io::Error::other)?;
        let rules = vendor.get("rules").and_then(toml::Value::as_str);
        fs::write(out.join(format!("{name}.rules")), rules.unwrap_or("elfpatch-rules 1\n"))?;
    }
    Ok(())
}

/// Whether `runtime/jump.rs` is written for this target.
pub fn supported(target: &str) -> bool {
    ["x86_64-", "aarch64-"].iter().any(|arch| target.starts_with(arch))
        && target.ends_with("-linux-gnu")
}

pub struct Compiler {
    pub rustc: OsString,
    pub target: String,
    /// A C compiler for the target, if not `cc`.
    pub linker: Option<OsString>,
}

impl Compiler {
    /// Builds every shim from the crate in `source` into the directory `out`.
    pub fn build(&self, source: &Path, out: &Path) -> io::Result<()> {
        let stub = out.join("stub-libdl.so");
        run(&mut self.rustc(&source.join("runtime/libdl.rs"), "libdl.so.2", &stub))?;
        let rules = tempfile::tempdir()?;
        write_rules(source, rules.path())?;
        for name in NAMES {
            let soname = soname(name);
            let mut rustc = self.rustc(&source.join("runtime/lib.rs"), &soname, &out.join(&soname));
            rustc.env("SHIM_NAME", name).env("OUT_DIR", rules.path());
            // Keeps the build directory out of the bytes.
            rustc.arg(option("--remap-path-prefix=", source, "=shim"));
            // The stub comes before libc, which would offer the same functions with a version.
            rustc.arg(option("-Clink-arg=", &stub, ""));
            rustc.args(["-Clink-arg=-lc", "-Clink-arg=-Wl,-z,defs"]);
            // Callers keep the strings that hooks return, so the shim is never unloaded.
            rustc.arg("-Clink-arg=-Wl,-z,nodelete");
            // `preload` rules rely on DT_RPATH, which unlike DT_RUNPATH beats LD_LIBRARY_PATH.
            rustc.arg("-Clink-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN");
            run(&mut rustc)?;
        }
        fs::remove_file(stub)
    }

    fn rustc(&self, root: &Path, soname: &str, output: &Path) -> Command {
        let mut rustc = Command::new(&self.rustc);
        rustc.arg(root).arg("-o").arg(output).args(["--target", &self.target]);
        rustc.args(FLAGS);
        // GNU ld pads an AArch64 file to a multiple of 64 KiB, and only `z` stays within the first.
        // By itself it inlines too little, and each small function costs an unwind entry.
        if self.target.starts_with("aarch64") {
            rustc.args(["-Copt-level=z", "-Cllvm-args=-inline-threshold=35"]);
        } else {
            rustc.arg("-Copt-level=s");
        }
        rustc.arg(format!("-Clink-arg=-Wl,-soname,{soname}"));
        if let Some(linker) = &self.linker {
            rustc.arg(option("-Clinker=", linker.as_ref(), ""));
        }
        rustc
    }
}

fn option(before: &str, path: &Path, after: &str) -> OsString {
    [before.as_ref(), path.as_os_str(), after.as_ref()].into_iter().collect()
}

fn run(command: &mut Command) -> io::Result<()> {
    match command.status()? {
        status if status.success() => Ok(()),
        status => Err(io::Error::other(format!("{command:?}: {status}"))),
    }
}

//! An application, a vendor library that calls the hooks, and a sandbox that no run path leads to.
//!
//! The library is compiled against the hooks' names, so these tests do not depend on the patcher.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::{fs, os};

use elfpatch_shim::Shim;

use crate::support::{Dir, Ran, Run};

/// The vendor library's name. It is hipBLASLt's, so that the built-in `origin` rule covers it.
const VENDOR: &str = "libhipblaslt.so.0";

/// In `root/lib`, the shim; in `app`, the application and the vendor library.
pub struct Rig {
    dir: Dir,
    shim: Shim,
    compiler: String,
    /// What comes before the application on its command line.
    pub launcher: Option<std::path::PathBuf>,
}

impl Rig {
    pub fn new() -> Self {
        static BUILT: OnceLock<[Vec<u8>; 3]> = OnceLock::new();
        let files = ["app/host", &format!("app/{VENDOR}"), "app/unpatched.so"];
        let built = BUILT.get_or_init(|| {
            let rig = Self::build(Shim::Rocm, Shim::Rocm.try_bytes().unwrap(), "cc -fexceptions");
            files.map(|file| rig.read(file))
        });
        let rig = Self::empty(Shim::Rocm, Shim::Rocm.try_bytes().unwrap(), "cc");
        for (file, bytes) in files.iter().zip(built) {
            rig.write(format!("{file}.new"), bytes);
        }
        // A file that this process wrote may be open in a child that another test has just forked,
        // and could then not be run.
        for file in files {
            rig.tool("install", [&format!("{file}.new"), file]).ok();
        }
        rig
    }

    /// `compiler` is a program and its flags.
    pub fn build(shim: Shim, bytes: &[u8], compiler: &str) -> Self {
        let rig = Self::empty(shim, bytes, compiler);
        let vendor = "-shared -fPIC @shim/vendor.c -Wl,--enable-new-dtags,-rpath,$ORIGIN/own";
        rig.c("app/host", "@shim/host.c -ldl");
        rig.c("app/unpatched.so", &format!("{vendor} -ldl -lpthread"));
        let hooked = format!("{vendor} {} {} -ldl -lpthread", rig.defines(), rig.shim_path());
        rig.c(&format!("app/{VENDOR}"), &hooked);
        rig
    }

    fn empty(shim: Shim, bytes: &[u8], compiler: &str) -> Self {
        let rig = Self { dir: Dir::new(), shim, compiler: compiler.into(), launcher: None };
        rig.write(rig.shim_path(), bytes);
        rig
    }

    fn c(&self, output: &str, args: &str) {
        let (program, flags) = self.compiler.split_once(' ').unwrap_or((&self.compiler, ""));
        self.compile(program, output, &format!("{flags} {args}"));
    }

    /// Compiler flags that turn each hooked function into its hook.
    pub fn defines(&self) -> String {
        self.shim.renames().iter().map(|(old, new)| format!(" -D{old}={new}")).collect()
    }

    pub fn shim_path(&self) -> String {
        format!("root/lib/{}", self.shim.soname())
    }

    /// Builds a library whose soname is its file name.
    pub fn library(&self, path: &str) {
        self.library_with(path, &format!("-Wl,-soname,{}", path.rsplit('/').next().unwrap()));
    }

    pub fn library_with(&self, path: &str, flags: &str) {
        self.c(
            path,
            &format!("-shared -fPIC -nostdlib @shim/library.c -Wl,--no-as-needed {flags}"),
        );
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    /// Writes the rules file: the header, then `rules`.
    pub fn rules(&self, rules: &str) {
        let file = format!("root/lib/{}", self.shim.rules_file_name());
        self.write(file, format!("elfpatch-rules 1\n{rules}\n"));
    }

    /// Runs a script of `NAME=VALUE` settings, then `COMMAND ARGUMENT` pairs for the fixtures, after
    /// loading the shim. In the script and in the output, `~` is this directory.
    #[track_caller]
    pub fn run(&self, script: &str) -> Ran {
        self.finish(self.prepare(VENDOR, &format!("load ~/{} {script}", self.shim_path())))
    }

    /// Like `run`, but the script has to load the shim.
    #[track_caller]
    pub fn run_bare(&self, script: &str) -> Ran {
        self.finish(self.prepare(VENDOR, script))
    }

    /// Like `run`, with no shim and a vendor library that calls the real functions.
    #[track_caller]
    pub fn run_unpatched(&self, script: &str) -> Ran {
        self.finish(self.prepare("unpatched.so", script))
    }

    /// Asserts what `script` prints, and that there is nothing on stderr.
    #[track_caller]
    pub fn expect(&self, script: &str, lines: &[&str]) {
        let ran = self.run(script);
        assert_eq!((Vec::from_iter(ran.stdout.lines()), &*ran.stderr), (lines.into(), ""), "{ran}");
    }

    /// Asserts that the shim makes no difference to `script`, and returns what it prints.
    #[track_caller]
    pub fn same_as_unpatched(&self, script: &str) -> Ran {
        let (ran, control) = (self.run(script), self.run_unpatched(script));
        assert_eq!((&ran.stdout, &ran.stderr), (&control.stdout, &control.stderr), "{ran}");
        ran
    }

    fn home(&self) -> String {
        self.root().canonicalize().unwrap().to_str().unwrap().into()
    }

    fn prepare(&self, vendor: &str, script: &str) -> Command {
        let (home, host) = (self.home(), self.path("app/host"));
        let mut command = self.command(self.launcher.as_ref().unwrap_or(&host));
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.args(self.launcher.is_some().then_some(host)).arg(format!("{home}/app/{vendor}"));
        for word in script.replace('~', &home).split_whitespace() {
            match word.split_once('=') {
                Some((name, value)) => command.env(name, value),
                None => command.arg(word),
            };
        }
        command
    }

    #[track_caller]
    fn finish(&self, mut command: Command) -> Ran {
        let mut ran = command.run().ok();
        ran.stdout = ran.stdout.replace(&self.home(), "~");
        ran.stderr = ran.stderr.replace(&self.home(), "~");
        ran
    }
}

impl Deref for Rig {
    type Target = Dir;

    fn deref(&self) -> &Dir {
        &self.dir
    }
}

/// What `dlerror` says of a library that is nowhere.
pub fn missing(name: &str) -> String {
    format!("{name}: cannot open shared object file: No such file or directory")
}

pub const NO_FILE: &str = "No such file or directory";

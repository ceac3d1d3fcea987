//! A scratch directory in which a test builds, edits and runs its files.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{ELFPATCH, Ran, Run, repo, tool};

pub struct Dir(tempfile::TempDir);

impl Dir {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("elfpatch-test-").tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// A command that starts in this directory, without the library path that cargo sets.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root()).env_remove("LD_LIBRARY_PATH").env("LC_ALL", "C");
        command
    }

    #[track_caller]
    pub fn elfpatch<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Ran {
        self.command(ELFPATCH).args(args).run()
    }

    /// Runs a program on PATH. Without it, the test is ignored.
    #[track_caller]
    pub fn tool<S: AsRef<OsStr>>(&self, name: &str, args: impl IntoIterator<Item = S>) -> Ran {
        self.command(tool(name)).args(args).run()
    }

    /// Runs a program that the test built here.
    #[track_caller]
    pub fn exec(&self, name: &str) -> Ran {
        self.command(self.path(name)).run()
    }

    /// Builds the README's made-up vendor runtime in the directory `name`.
    #[track_caller]
    pub fn sample_runtime(&self, name: &str) {
        self.command(repo("examples/sample-runtime/build")).arg(name).run().ok();
    }

    /// Builds `output` with `cc`. `args` is split at spaces; `@x.c` means `fixtures/x.c`.
    #[track_caller]
    pub fn cc(&self, output: &str, args: &str) {
        self.compile("cc", output, args);
    }

    /// Like [`Dir::cc`], with another compiler.
    #[track_caller]
    pub fn compile(&self, compiler: &str, output: &str, args: &str) {
        fs::create_dir_all(self.path(output).parent().unwrap()).unwrap();
        let args = args.split_whitespace().map(|arg| match arg.strip_prefix('@') {
            Some(fixture) => repo("fixtures").join(fixture),
            None => arg.into(),
        });
        self.command(tool(compiler)).args(args).args(["-o", output]).run().ok();
    }
}

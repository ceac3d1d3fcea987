//! Running a program and judging what it did.

use std::process::{Command, ExitStatus, Stdio};

pub trait Run {
    /// Runs the command to its end and captures its output.
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Ran {
        let output = match self.stdin(Stdio::null()).output() {
            Ok(output) => output,
            Err(error) => panic!("cannot start {self:?}: {error}"),
        };
        Ran {
            command: format!("{self:?}"),
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

pub struct Ran {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "expected success\n{self}");
        self
    }

    /// Asserts the exit code, and that stderr contains `text`.
    #[track_caller]
    pub fn fails(self, code: i32, text: &str) -> Self {
        assert!(self.status.code() == Some(code), "expected exit {code}\n{self}");
        self.says(text)
    }

    /// Asserts that stdout contains `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    /// Asserts that stderr contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

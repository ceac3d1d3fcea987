//! Races commands against each other and judges the figures. A command that fails is a panic.

pub mod chart;
pub mod inputs;
pub mod measure;
mod race;
mod report;
#[allow(dead_code, reason = "the tests use all of it")]
#[path = "../../tests/support/run.rs"]
mod run;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use measure::Figures;
pub use race::{Contender, Race};
pub use report::{Goal, MIB, Unit};
pub use run::{Ran, Run};

use report::{RaceResult, Report, Target};

/// One run of the benchmark: the program under test, a scratch directory, and the results so far.
pub struct Bench {
    pub elfpatch: PathBuf,
    pub report: RefCell<Report>,
    scratch: tempfile::TempDir,
    rounds: Option<usize>,
}

impl Bench {
    pub fn new(scratch: PathBuf, rounds: Option<usize>) -> Self {
        let elfpatch = std::env::var_os("ELFPATCH");
        let elfpatch = elfpatch.unwrap_or_else(|| env!("CARGO_BIN_EXE_elfpatch").into());
        Self {
            elfpatch: fs::canonicalize(elfpatch).expect("$ELFPATCH should be a path"),
            report: RefCell::default(),
            scratch: tempfile::TempDir::with_prefix_in("elfpatch-bench-", scratch).unwrap(),
            rounds,
        }
    }

    /// A path in the scratch directory, which is empty when a group starts.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// A command that starts in the scratch directory. `args` is split at spaces.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(args.split_whitespace()).current_dir(self.scratch.path());
        command.env_remove("LD_LIBRARY_PATH");
        command
    }

    /// Runs a program that must succeed, untimed.
    #[track_caller]
    pub fn tool(&self, program: impl AsRef<OsStr>, args: &str) -> Ran {
        self.command(program, args).run().ok()
    }

    /// `elfpatch ARGS`, as a contender.
    pub fn ours<'a>(&self, args: &str) -> Contender<'a> {
        Contender::new("elfpatch", self.command(&self.elfpatch, args))
    }

    /// Another program, as a contender that goes by its file name.
    pub fn peer<'a>(&self, program: impl AsRef<Path>, args: &str) -> Contender<'a> {
        let program = program.as_ref();
        Contender::new(&program.file_name().unwrap().to_string_lossy(), self.command(program, args))
    }

    /// Runs the contenders in turn, round after round, and returns each one's medians.
    pub fn race<const N: usize>(&self, race: Race, contenders: [Contender; N]) -> [Figures; N] {
        eprintln!("{}", race.title);
        let rounds = self.rounds.unwrap_or(race.rounds);
        let figures = race.run(rounds, &contenders);
        let rows = contenders.into_iter().map(|contender| contender.name).zip(figures).collect();
        let Race { title, charted, .. } = race;
        self.report.borrow_mut().races.push(RaceResult { title, charted, rows, rounds });
        figures
    }

    /// Records a figure beside what it should be.
    pub fn target(&self, what: impl Into<String>, figure: f64, unit: Unit, goal: Goal) {
        self.report.borrow_mut().targets.push(Target { what: what.into(), figure, unit, goal });
    }

    /// Empties the scratch directory.
    pub fn clear(&self) {
        fs::remove_dir_all(self.scratch.path()).unwrap();
        fs::create_dir(self.scratch.path()).unwrap();
    }

    /// Empties the scratch directory, and puts a copy of `input` there.
    pub fn start_from(&self, input: &Path, name: &str) {
        self.clear();
        fs::copy(input, self.path(name)).unwrap();
    }
}

/// A path in the checkout.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

//! One job, done by several commands in turn, so that a busy machine slows them all alike.

use std::ffi::OsStr;
use std::process::Command;

use super::Ran;
use super::measure::{Figures, measure};

type Prepare<'a> = Box<dyn Fn() + 'a>;
type Verify<'a> = Box<dyn Fn(&Ran) + 'a>;

/// A job, and what happens around each timed command.
pub struct Race<'a> {
    pub(super) title: String,
    pub(super) rounds: usize,
    pub(super) charted: bool,
    prepare: Prepare<'a>,
    verify: Verify<'a>,
}

impl<'a> Race<'a> {
    pub fn new(title: impl Into<String>, rounds: usize) -> Self {
        let (prepare, verify) = (Box::new(|| ()), Box::new(|_: &Ran| ()));
        Self { title: title.into(), rounds, charted: false, prepare, verify }
    }

    /// Set-up before every command, outside the timing.
    pub fn prepare(self, prepare: impl Fn() + 'a) -> Self {
        Self { prepare: Box::new(prepare), ..self }
    }

    /// Panics unless the command that just ran did the job.
    pub fn verify(self, verify: impl Fn(&Ran) + 'a) -> Self {
        Self { verify: Box::new(verify), ..self }
    }

    /// Shows this race in the chart.
    pub fn charted(self) -> Self {
        Self { charted: true, ..self }
    }

    pub(super) fn run<const N: usize>(
        &self,
        rounds: usize,
        contenders: &[Contender; N],
    ) -> [Figures; N] {
        let mut samples = [const { Vec::new() }; N];
        for _ in 0..rounds {
            for (contender, samples) in contenders.iter().zip(&mut samples) {
                contender.prepare.as_ref().unwrap_or(&self.prepare)();
                let (mut figures, ran) = measure(&contender.command);
                contender.verify.as_ref().unwrap_or(&self.verify)(&ran);
                if contender.self_timed {
                    let last = ran.stdout.lines().last().and_then(|line| line.parse().ok());
                    figures.wall = last.unwrap_or_else(|| panic!("expected seconds\n{ran}"));
                }
                samples.push(figures);
            }
        }
        samples.map(|samples| Figures::median(&samples))
    }
}

/// One command in a race.
pub struct Contender<'a> {
    pub(super) name: String,
    command: Command,
    self_timed: bool,
    prepare: Option<Prepare<'a>>,
    verify: Option<Verify<'a>>,
}

impl<'a> Contender<'a> {
    pub fn new(name: &str, command: Command) -> Self {
        Self { name: name.into(), command, self_timed: false, prepare: None, verify: None }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Appends arguments that may hold spaces.
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    /// The command times the part that matters itself, and prints the seconds as its last line.
    pub fn self_timed(self) -> Self {
        Self { self_timed: true, ..self }
    }

    /// Takes the place of [`Race::prepare`] for this command.
    pub fn prepare(self, prepare: impl Fn() + 'a) -> Self {
        Self { prepare: Some(Box::new(prepare)), ..self }
    }

    /// Takes the place of [`Race::verify`] for this command.
    pub fn verify(self, verify: impl Fn(&Ran) + 'a) -> Self {
        Self { verify: Some(Box::new(verify)), ..self }
    }
}

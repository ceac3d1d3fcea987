//! Wall time, CPU time and peak memory of one command.
//!
//! Linux starts a child's peak memory at its parent's. So the parent is a fresh copy of this
//! program that has done nothing yet, and a command that needs less than it (about 2 MiB) reads as
//! that.

use std::env;
use std::process::{Command, ExitCode};
use std::time::Instant;

use wait4::Wait4;

use super::{Ran, Run};

const MEASURE: &str = "--measure";

/// What a command cost.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Figures {
    /// Seconds from start to exit.
    pub wall: f64,
    /// Seconds of user and system time, its children's included.
    pub cpu: f64,
    /// The most bytes that it, or any one child, had resident. Mapped files count.
    pub peak: f64,
}

impl Figures {
    pub(super) fn median(samples: &[Self]) -> Self {
        let median = |field: fn(&Self) -> f64| {
            let mut values: Vec<f64> = samples.iter().map(field).collect();
            values.sort_by(f64::total_cmp);
            values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
        };
        Self { wall: median(|s| s.wall), cpu: median(|s| s.cpu), peak: median(|s| s.peak) }
    }
}

/// Runs a command that must succeed.
pub(super) fn measure(command: &Command) -> (Figures, Ran) {
    let mut parent = Command::new(env::current_exe().unwrap());
    parent.arg(MEASURE).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => parent.env(name, value),
            None => parent.env_remove(name),
        };
    }
    if let Some(dir) = command.get_current_dir() {
        parent.current_dir(dir);
    }
    let ran = parent.run().ok();
    (serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap(), ran)
}

/// Acts as the parent, if this process was started as one. The figures are its last line on stderr.
pub fn serve() -> Option<ExitCode> {
    let mut args = env::args_os().skip(1);
    args.next().filter(|first| first == MEASURE)?;
    let mut command = Command::new(args.next()?);
    command.args(args);
    let start = Instant::now();
    let used = command.spawn().and_then(|mut child| child.wait4()).unwrap();
    let figures = Figures {
        wall: start.elapsed().as_secs_f64(),
        cpu: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
        peak: used.rusage.maxrss as f64,
    };
    eprintln!("\n{}\n{}", used.status, serde_json::to_string(&figures).unwrap());
    Some(if used.status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

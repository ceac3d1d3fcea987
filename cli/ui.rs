//! All printing. Results go to stdout and diagnostics to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use crate::failure::{Failure, Outcome};

const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();

#[derive(Clone)]
pub struct Ui {
    quiet: bool,
}

impl Ui {
    pub fn new(quiet: bool) -> Self {
        Self { quiet }
    }

    /// Prints one line of a result. Styles in it reach only a terminal that wants them.
    pub fn line(&self, text: impl Display) -> Outcome {
        let mut stdout = AutoStream::new(io::stdout().lock(), self.color());
        written(writeln!(stdout, "{text}"))
    }

    /// Prints a result byte for byte.
    pub fn bytes(&self, bytes: &[u8]) -> Outcome {
        let mut stdout = io::stdout().lock();
        written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
    }

    pub fn json(&self, value: &impl serde::Serialize) -> Outcome {
        let mut text = serde_json::to_vec_pretty(value)?;
        text.push(b'\n');
        self.bytes(&text)
    }

    /// Says what was done, unless `--quiet`.
    pub fn status(&self, text: impl Display) -> Outcome {
        if self.quiet { Ok(()) } else { self.line(text) }
    }

    /// Like [`Ui::status`], on stderr, for when stdout is another program's.
    pub fn aside(&self, text: impl Display) {
        if !self.quiet {
            let _ = writeln!(io::stderr(), "{text}");
        }
    }

    pub fn warn(&self, text: impl Display) {
        self.diagnostic(WARNING, "warning", text);
    }

    pub fn error(&self, text: impl Display) {
        self.diagnostic(ERROR, "error", text);
    }

    /// Says what went wrong, and returns the exit status.
    pub fn report(&self, failure: Failure) -> u8 {
        match failure {
            Failure::Error(message) => {
                self.error(message);
                1
            }
            Failure::Reported => 1,
            Failure::Status(status) => status,
            Failure::Usage(message) => {
                self.error(message);
                2
            }
        }
    }

    pub fn shows_progress(&self) -> bool {
        !self.quiet && io::stderr().is_terminal()
    }

    fn diagnostic(&self, style: Style, label: &str, text: impl Display) {
        // A message may quote what the user wrote, such as a URL that was taken for a path.
        let text = elfpatch_bundler::for_display(&text.to_string());
        let line = format!("{style}{label}:{style:#} {text}\n");
        // With stderr gone there is nowhere left to complain.
        let _ = AutoStream::new(io::stderr().lock(), self.color()).write_all(line.as_bytes());
    }

    fn color(&self) -> ColorChoice {
        if self.quiet { ColorChoice::Never } else { ColorChoice::Auto }
    }
}

/// A reader that has seen enough (`| head`) is no failure.
fn written(result: io::Result<()>) -> Outcome {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Error(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

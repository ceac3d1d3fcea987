//! Errors. Those that scripts look for keep patchelf's words, followed by the file's name.

use std::fmt::Display;
use std::io;
use std::path::Path;

use elfpatch_patcher::{Error, FileError};

use crate::failure::Failure;

const SMALLEST_HEADER: u64 = 52;

pub fn fail(message: impl Into<String>) -> Failure {
    Failure::Error(message.into())
}

pub fn about(file: &Path, message: impl Display) -> Failure {
    fail(format!("{message}: {}", file.display()))
}

pub fn no_section(file: &Path, section: &str) -> Failure {
    let hint = "The input file is most likely statically linked";
    about(file, format_args!("cannot find section '{section}'. {hint}"))
}

pub fn cannot_stat(file: &Path, error: &io::Error) -> Failure {
    fail(format!("getting info about '{}': {}", file.display(), cause(error)))
}

/// The C library's text for an error, without the number that Rust adds.
pub fn cause(error: &io::Error) -> String {
    error.to_string().split(" (os error").take(1).collect()
}

pub fn unreadable(failed: FileError) -> Failure {
    let file = &failed.path;
    match (&failed.error, file.metadata()) {
        (_, Err(error)) => cannot_stat(file, &error),
        (Error::NotElf, Ok(found)) if found.len() < SMALLEST_HEADER => {
            about(file, "missing ELF header")
        }
        (Error::NotElf, _) => about(file, "not an ELF executable"),
        _ => failed.into(),
    }
}

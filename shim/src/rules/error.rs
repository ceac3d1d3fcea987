//! What can be wrong with a rules file.

use alloc::string::String;
use core::fmt;

/// A fault in a rules file or a rule. Its text gives the line, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RulesError {
    line: Option<u32>,
    problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    TooLarge,
    NotUtf8,
    NoHeader,
    Version(String),
    Quote,
    Escape,
    Keyword(String),
    Usage(&'static str),
    EmptyOrNul,
    NotAbsolute(String),
    NotFileName(String),
    NotVariable(String),
}

impl Problem {
    pub(super) fn at(self, line: u32) -> RulesError {
        RulesError { line: Some(line), problem: self }
    }
}

impl From<Problem> for RulesError {
    fn from(problem: Problem) -> Self {
        Self { line: None, problem }
    }
}

impl fmt::Display for RulesError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        // Joined without `write!`, whose padding code would add a kilobyte to the shim.
        let parts: &[&str] = match &self.problem {
            Problem::TooLarge => &["larger than 1 MiB, the limit for a rules file"],
            Problem::NotUtf8 => &["not UTF-8; save the file in that encoding"],
            Problem::NoHeader => &["a rules file must start with `elfpatch-rules 1`"],
            Problem::Version(version) => {
                &["format version ", version, " is not 1; use the elfpatch that wrote this file"]
            }
            Problem::Quote => &["put a double quote at each end of a word, or at neither"],
            Problem::Escape => &[r#"unknown escape; use \\, \", \n or \r"#],
            Problem::Keyword(word) => &[
                "unknown rule `",
                word,
                "`; use prefix, library, host, alias, env, unset, file, origin or preload",
            ],
            Problem::Usage(usage) => &["expected `", usage, "`; quote a word that has spaces"],
            Problem::EmptyOrNul => &["a word cannot be empty or hold a NUL byte"],
            Problem::NotAbsolute(word) => &["`", word, "` must be an absolute path"],
            Problem::NotFileName(word) => &["`", word, "` must be a file name, without `/`"],
            Problem::NotVariable(word) => &["`", word, "` must be a variable's name, without `=`"],
        };
        parts.iter().try_for_each(|part| f.write_str(part))
    }
}

impl core::error::Error for RulesError {}

//! The rules format. The shim itself compiles this module too, so it uses only `core` and `alloc`.

mod error;
mod words;

use alloc::string::String;
use alloc::vec::Vec;

use error::Problem;
pub use error::RulesError;

/// The first line of a rules file is these two words.
pub(crate) const HEADER: [&str; 2] = ["elfpatch-rules", "1"];

/// The largest rules file, in bytes. A bundle's is about a thousandth of this.
pub(crate) const MAX_SIZE: usize = 1 << 20;

/// One line of a rules file.
///
/// A `path` or `marker` is sought in the sandbox and then in its parent, unless it is absolute; a
/// rule whose files are in neither does nothing. In those and in a `pattern`, `*` stands for any
/// run of characters other than `/`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Libraries and files under this directory are the vendor's, and are sought in the sandbox.
    Prefix {
        /// An absolute directory, such as `/opt/rocm-*`.
        pattern: String,
    },
    /// Libraries of this name are the vendor's, so `ELFPATCH_STRICT` never takes the host's.
    Library {
        /// A file name, such as `libhip*`.
        pattern: String,
    },
    /// Lookups of this library, variable or file are left alone, whatever other rules say.
    Host {
        /// A library's file name, a variable, or an absolute path and all below it.
        pattern: String,
    },
    /// `dlopen` of this name gets a library of another name.
    Alias {
        /// The file name that is asked for.
        pattern: String,
        /// The library to open.
        path: String,
    },
    /// `getenv` of this variable answers with a path.
    Env {
        /// The variable.
        name: String,
        /// The file or directory.
        path: String,
        /// What must exist below `path` for the rule to apply.
        marker: Option<String>,
    },
    /// `getenv` of this variable answers that it is not set.
    Unset {
        /// The variable.
        name: String,
        /// What must exist for the rule to apply.
        marker: String,
    },
    /// Reading this file, or one below this directory, reads another.
    File {
        /// An absolute path.
        pattern: String,
        /// What takes its place.
        path: String,
    },
    /// `dladdr` says that this library lies in the directory that has `marker`.
    Origin {
        /// The library's file name.
        pattern: String,
        /// The data that the library looks for beside itself.
        marker: String,
    },
    /// The shim opens this library of the sandbox as soon as it is loaded, with `RTLD_LOCAL`.
    ///
    /// Later requests for exactly this name get that library, even from unpatched files. List a
    /// library after those that it needs.
    Preload {
        /// The name of a file or symlink in the sandbox.
        name: String,
    },
}

impl Rule {
    fn from_words(keyword: &str, arguments: Vec<String>) -> Result<Self, Problem> {
        let mut arguments = arguments.into_iter();
        let mut next = |usage| arguments.next().ok_or(Problem::Usage(usage));
        let usage;
        let rule = match keyword {
            "prefix" => {
                usage = "prefix DIRECTORY";
                Self::Prefix { pattern: next(usage)? }
            }
            "library" => {
                usage = "library NAME";
                Self::Library { pattern: next(usage)? }
            }
            "host" => {
                usage = "host NAME";
                Self::Host { pattern: next(usage)? }
            }
            "alias" => {
                usage = "alias NAME PATH";
                Self::Alias { pattern: next(usage)?, path: next(usage)? }
            }
            "env" => {
                usage = "env VARIABLE PATH [MARKER]";
                Self::Env { name: next(usage)?, path: next(usage)?, marker: next(usage).ok() }
            }
            "unset" => {
                usage = "unset VARIABLE MARKER";
                Self::Unset { name: next(usage)?, marker: next(usage)? }
            }
            "file" => {
                usage = "file ABSOLUTE-PATH PATH";
                Self::File { pattern: next(usage)?, path: next(usage)? }
            }
            "origin" => {
                usage = "origin NAME MARKER";
                Self::Origin { pattern: next(usage)?, marker: next(usage)? }
            }
            "preload" => {
                usage = "preload NAME";
                Self::Preload { name: next(usage)? }
            }
            _ => return Err(Problem::Keyword(keyword.into())),
        };
        if arguments.next().is_some() { Err(Problem::Usage(usage)) } else { Ok(rule) }
    }

    /// The keyword and its arguments.
    pub(crate) fn words(&self) -> (&'static str, impl Iterator<Item = &String>) {
        let (keyword, first, second, third) = match self {
            Self::Prefix { pattern } => ("prefix", pattern, None, None),
            Self::Library { pattern } => ("library", pattern, None, None),
            Self::Host { pattern } => ("host", pattern, None, None),
            Self::Alias { pattern, path } => ("alias", pattern, Some(path), None),
            Self::Env { name, path, marker } => ("env", name, Some(path), marker.as_ref()),
            Self::Unset { name, marker } => ("unset", name, Some(marker), None),
            Self::File { pattern, path } => ("file", pattern, Some(path), None),
            Self::Origin { pattern, marker } => ("origin", pattern, Some(marker), None),
            Self::Preload { name } => ("preload", name, None, None),
        };
        (keyword, [Some(first), second, third].into_iter().flatten())
    }

    /// Refuses a rule that no lookup could ever match.
    fn check(&self) -> Result<(), Problem> {
        if self.words().1.any(|word| word.is_empty() || word.bytes().any(|byte| byte == 0)) {
            return Err(Problem::EmptyOrNul);
        }
        let has = |word: &str, byte| word.bytes().any(|other| other == byte);
        match self {
            Self::Prefix { pattern } | Self::File { pattern, .. } if !pattern.starts_with('/') => {
                Err(Problem::NotAbsolute(pattern.as_str().into()))
            }
            Self::Library { pattern: name }
            | Self::Alias { pattern: name, .. }
            | Self::Origin { pattern: name, .. }
            | Self::Preload { name }
                if has(name, b'/') =>
            {
                Err(Problem::NotFileName(name.as_str().into()))
            }
            Self::Env { name, .. } | Self::Unset { name, .. } if has(name, b'=') => {
                Err(Problem::NotVariable(name.as_str().into()))
            }
            _ => Ok(()),
        }
    }
}

/// The contents of a rules file, in order: of the rules for one lookup, the first whose files
/// exist applies. `to_string` gives the file's text, with every word quoted as it needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules(Vec<Rule>);

impl Rules {
    /// No rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a rules file, exactly as the shim does.
    pub fn parse(text: &[u8]) -> Result<Self, RulesError> {
        if text.len() > MAX_SIZE {
            return Err(Problem::TooLarge.into());
        }
        if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
            return Err(Problem::NotUtf8.into());
        }
        let mut rules = None;
        for (line, number) in words::lines(text).zip(1..) {
            Self::read_line(&mut rules, line).map_err(|problem| problem.at(number))?;
        }
        rules.ok_or(Problem::NoHeader.into())
    }

    /// Adds a line to `rules`, which is `None` until the header has been read.
    fn read_line(rules: &mut Option<Self>, line: &[u8]) -> Result<(), Problem> {
        let mut words = words::split(line)?;
        if words.is_empty() {
            return Ok(());
        }
        let keyword = words.remove(0);
        match (rules.as_mut(), words.as_slice()) {
            (Some(rules), _) => return rules.add(Rule::from_words(&keyword, words)?),
            (None, [version]) if [&keyword, version] == HEADER => *rules = Some(Self::new()),
            (None, [version]) if keyword == HEADER[0] => {
                return Err(Problem::Version(version.as_str().into()));
            }
            (None, _) => return Err(Problem::NoHeader),
        }
        Ok(())
    }

    /// Appends a rule, unless no lookup could ever match it.
    pub fn push(&mut self, rule: Rule) -> Result<(), RulesError> {
        Ok(self.add(rule)?)
    }

    fn add(&mut self, rule: Rule) -> Result<(), Problem> {
        rule.check()?;
        self.0.push(rule);
        Ok(())
    }

    /// The rules, in order.
    pub fn iter(&self) -> core::slice::Iter<'_, Rule> {
        self.0.iter()
    }

    /// Whether there are no rules.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl IntoIterator for Rules {
    type Item = Rule;
    type IntoIter = alloc::vec::IntoIter<Rule>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

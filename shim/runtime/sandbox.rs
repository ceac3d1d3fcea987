//! What the shim learns once, when it is loaded: where it is, its rules and its switches.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;

use crate::intern::Once;
use crate::names;
use crate::path::Path;
use crate::rules::{MAX_SIZE, Rule, Rules};
use crate::sys::{self, File, PATH_MAX};

const BUILT_IN: &[u8] = include_bytes!(concat!("../rules/", env!("SHIM_NAME"), ".rules"));

#[derive(Default)]
pub struct Sandbox {
    /// The directory that the shim was loaded from, then that of its symlink's target.
    pub directories: Vec<Directory>,
    /// The `env` and `unset` rules, kept apart so that `getenv` looks at few.
    pub variables: Vec<Rule>,
    /// All other rules. In both lists the file's come before the built-in ones.
    pub rules: Vec<Rule>,
    pub prefer_env: bool,
    pub strict: bool,
    tracing: bool,
}

pub struct Directory {
    pub path: Vec<u8>,
    /// Its names with `.so.` in them, listed once so that no `dlopen` pays for reading it.
    pub versioned: Vec<Vec<u8>>,
}

impl Sandbox {
    pub fn get() -> &'static Self {
        static SANDBOX: Once<Sandbox> = Once::new();
        SANDBOX.get_or_init(Self::load)
    }

    #[inline(never)]
    fn load() -> Self {
        let mut sandbox = Self {
            prefer_env: sys::switch(c"ELFPATCH_PREFER_ENV"),
            strict: sys::switch(c"ELFPATCH_STRICT"),
            tracing: sys::switch(c"ELFPATCH_TRACE"),
            ..Self::default()
        };
        if sandbox.locate().is_none() {
            sys::say(&[b"cannot tell where the shim was loaded from; load it by an absolute path"]);
        }
        for rules in [sandbox.read_rules(), Rules::parse(BUILT_IN).ok()].into_iter().flatten() {
            for rule in rules {
                match rule {
                    Rule::Env { .. } | Rule::Unset { .. } => sandbox.variables.push(rule),
                    _ => sandbox.rules.push(rule),
                }
            }
        }
        sandbox
    }

    fn locate(&mut self) -> Option<()> {
        let shim = sys::own_path()?;
        let (mut path, mut buffer) = (Path::new(), [0; PATH_MAX]);
        path.set(names::parent(&shim))?.join(b".")?;
        self.add_directory(sys::canonical(path.as_c_str(), &mut buffer)?.to_bytes())?;
        let target = sys::canonical(path.set(&shim)?.as_c_str(), &mut buffer)?;
        self.add_directory(names::parent(target.to_bytes()))
    }

    fn add_directory(&mut self, directory: &[u8]) -> Option<()> {
        if self.directories.iter().all(|known| known.path != directory) {
            self.trace(&[b"sandbox ", directory]);
            let mut versioned = Vec::new();
            sys::list(Path::new().set(directory)?.as_c_str(), &mut |name| {
                if names::matches(b"*.so.*", name) {
                    versioned.push(name.into());
                }
            });
            self.directories.push(Directory { path: directory.into(), versioned });
        }
        Some(())
    }

    /// The rules file, if there is one. A bad one is reported, and counts for nothing.
    fn read_rules(&self) -> Option<Rules> {
        let mut path = Path::new();
        self.directories.iter().find(|directory| {
            let file = path
                .set(&directory.path)
                .and_then(|path| path.join(shim_name!(".rules").as_bytes()));
            file.is_some_and(|file| file.has(b""))
        })?;
        let mut fault = String::new();
        match read(&path).map(|text| Rules::parse(&text)) {
            Some(Ok(rules)) => {
                self.trace(&[b"rules ", path.as_bytes()]);
                return Some(rules);
            }
            Some(Err(error)) => write!(fault, "{error}").ok()?,
            None => fault.push_str("cannot be read; make it a regular file that all may read"),
        }
        sys::say(&[path.as_bytes(), b": ", fault.as_bytes(), b" (only the built-in rules apply)"]);
        None
    }

    /// Sets `path` to `pattern` below each directory of the sandbox, then below their parents, until
    /// `accept` takes it.
    pub fn seek(
        &self,
        pattern: &str,
        path: &mut Path,
        accept: &mut dyn FnMut(&mut Path) -> bool,
    ) -> bool {
        let mut try_below = |root| {
            let path = path.set(root).and_then(|path| path.join_pattern(pattern.as_bytes()));
            path.is_some_and(&mut *accept)
        };
        if pattern.starts_with('/') {
            return try_below(b"");
        }
        let directories = self.directories.iter().map(|directory| directory.path.as_slice());
        directories.clone().chain(directories.map(names::parent)).any(try_below)
    }

    /// Whether a `host` rule covers this variable, file name or absolute path.
    pub fn leaves_to_host(&self, name: &[u8]) -> bool {
        self.rules.iter().any(|rule| match rule {
            Rule::Host { pattern } if pattern.starts_with('/') => {
                names::below(pattern.as_bytes(), name).is_some()
            }
            Rule::Host { pattern } => names::matches(pattern.as_bytes(), names::file_name(name)),
            _ => false,
        })
    }

    #[inline]
    pub fn trace(&self, parts: &[&[u8]]) {
        if self.tracing {
            sys::say(parts);
        }
    }
}

/// A file's contents, cut off a little past the limit for rules.
fn read(path: &Path) -> Option<Vec<u8>> {
    let file = File::open(path.as_c_str())?;
    let (mut text, mut buffer) = (Vec::new(), [0; 4096]);
    while text.len() <= MAX_SIZE {
        match file.read_at(text.len() as u64, &mut buffer)? {
            [] => break,
            chunk => text.extend_from_slice(chunk),
        }
    }
    Some(text)
}

//! What the shim learns once about a sandbox: where it is, and its rules.

use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;

use crate::names;
use crate::parser::{self, Kind, Line, MAX_SIZE, Problem};
use crate::path::{self, Path};
use crate::sieve::Sieve;
use crate::sys::{self, File, PATH_MAX};

pub const SONAME: &[u8] = concat!("lib", shim_name!(".so.0")).as_bytes();

const BUILT_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/", env!("SHIM_NAME"), ".rules"));

#[derive(Default)]
pub struct Sandbox {
    /// The directory that has the shim, then that of the shim's target if it is a symlink.
    pub directories: Vec<Vec<u8>>,
    /// The file's rules, then the built-in ones.
    pub rules: Table,
    /// What was in the directories when the sandbox was first used.
    pub known_names: Sieve,
    pub switches: Switches,
    /// Whether this shim has loaded that sandbox's own, for its `preload` rules.
    pub is_preloaded: AtomicBool,
}

/// The variables that steer the shim.
#[derive(Clone, Copy, Default)]
pub struct Switches {
    pub prefer_env: bool,
    /// If set, it overrules a `strict` rule or the lack of one.
    pub strict: Option<bool>,
    tracing: bool,
}

impl Switches {
    pub fn read() -> Self {
        Self {
            prefer_env: sys::switch(c"ELFPATCH_PREFER_ENV") == Some(true),
            strict: sys::switch(c"ELFPATCH_STRICT"),
            tracing: sys::switch(c"ELFPATCH_TRACE") == Some(true),
        }
    }
}

/// Rules by the question that they answer, so that a hook looks at few.
#[derive(Default)]
pub struct Table {
    /// `env` and `unset`.
    pub variables: List,
    /// `file` and `prefix`.
    pub paths: List,
    pub libraries: List,
    pub aliases: List,
    pub origins: List,
    pub preloads: List,
    pub allowed: List,
    pub shared: List,
    pub is_strict: bool,
    hosts: List,
}

type List = Vec<Line<'static>>;

impl Table {
    fn add(&mut self, text: Vec<u8>) -> Result<(), (u32, Problem<'static>)> {
        parser::parse(text.leak(), &mut |rule| {
            let list = match rule.kind {
                Kind::Env | Kind::Unset => &mut self.variables,
                Kind::File | Kind::Prefix => &mut self.paths,
                Kind::Library => &mut self.libraries,
                Kind::Alias => &mut self.aliases,
                Kind::Origin => &mut self.origins,
                Kind::Preload => &mut self.preloads,
                Kind::Host => &mut self.hosts,
                Kind::Allow => &mut self.allowed,
                Kind::Shared => &mut self.shared,
                Kind::Strict => {
                    self.is_strict = true;
                    return;
                }
            };
            list.push(rule);
        })
    }
}

impl Sandbox {
    /// `directory` has no symlinks, and holds the file `shim`.
    #[inline(never)]
    pub fn load(directory: Option<&[u8]>, shim: &[u8], switches: Switches) -> Self {
        let mut sandbox = Self { switches, ..Self::default() };
        if let Some(directory) = directory {
            sandbox.locate(directory, shim);
        }
        sandbox.read_rules();
        // The tests hold that these parse.
        let _ = sandbox.rules.add(BUILT_IN.into());
        sandbox
    }

    /// The directory that has the shim.
    pub fn directory(&self) -> &[u8] {
        self.directories.first().map_or(b"", Vec::as_slice)
    }

    fn locate(&mut self, directory: &[u8], shim: &[u8]) -> Option<()> {
        let mut path = Path::new();
        let mut buffer = [0; PATH_MAX];
        self.add_directory(directory);
        let target = sys::canonical(path.set(directory)?.join(shim)?.as_c_str(), &mut buffer)?;
        self.add_directory(names::parent(target.to_bytes()));
        Some(())
    }

    fn add_directory(&mut self, directory: &[u8]) {
        if self.directories.iter().all(|known| known != directory) {
            self.trace(c"sandbox", b"", Some(directory));
            self.directories.push(directory.into());
            let names = &mut self.known_names;
            if !path::list(directory, &mut |name| names.add(name)) {
                names.add_everything();
            }
        }
    }

    /// Adds the rules file, if there is one. A bad one is reported, and counts for nothing.
    fn read_rules(&mut self) -> Option<()> {
        let mut path = Path::new();
        self.directories.iter().find(|directory| {
            let file =
                path.set(directory).and_then(|path| path.join(shim_name!(".rules").as_bytes()));
            file.is_some_and(|file| file.has(b""))
        })?;
        const IGNORED: &[u8] = b" (only the built-in rules apply)";
        let file = path.as_bytes();
        let Some(text) = read(&path) else {
            sys::say(&[file, b": cannot be read; make it a file that all may read", IGNORED]);
            return None;
        };
        if let Err((line, Problem([before, word, after]))) = self.rules.add(text) {
            self.rules = Table::default();
            let mut digits = [0; 10];
            let line = names::decimal(line, &mut digits);
            sys::say(&[file, b": line ", line, b": ", before, word, after, IGNORED]);
            return None;
        }
        self.trace(c"rules", b"", Some(file));
        Some(())
    }

    /// Sets `path` to `pattern` below each directory of the sandbox, then below their parents, until
    /// `accept` takes it.
    pub fn seek(
        &self,
        pattern: &[u8],
        path: &mut Path,
        accept: &mut dyn FnMut(&mut Path) -> bool,
    ) -> bool {
        let mut try_below = |root| {
            let path = path.set(root).and_then(|path| path.join_pattern(pattern));
            path.is_some_and(&mut *accept)
        };
        if pattern.starts_with(b"/") {
            return try_below(b"");
        }
        let directories = self.directories.iter().map(Vec::as_slice);
        directories.clone().chain(directories.map(names::parent)).any(try_below)
    }

    /// Whether a `host` rule covers this variable, file name or absolute path.
    pub fn leaves_to_host(&self, name: &[u8]) -> bool {
        self.rules.hosts.iter().any(|rule| match rule.subject {
            [b'/', ..] => names::below(rule.subject, name).is_some(),
            _ => names::matches(rule.subject, names::file_name(name)),
        })
    }

    /// Reports a decision, if asked to. No answer means that the call goes on as it came.
    pub fn trace(&self, function: &CStr, subject: &[u8], answer: Option<&[u8]>) {
        if self.switches.tracing {
            let space: &[u8] = if subject.is_empty() { b"" } else { b" " };
            let answer = answer.unwrap_or(b"passed through");
            sys::say(&[function.to_bytes(), space, subject, b" -> ", answer]);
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

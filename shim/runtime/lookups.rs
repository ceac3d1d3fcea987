//! Decides what `getenv`, `open` and `dladdr` answer.

use core::ffi::CStr;

use crate::intern::intern;
use crate::names;
use crate::parser::{Kind, Line};
use crate::path::Path;
use crate::sandbox::Sandbox;

impl Sandbox {
    /// The value of a variable, given that it is `real` in the environment.
    pub fn variable<'a>(&self, name: &[u8], real: Option<&'a CStr>) -> Option<&'a CStr> {
        let mut rules = self.rules.variables.iter().filter(|rule| rule.subject == name);
        let answer = match real {
            Some(_) if self.prefer_env => None,
            _ => rules.find_map(|rule| self.answer(rule)),
        };
        self.trace("getenv", name, answer.map(|value| value.map_or(&b"unset"[..], CStr::to_bytes)));
        answer.unwrap_or(real)
    }

    /// An `env` or `unset` rule's value for its variable, if the rule applies.
    #[inline(never)]
    fn answer(&self, rule: &Line) -> Option<Option<&'static CStr>> {
        let mut found = Path::new();
        let applies = !self.leaves_to_host(rule.subject)
            && self.seek(rule.path, &mut found, &mut |path| path.has(rule.marker));
        applies.then(|| (rule.kind == Kind::Env).then(|| intern(found.as_c_str())))
    }

    /// Whether the sandbox has a file to read in place of `wanted`. If so, `found` is its path.
    pub fn file(&self, wanted: &[u8], found: &mut Path) -> bool {
        let mut seek = |path: &[u8], rest| {
            self.seek(path, found, &mut |path| path.join(rest).is_some_and(|path| path.has(b"")))
        };
        let applies = |rule: &Line| {
            let Some(rest) = names::below(rule.subject, wanted) else { return false };
            // The sandbox stands for a prefix's library directory, whatever it is called.
            let in_lib = match (rule.kind, names::first_component(rest)) {
                (Kind::Prefix, Some((b"lib" | b"lib64", rest))) => seek(b"", rest),
                _ => false,
            };
            in_lib || seek(rule.path, rest)
        };
        !self.leaves_to_host(wanted) && self.rules.paths.iter().any(applies)
    }

    /// The path that `dladdr` gives for a library whose real path is `library`, if another.
    pub fn origin(&self, library: &[u8]) -> Option<&'static CStr> {
        let name = names::file_name(library);
        let mut found = Path::new();
        let applies = |rule: &Line| {
            names::matches(rule.subject, name)
                && self.seek(b"", &mut found, &mut |root| root.has(rule.path))
        };
        let moved = !self.leaves_to_host(library) && self.rules.origins.iter().any(applies);
        let answer = found.join(name).filter(|_| moved).map(|path| intern(path.as_c_str()));
        self.trace("dladdr", library, answer.map(CStr::to_bytes));
        answer
    }
}

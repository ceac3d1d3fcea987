//! Decides what `getenv`, `open` and `dladdr` answer.

use core::ffi::CStr;

use crate::intern::intern;
use crate::names;
use crate::path::Path;
use crate::rules::Rule;
use crate::sandbox::Sandbox;

impl Sandbox {
    /// The value of a variable, given that it is `real` in the environment.
    pub fn variable<'a>(&self, name: &[u8], real: Option<&'a CStr>) -> Option<&'a CStr> {
        let mut rules = self.variables.iter().filter(|rule| {
            matches!(rule, Rule::Env { name: own, .. } | Rule::Unset { name: own, .. } if own.as_bytes() == name)
        });
        let answer = match real {
            Some(_) if self.prefer_env => None,
            _ => rules.find_map(|rule| self.apply_to_variable(rule, name)),
        };
        let outcome = match answer {
            Some(Some(value)) => value.to_bytes(),
            Some(None) => b"unset",
            None => b"passed through",
        };
        self.trace(&[b"getenv ", name, b" -> ", outcome]);
        answer.unwrap_or(real)
    }

    /// The rule's answer, which may be "unset", if it has one.
    #[inline(never)]
    fn apply_to_variable(&self, rule: &Rule, name: &[u8]) -> Option<Option<&'static CStr>> {
        let mut found = Path::new();
        match rule {
            _ if self.leaves_to_host(name) => None,
            Rule::Env { path, marker, .. } => {
                let marker = marker.as_deref().unwrap_or_default().as_bytes();
                self.seek(path, &mut found, &mut |path| path.has(marker))
                    .then(|| Some(intern(found.as_c_str())))
            }
            Rule::Unset { marker, .. } => {
                self.seek(marker, &mut found, &mut |path| path.has(b"")).then_some(None)
            }
            _ => None,
        }
    }

    /// Whether the sandbox has a file to read in place of `wanted`. If so, `found` is its path.
    pub fn file(&self, wanted: &[u8], found: &mut Path) -> bool {
        let mut seek = |path: &str, rest| {
            self.seek(path, found, &mut |path| path.join(rest).is_some_and(|path| path.has(b"")))
        };
        let applies = |rule: &Rule| match rule {
            Rule::File { pattern, path } => {
                names::below(pattern.as_bytes(), wanted).is_some_and(|rest| seek(path, rest))
            }
            Rule::Prefix { pattern } => {
                names::below(pattern.as_bytes(), wanted).is_some_and(|rest| {
                    // The sandbox stands for the prefix's library directory, whatever it is called.
                    let in_lib = match names::first_component(rest) {
                        Some((b"lib" | b"lib64", rest)) => seek(".", rest),
                        _ => false,
                    };
                    in_lib || seek(".", rest)
                })
            }
            _ => false,
        };
        !self.leaves_to_host(wanted) && self.rules.iter().any(applies)
    }

    /// The path that `dladdr` gives for a library whose real path is `library`, if another.
    pub fn origin(&self, library: &[u8]) -> Option<&'static CStr> {
        let name = names::file_name(library);
        let mut found = Path::new();
        let applies = |rule: &Rule| match rule {
            Rule::Origin { pattern, marker } if names::matches(pattern.as_bytes(), name) => {
                self.seek(".", &mut found, &mut |root| root.has(marker.as_bytes()))
            }
            _ => false,
        };
        let answer = (!self.leaves_to_host(library) && self.rules.iter().any(applies))
            .then(|| Some(intern(found.join(name)?.as_c_str())))
            .flatten();
        self.trace(&[
            b"dladdr ",
            library,
            b" -> ",
            answer.map_or(b"passed through", CStr::to_bytes),
        ]);
        answer
    }
}

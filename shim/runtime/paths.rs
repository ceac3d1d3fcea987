//! The hooks of all functions that take a path. One routine serves them, from the list in `hooks!`.

use core::ffi::{CStr, c_char, c_int};

use crate::intern::{Strings, intern};
use crate::jump::{self, Arguments, Verdict};
use crate::path::Path;
use crate::path_object::PathObject;
use crate::quoting::Syntax;
use crate::sandbox::Sandbox;
use crate::sys::{self, c_str, keeping_errno};

/// How the argument after the path tells that a call only reads. Nothing is written to the sandbox.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Always,
    /// It is `open`'s flags.
    Flags,
    /// It is `fopen`'s mode.
    Mode,
    /// It is `access`'s mode.
    Permission,
    /// It is a `std::ios::openmode`.
    Stream,
    /// The same, and the path is a `const std::string &`.
    StringStream,
    /// It always reads, and the path is a `const std::filesystem::path &`.
    PathObject,
    /// The same, and the function keeps a copy of it.
    CopiedPathObject,
    /// The same, and the function returns a path object too.
    PathToPath,
    /// It always reads, and further arguments may lie on the stack.
    Variadic,
    /// It always reads, and the path is the first word of a shell command.
    Command,
    /// It always reads, and the path is a `glob` pattern.
    Pattern,
}

impl Access {
    /// # Safety
    /// `argument` is what the variant says.
    unsafe fn only_reads(self, argument: usize) -> bool {
        const APPEND_OUT_OR_TRUNCATE: c_int = 1 | 16 | 32;
        let writing = match self {
            Self::Always | Self::Variadic | Self::Command | Self::Pattern => 0,
            Self::PathObject | Self::CopiedPathObject | Self::PathToPath => 0,
            Self::Flags => sys::O_ACCMODE | sys::O_CREAT | sys::O_TRUNC,
            Self::Permission => sys::W_OK,
            Self::Stream | Self::StringStream => APPEND_OUT_OR_TRUNCATE,
            Self::Mode => {
                // SAFETY: the caller's promise.
                let mode = unsafe { CStr::from_ptr(argument as *const c_char) }.to_bytes();
                return matches!(mode, [b'r', rest @ ..] if rest.iter().all(|&flag| flag != b'+'));
            }
        };
        argument as c_int & writing == 0
    }
}

/// Whether a call gets the sandbox's copy of `path`. Writes go to the host, so a file that this
/// process has opened for writing is from then on read there too, unless that cannot have worked.
fn takes_copy(path: &CStr, reads: bool) -> bool {
    static WRITTEN: Strings = Strings::new();
    if !reads {
        WRITTEN.add(path);
        return false;
    }
    !(WRITTEN.has(path) && sys::is_writable(path))
}

/// Calls `real` with `arguments`, of which the path is led into the sandbox if that has the file.
///
/// # Safety
/// The arguments are right for `real`, and `at` and `access` describe them.
#[inline(never)]
pub unsafe fn call(
    sandbox: &Sandbox,
    arguments: &mut Arguments,
    name: &CStr,
    real: usize,
    at: u8,
    access: Access,
) -> Verdict {
    let mut found = Path::new();
    let at = if access == Access::PathToPath { jump::BEHIND_RESULT } else { usize::from(at & 1) };
    let needs_components = matches!(access, Access::CopiedPathObject | Access::PathToPath);
    let is_string = needs_components || matches!(access, Access::StringStream | Access::PathObject);
    let syntax = match access {
        Access::Command => Some(Syntax::Command),
        Access::Pattern => Some(Syntax::Pattern),
        _ => None,
    };
    let mut object;
    let joined;
    // SAFETY: the caller's promise. In both of libstdc++'s layouts a string starts with the address
    // of its text, and a path starts with a string.
    unsafe {
        let text = if is_string { *(arguments[at] as *const usize) } else { arguments[at] };
        if let Some(text) = c_str(text as *const c_char) {
            let wanted = text.to_bytes();
            let [before, wanted, rest] =
                syntax.map_or([b"", wanted, b""], |syntax| syntax.split(wanted));
            let reads = access.only_reads(arguments[at + 1]);
            let opens = matches!(
                access,
                Access::Flags | Access::Mode | Access::Stream | Access::StringStream
            );
            let redirected = keeping_errno(|| {
                let has_copy = (reads || opens) && sandbox.file(wanted, &mut found);
                let redirected = has_copy && takes_copy(text, reads);
                let name = if opens { c"open" } else { name };
                sandbox.trace(name, wanted, redirected.then(|| found.as_bytes()));
                redirected
            });
            if redirected && is_string {
                object = PathObject::borrowing(found.as_c_str());
                if needs_components {
                    object.split();
                }
                arguments[at] = &raw const object as usize;
            } else if redirected && let Some(syntax) = syntax {
                joined = syntax.join([before, found.as_bytes(), rest]);
                arguments[at] = joined.as_ptr() as usize;
            } else if redirected && access == Access::Variadic {
                arguments[at] = intern(found.as_c_str()).as_ptr() as usize;
            } else if redirected {
                arguments[at] = found.as_c_str().as_ptr() as usize;
            }
        }
        if real == 0 {
            sys::say(&[b"no loaded library defines ", name.to_bytes()]);
            sys::abort()
        }
        if access == Access::Variadic {
            return Verdict::jump_to(real as *const ());
        }
        Verdict::answer(jump::call(arguments, real))
    }
}

//! Decides which library a `dlopen` gets, and opens those that `preload` rules list.

use core::ffi::{CStr, c_int, c_long, c_void};
use core::ptr::{self, NonNull};

use crate::path::Path;
use crate::rules::Rule;
use crate::sandbox::{Directory, Sandbox};
use crate::sys::{self, LM_ID_NEWLM, RTLD_LAZY, RTLD_NOLOAD};
use crate::{names, soname};

/// How the caller wants a library opened.
#[derive(Clone, Copy)]
pub struct Loader {
    /// `dlmopen`'s namespace.
    pub namespace: Option<c_long>,
    pub flags: c_int,
}

impl Loader {
    fn open(self, name: &CStr) -> *mut c_void {
        // SAFETY: the name is a C string. Running the library's constructors is what was asked for.
        unsafe {
            match self.namespace {
                Some(namespace) => sys::dlmopen(namespace, name.as_ptr(), self.flags),
                None => sys::dlopen(name.as_ptr(), self.flags),
            }
        }
    }

    /// Opens a library only if it is loaded already. The loader matches sonames too.
    fn reopen(self, name: &CStr) -> Option<NonNull<c_void>> {
        if self.namespace == Some(LM_ID_NEWLM) {
            return None;
        }
        let loader = Self { flags: self.flags | RTLD_NOLOAD, ..self };
        NonNull::new(sys::keeping_errno(|| loader.open(name)))
    }

    /// Opens the loaded library that has the soname of this file.
    fn reopen_twin(self, file: &Path) -> Option<NonNull<c_void>> {
        let mut buffer = [0; 256];
        self.reopen(sys::keeping_errno(|| soname::read(file.as_c_str(), &mut buffer))?)
    }

    /// Opens a loaded library that serves a request for `name`, by its soname or its file name.
    fn reopen_like(self, name: &[u8], path: &mut Path) -> Option<NonNull<c_void>> {
        self.reopen(path.set(name)?.as_c_str()).or_else(|| {
            let mut found = false;
            sys::loaded_objects(&mut |object| {
                let fits = !found && names::fit(name, names::file_name(object)).is_some();
                found |= fits && path.set(object).is_some();
            });
            found.then(|| self.reopen(path.as_c_str()))?
        })
    }
}

/// Whose library a name is.
enum Owner {
    /// The sandbox has it.
    Sandbox,
    /// It is the vendor's, and the sandbox lacks it.
    Vendor,
    Host,
}

impl Sandbox {
    /// What `dlopen` returns, or `None` if the request is to go to the loader as it came.
    pub fn open_library(&self, wanted: &[u8], loader: Loader) -> Option<*mut c_void> {
        let trace = |outcome: &[u8]| {
            sys::keeping_errno(|| self.trace(&[b"dlopen ", wanted, b" -> ", outcome]));
        };
        let name = names::file_name(wanted);
        let mut path = Path::new();
        let owner = sys::keeping_errno(|| self.find_library(wanted, &mut path));
        let loaded = match owner {
            Owner::Sandbox => loader.reopen_twin(&path),
            Owner::Vendor => loader.reopen_like(name, &mut path),
            Owner::Host => None,
        };
        if let Some(handle) = loaded {
            trace(b"already loaded");
            return Some(handle.as_ptr());
        }
        match owner {
            // The loader resolves an absolute path alike for every caller, so this need not jump.
            Owner::Sandbox => {
                trace(path.as_bytes());
                Some(loader.open(path.as_c_str()))
            }
            Owner::Vendor if self.strict => {
                trace(b"refused: ELFPATCH_STRICT is set, and the sandbox lacks it");
                // Asking for the file that is not there leaves `dlerror` a message that names it.
                let home = self.directories.first().map(|directory| directory.path.as_slice());
                let missing = path.set(home.unwrap_or_default()).and_then(|path| path.join(name));
                Some(missing.map_or(ptr::null_mut(), |path| loader.open(path.as_c_str())))
            }
            Owner::Vendor | Owner::Host => {
                trace(b"passed through");
                None
            }
        }
    }

    /// If the owner is the sandbox, `found` is the library's path.
    fn find_library(&self, wanted: &[u8], found: &mut Path) -> Owner {
        let name = names::file_name(wanted);
        let fits = |pattern: &str| names::matches(pattern.as_bytes(), name);
        let bare = name.len() == wanted.len();
        let in_prefix = self.rules.iter().any(|rule| {
            matches!(rule, Rule::Prefix { pattern } if names::below(pattern.as_bytes(), wanted).is_some())
        });
        if name.is_empty() || self.leaves_to_host(wanted) {
            return Owner::Host;
        }
        let aliased = |rule: &Rule| match rule {
            Rule::Alias { pattern, path } if fits(pattern) => {
                self.seek(path, found, &mut Path::is_file)
            }
            _ => false,
        };
        let by_name = bare || in_prefix;
        if (by_name && self.rules.iter().any(aliased))
            || (!bare && self.file(wanted, found) && found.is_file())
            || (by_name && self.directories.iter().any(|directory| directory.find(name, found)))
        {
            return Owner::Sandbox;
        }
        let listed = |rule: &Rule| matches!(rule, Rule::Library { pattern } if fits(pattern));
        if in_prefix || (bare && self.rules.iter().any(listed)) {
            Owner::Vendor
        } else {
            Owner::Host
        }
    }

    /// Opens the libraries that `preload` rules list, and keeps them open.
    pub fn preload(&self) {
        for rule in &self.rules {
            if let Rule::Preload { name } = rule {
                let name = name.as_bytes();
                if let Err(reason) = self.preload_one(name) {
                    sys::say(&[b"cannot preload ", name, b": ", reason.to_bytes()]);
                }
            }
        }
    }

    fn preload_one(&self, name: &[u8]) -> Result<(), &CStr> {
        let loader = Loader { namespace: None, flags: RTLD_LAZY };
        let mut path = Path::new();
        let index = self.directories.iter().position(|directory| directory.has(name, &mut path));
        let index = index.ok_or(c"the sandbox has no file of that name")?;
        if loader.reopen_twin(&path).is_some() && loader.reopen(path.as_c_str()).is_none() {
            self.trace(&[b"preload ", name, b" -> already loaded"]);
            return Ok(());
        }
        self.trace(&[b"preload ", name, b" -> ", path.as_bytes()]);
        // The loader remembers the names that a library was asked for by, and looks at those before
        // any search path. The shim's own DT_RPATH leads a bare name to the first directory.
        if index == 0 {
            path.set(name);
        }
        if loader.open(path.as_c_str()).is_null() {
            // SAFETY: the message stays until this thread next calls the loader.
            return Err(unsafe { sys::c_str(sys::dlerror()) }.unwrap_or_default());
        }
        Ok(())
    }
}

impl Directory {
    /// Whether it has a file of exactly this name. If so, `found` is its path.
    fn has(&self, name: &[u8], found: &mut Path) -> bool {
        found.set(&self.path).and_then(|path| path.join(name)).is_some_and(Path::is_file)
    }

    /// Like `has`, but the name may have more or fewer version numbers.
    fn find(&self, name: &[u8], found: &mut Path) -> bool {
        self.has(name, found) || {
            let fitting = self.versioned.iter().filter_map(|file| {
                Some((names::fit(name, file).filter(|_| self.has(file, found))?, file))
            });
            fitting.max().is_some_and(|(_, file)| self.has(file, found))
        }
    }
}

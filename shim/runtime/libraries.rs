//! Decides which library a `dlopen` gets, and opens those that `preload` rules list.

use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_long, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering;

use crate::parser::{Kind, Line};
use crate::path::{self, Path};
use crate::sandbox::{SONAME, Sandbox};
use crate::sys::{self, LM_ID_NEWLM, RTLD_LAZY, RTLD_NOLOAD};
use crate::{fork, names, objects, parser, process, soname};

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
        NonNull::new(sys::keeping_errno(|| fork::excluded(|| loader.open(name))))
    }

    /// Opens the loaded library that has this soname or file name. Unlike `reopen` it takes none that
    /// a link of this name leads to, which may be another bundle's link to another version.
    fn reopen_named(self, name: &CStr) -> Option<NonNull<c_void>> {
        // The shim sees only the objects of its own namespace.
        let mut is_loaded = self.namespace.is_some();
        objects::each(&mut |object| {
            is_loaded |= object.file_name() == name.to_bytes();
            is_loaded |= object.soname() == Some(name.to_bytes());
        });
        if is_loaded { self.reopen(name) } else { None }
    }

    /// Opens the loaded library that has this file's soname.
    fn reopen_twin(self, file: &Path) -> Option<NonNull<c_void>> {
        let mut buffer = [0; 256];
        self.reopen(sys::keeping_errno(|| soname::read(file.as_c_str(), &mut buffer))?)
    }

    /// Opens the loaded library whose file name best serves a request for `name`.
    fn reopen_like(self, name: &[u8], path: &mut Path) -> Option<NonNull<c_void>> {
        let mut best = None;
        objects::each(&mut |object| {
            let fit = names::fit(name, object.file_name());
            if fit > best && path.set(object.path().to_bytes()).is_some() {
                best = fit;
            }
        });
        best.and_then(|_| self.reopen(path.as_c_str()))
    }
}

/// Whose library a name is.
enum Owner {
    /// The sandbox has it.
    Sandbox,
    /// A directory below the sandbox has it. Like any path, that means this file and no other.
    Plugin,
    /// It is the vendor's, and the sandbox lacks it.
    Vendor,
    Host,
}

impl Sandbox {
    /// What `dlopen` returns, or `None` if the request is to go to the loader as it came.
    pub fn open_library(&self, request: &CStr, loader: Loader) -> Option<*mut c_void> {
        let wanted = request.to_bytes();
        let trace = |answer: Option<&[u8]>| self.trace(c"dlopen", wanted, answer);
        let name = names::file_name(wanted);
        let mut path = Path::new();
        let owner = sys::keeping_errno(|| self.find_library(wanted, &mut path));
        let refuses = matches!(owner, Owner::Vendor) && self.refuses(name);
        let bare = path::file_name(request);
        let loaded = match owner {
            Owner::Sandbox => loader.reopen_twin(&path).or_else(|| loader.reopen_named(bare)),
            // A bare name that passes through is matched to sonames by the loader itself.
            Owner::Vendor if name == wanted && !refuses => loader.reopen_like(name, &mut path),
            Owner::Vendor => loader.reopen(bare).or_else(|| loader.reopen_like(name, &mut path)),
            Owner::Plugin | Owner::Host => None,
        };
        if let Some(handle) = loaded {
            trace(Some(b"already loaded"));
            return Some(handle.as_ptr());
        }
        match owner {
            // The loader resolves an absolute path alike for every caller, so this need not jump.
            Owner::Sandbox | Owner::Plugin => {
                trace(Some(path.as_bytes()));
                Some(loader.open(for_loader(&mut path)))
            }
            Owner::Vendor if refuses => {
                trace(Some(b"refused, since the sandbox lacks it"));
                let missing = self.missing_file(name, &mut path);
                Some(missing.map_or(ptr::null_mut(), |path| loader.open(path.as_c_str())))
            }
            Owner::Vendor | Owner::Host => {
                trace(None);
                None
            }
        }
    }

    /// Whether a vendor library that the sandbox lacks may not come from the host.
    fn refuses(&self, name: &[u8]) -> bool {
        self.switches.strict.unwrap_or(self.rules.is_strict)
            && !self.rules.allowed.iter().any(|rule| names::covers(rule.subject, name))
    }

    /// Only the loader can leave a message for `dlerror`. So it is asked for a file that is not
    /// there, and whose name says what to do.
    fn missing_file<'a>(&self, name: &[u8], path: &'a mut Path) -> Option<&'a mut Path> {
        path.set(self.directory())?.join(name)?;
        if self.rules.is_strict {
            path.append(b" (not in the bundle; to take the host's, bundle with --host ")?;
            path.append(name)?.append(b" or set ELFPATCH_STRICT=0)")?;
        }
        Some(path)
    }

    /// If the owner is the sandbox, `found` is the library's path.
    fn find_library(&self, wanted: &[u8], found: &mut Path) -> Owner {
        let name = names::file_name(wanted);
        if name.is_empty() || self.leaves_to_host(wanted) {
            return Owner::Host;
        }
        let fits = |rule: &Line| names::matches(rule.subject, name);
        let bare = name.len() == wanted.len();
        let in_prefix = !bare
            && self.rules.paths.iter().any(|rule| {
                rule.kind == Kind::Prefix && names::below(rule.subject, wanted).is_some()
            });
        let is_vendors = in_prefix || (bare && self.rules.libraries.iter().any(fits));
        // A path that was built from an answer of ours may lack the version, as the vendor's would.
        let is_in = |directory: &Vec<u8>| names::below(directory, wanted) == Some(name);
        let worth_a_look = is_vendors
            || (bare && self.known_names.may_have(name))
            || (self.directories.iter().any(is_in)
                && !found.set(wanted).is_some_and(Path::is_file));
        let aliased = |rule| fits(rule) && self.seek(rule.path, found, &mut Path::is_file);
        if (bare || in_prefix) && self.rules.aliases.iter().any(aliased) {
            return Owner::Sandbox;
        }
        let has_it = |found: &mut Path| {
            self.directories.iter().any(|directory| has_like(directory, name, found))
        };
        if !bare && self.file(wanted, found) && found.is_file() {
            // Two directories may each have a plugin of one name, but a vendor library is loaded once.
            let directory = names::parent(found.as_bytes());
            let is_library = self.directories.iter().any(|own| own == directory)
                || (self.rules.libraries.iter().any(fits) && has_it(found));
            return if is_library { Owner::Sandbox } else { Owner::Plugin };
        }
        if worth_a_look && has_it(found) {
            Owner::Sandbox
        } else if is_vendors {
            Owner::Vendor
        } else {
            Owner::Host
        }
    }

    /// Opens the libraries that `preload` rules list, and keeps them open.
    pub fn preload(&self) {
        for rule in &self.rules.preloads {
            self.preload_or_say(rule.subject);
        }
    }

    /// The loader loads only the first shim of a soname, so another sandbox's has preloaded nothing.
    /// Only that shim's run path leads a bare name to its directory, so this loads it by its path.
    pub fn ensure_preloads(&self) {
        let is_home = ptr::eq(self, process::home());
        if is_home || self.rules.preloads.is_empty() {
            return;
        }
        let mut path = Path::new();
        if !self.is_preloaded.swap(true, Ordering::Relaxed)
            && has(self.directory(), SONAME, &mut path)
        {
            Loader { namespace: None, flags: RTLD_LAZY }.open(for_loader(&mut path));
        }
    }

    pub fn preload_or_say(&self, name: &[u8]) {
        if let Err(reason) = self.preload_one(name) {
            sys::say(&[b"cannot preload ", name, b": ", reason.to_bytes()]);
            // `elfpatch run` sees only what the loader is asked for, so ask for a file that says it.
            let mut path = Path::new();
            let missing = path.set(self.directory()).and_then(|path| path.join(name));
            if let Some(missing) = missing.and_then(|path| path.append(b" (preload failed)")) {
                Loader { namespace: None, flags: RTLD_LAZY }.open(missing.as_c_str());
                sys::dlerror();
            }
        }
    }

    fn preload_one(&self, name: &[u8]) -> Result<(), &CStr> {
        let loader = Loader { namespace: None, flags: RTLD_LAZY };
        let mut path = Path::new();
        let index = self.directories.iter().position(|directory| has(directory, name, &mut path));
        let index = index.ok_or(c"the sandbox has no file of that name")?;
        if loader.reopen_twin(&path).is_some() && loader.reopen(for_loader(&mut path)).is_none() {
            self.trace(c"preload", name, Some(b"already loaded"));
            return Ok(());
        }
        self.trace(c"preload", name, Some(path.as_bytes()));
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

/// The loader would expand a `$LIB` or `$ORIGIN` that is part of the sandbox's own name. It does not
/// expand the value of the shim's `$ORIGIN`, so such a path is spelled from there.
fn for_loader(path: &mut Path) -> &CStr {
    if parser::has(path.as_bytes(), b'$') {
        let whole = Vec::from(path.as_bytes());
        if from_origin(&whole, path).is_none() {
            path.set(&whole);
            sys::say(&[&whole, b": the loader may take the `$` for a variable; rename it"]);
        }
    }
    path.as_c_str()
}

fn from_origin<'a>(whole: &[u8], path: &'a mut Path) -> Option<&'a mut Path> {
    let mut directory = process::home().directory();
    path.set(b"$ORIGIN")?;
    loop {
        match names::below(directory, whole) {
            Some(rest) if parser::has(rest, b'$') => return None,
            Some(rest) => return path.join(rest),
            None => path.join(b"..")?,
        };
        directory = names::parent(directory);
    }
}

/// Whether `directory` has a file of exactly this name. If so, `found` is its path.
fn has(directory: &[u8], name: &[u8], found: &mut Path) -> bool {
    found.set(directory).and_then(|path| path.join(name)).is_some_and(Path::is_file)
}

/// Like `has`, but the file may have more or fewer version numbers.
fn has_like(directory: &[u8], name: &[u8], found: &mut Path) -> bool {
    if has(directory, name, found) {
        return true;
    }
    let (mut best, mut candidate) = (None, Path::new());
    path::list(directory, &mut |file| {
        let fit = names::fit(name, file);
        if fit > best && has(directory, file, &mut candidate) {
            best = fit;
            found.set(candidate.as_bytes());
        }
    });
    best.is_some()
}

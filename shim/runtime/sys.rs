//! The parts of glibc that the shim uses. All are in 2.17, and alike on x86-64 and AArch64.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::mem;
use core::ptr::{self, NonNull};

use crate::intern::Once;

pub const PATH_MAX: usize = 4096;

pub const W_OK: c_int = 2;

pub const O_ACCMODE: c_int = 3;
pub const O_CREAT: c_int = 0o100;
pub const O_TRUNC: c_int = 0o1000;
const O_NONBLOCK: c_int = 0o4000;
const O_CLOEXEC: c_int = 0o2_000_000;

pub const RTLD_LAZY: c_int = 1;
pub const RTLD_NOLOAD: c_int = 4;
pub const RTLD_GLOBAL: c_int = 0x100;
pub const LM_ID_NEWLM: c_long = -1;
const RTLD_DL_LINKMAP: c_int = 2;
const RTLD_DI_ORIGIN: c_int = 6;

pub const ENOSYS: c_int = 38;

#[repr(C)]
pub struct DlInfo {
    pub file_name: *const c_char,
    rest: [usize; 3],
}

/// The start of `struct dirent64`.
#[repr(C)]
struct DirEntry {
    head: [u8; 19],
    name: [c_char; 0],
}

#[repr(C)]
struct IoVec(*const u8, usize);

type Handler = extern "C" fn();
type SetStackSize = unsafe extern "C" fn(*mut c_void, usize) -> c_int;
type Visitor = unsafe extern "C" fn(*const c_void, usize, *mut c_void) -> c_int;

unsafe extern "C" {
    /// What `pthread_atfork` calls. That itself is in no shared library on AArch64.
    pub safe fn __register_atfork(before: Handler, parent: Handler, child: Handler, owner: usize);
    pub safe fn abort() -> !;
    pub fn dladdr(address: *const c_void, info: *mut DlInfo) -> c_int;
    pub safe fn dlerror() -> *const c_char;
    pub fn dlmopen(namespace: c_long, name: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn secure_getenv(name: *const c_char) -> *const c_char;

    safe fn __errno_location() -> *mut c_int;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn close(fd: c_int) -> c_int;
    fn closedir(directory: *mut c_void) -> c_int;
    fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int;
    fn dladdr1(address: *const c_void, info: *mut DlInfo, map: *mut *mut c_void, _: c_int)
    -> c_int;
    fn dlinfo(handle: *mut c_void, request: c_int, answer: *mut c_void) -> c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn open64(path: *const c_char, flags: c_int, ...) -> c_int;
    fn opendir(path: *const c_char) -> *mut c_void;
    fn pread64(fd: c_int, buffer: *mut u8, size: usize, offset: u64) -> isize;
    fn readdir64(directory: *mut c_void) -> *const DirEntry;
    fn realpath(path: *const c_char, resolved: *mut u8) -> *const c_char;
    fn syscall(number: c_long, ...) -> c_long;
    fn writev(fd: c_int, parts: *const IoVec, count: c_int) -> isize;
}

/// # Safety
/// `pointer` is null, or a C string that lives for `'a`.
pub unsafe fn c_str<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// Runs `work`, and puts `errno` back as it was.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let errno = __errno_location();
    // SAFETY: this is the current thread's errno.
    let before = unsafe { *errno };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno = before };
    result
}

/// A switch is off if it is `0`, and on if it has any other text. A setuid program has no switches.
pub fn switch(name: &CStr) -> Option<bool> {
    // SAFETY: the name is a C string, and the value is used at once.
    let value = unsafe { c_str(secure_getenv(name.as_ptr())) }?.to_bytes();
    (!value.is_empty()).then_some(value != b"0")
}

/// Prints a line on stderr in one write, so that the lines of several threads do not mix.
#[inline(never)]
pub fn say(parts: &[&[u8]]) {
    let mut line = [const { IoVec(ptr::null(), 0) }; 10];
    let parts = [shim_name!(": ").as_bytes()].into_iter().chain(parts.iter().copied());
    for (slot, part) in line.iter_mut().zip(parts.chain([b"\n".as_slice()])) {
        *slot = IoVec(part.as_ptr(), part.len());
    }
    // SAFETY: each slot is empty or describes a live slice.
    keeping_errno(|| unsafe { writev(2, line.as_ptr(), line.len() as c_int) });
}

pub fn exists(path: &CStr) -> bool {
    // SAFETY: the path is a C string.
    unsafe { access(path.as_ptr(), 0) == 0 }
}

pub fn is_writable(path: &CStr) -> bool {
    // SAFETY: the path is a C string.
    unsafe { access(path.as_ptr(), W_OK) == 0 }
}

/// The absolute form of `path`, without symlinks.
pub fn canonical<'a>(path: &CStr, buffer: &'a mut [u8; PATH_MAX]) -> Option<&'a CStr> {
    // SAFETY: realpath writes a C string of at most PATH_MAX bytes, and returns it or null.
    unsafe { c_str(realpath(path.as_ptr(), buffer.as_mut_ptr())) }
}

/// Calls `visit` with each name in a directory, other than `.` and `..`. False if it cannot.
pub fn list(directory: &CStr, visit: &mut dyn FnMut(&[u8])) -> bool {
    // SAFETY: the stream is open until the end, and an entry is used before the next is read.
    unsafe {
        let Some(stream) = NonNull::new(opendir(directory.as_ptr())) else { return false };
        while let Some(entry) = NonNull::new(readdir64(stream.as_ptr()).cast_mut()) {
            match CStr::from_ptr((&raw const (*entry.as_ptr()).name).cast()).to_bytes() {
                b"." | b".." => {}
                name => visit(name),
            }
        }
        closedir(stream.as_ptr());
    }
    true
}

/// Runs `work` while the loader cannot change its list of objects. It must not load anything.
pub fn with_objects_locked(mut work: &mut dyn FnMut()) {
    unsafe extern "C" fn once(_: *const c_void, _: usize, work: *mut c_void) -> c_int {
        // SAFETY: `work` is the pointer passed below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        1
    }
    // SAFETY: `once` is called only before this returns.
    unsafe { dl_iterate_phdr(once, (&raw mut work).cast()) };
}

/// The address of the shim's `struct link_map`, or zero.
pub fn own_link_map() -> usize {
    let mut info = DlInfo { file_name: ptr::null(), rest: [0; 3] };
    let mut map = ptr::null_mut();
    // SAFETY: the answers go to `info` and `map`.
    unsafe { dladdr1(own_link_map as *const c_void, &mut info, &mut map, RTLD_DL_LINKMAP) };
    map as usize
}

/// The loader's `$ORIGIN` for a library that was loaded by a relative path.
pub fn origin(link_map: *const c_void, buffer: &mut [u8; 2 * PATH_MAX]) -> Option<&[u8]> {
    const GETCWD: c_long = if cfg!(target_arch = "x86_64") { 79 } else { 17 };
    let origin = buffer.as_mut_ptr();
    // SAFETY: a link map is a handle. Each answer is a C string of at most two paths' length.
    unsafe {
        // The loader has one only if the working directory has a name.
        let is_known = syscall(GETCWD, origin, PATH_MAX) > 0
            && dlinfo(link_map.cast_mut(), RTLD_DI_ORIGIN, origin.cast()) == 0;
        is_known.then(|| CStr::from_ptr(origin.cast()).to_bytes())
    }
}

/// The real `pthread_attr_setstacksize`. Before glibc 2.34 it is in libpthread, which the shim does
/// not link, and which need not be loaded yet when the shim is.
pub fn set_stack_size() -> Option<SetStackSize> {
    static REAL: Once<Option<SetStackSize>> = Once::new();
    *REAL.get_or_init(|| {
        let name = c"pthread_attr_setstacksize";
        let real = symbol(None, name).or_else(|| symbol(Some(c"libpthread.so.0"), name))?;
        // SAFETY: the symbol has that type.
        Some(unsafe { mem::transmute::<NonNull<c_void>, SetStackSize>(real) })
    })
}

/// A symbol of `library`, which then stays loaded, or else of the shim's own scope.
pub fn symbol(library: Option<&CStr>, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the names are C strings, and a null handle is RTLD_DEFAULT.
    unsafe {
        let handle = library.map_or(ptr::null_mut(), |library| dlopen(library.as_ptr(), RTLD_LAZY));
        NonNull::new(dlsym(handle, name.as_ptr()))
    }
}

/// Sleeps for 50 microseconds. Unlike `usleep`, it is no point at which a thread can be cancelled.
pub fn pause() {
    const NANOSLEEP: c_long = if cfg!(target_arch = "x86_64") { 35 } else { 101 };
    let time: [c_long; 2] = [0, 50_000];
    // SAFETY: that is a timespec.
    keeping_errno(|| unsafe { syscall(NANOSLEEP, time.as_ptr(), 0usize) });
}

/// A file open for reading.
pub struct File(c_int);

impl File {
    /// Never waits, even for a named pipe.
    pub fn open(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string.
        let fd = unsafe { open64(path.as_ptr(), O_CLOEXEC | O_NONBLOCK) };
        (fd >= 0).then(|| Self(fd))
    }

    /// Reads into `buffer`, and returns the part that was filled.
    pub fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: the size is the buffer's.
        let count = unsafe { pread64(self.0, buffer.as_mut_ptr(), buffer.len(), offset) };
        buffer.get(..usize::try_from(count).ok()?)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { close(self.0) };
    }
}

//! The exported hooks, and how a call finds its library's sandbox.
//!
//! The loader loads one shim for all bundles, and a return address does not tell who called: after
//! a tail call it lies in another file. So each hook is an STT_GNU_IFUNC symbol, which gives every
//! import that is bound to it an entry point of its own. The first call through an entry point
//! seeks the library that holds its address, and later calls find that library's sandbox noted.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use crate::jump::{self, Arguments, ENTRY_POINTS, Verdict};
use crate::paths::{self, Access};
use crate::sandbox::Sandbox;
use crate::sys::keeping_errno;
use crate::{hooks, late, process};

/// The hook that each entry point was given out for, by its place in `LIST`.
static HOOK_OF: [AtomicU8; ENTRY_POINTS] = [const { AtomicU8::new(0) }; ENTRY_POINTS];

/// The sandbox of each entry point that has been called.
static SANDBOX_OF: [AtomicPtr<Sandbox>; ENTRY_POINTS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; ENTRY_POINTS];

/// The first entry points, one for each hook, are shared by all imports once the others are taken.
const SHARED: usize = HOOKS;

const HOOKS: usize = WITH_PATH.len() + OWN.len();

#[unsafe(naked)]
extern "C" fn first_entry_point() {
    jump::entry_points!(decide)
}

fn address(entry_point: usize) -> usize {
    first_entry_point as *const () as usize + jump::offset(entry_point)
}

/// The address for one import of a hook. The loader calls this while it relocates, so it may use
/// nothing that needs a relocation itself.
extern "C" fn bind(hook: u8) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(SHARED);
    let entry_point = NEXT.fetch_add(1, AcqRel);
    let Some(slot) = HOOK_OF.get(entry_point) else { return address(hook.into()) };
    slot.store(hook, Release);
    address(entry_point)
}

/// # Safety
/// The arguments are right for the function that the entry point stands for.
unsafe extern "C" fn decide(
    entry_point: usize,
    arguments: &mut Arguments,
    return_address: usize,
) -> Verdict {
    let entry_point = entry_point % ENTRY_POINTS;
    let is_shared = entry_point < SHARED;
    let hook = if is_shared { entry_point } else { HOOK_OF[entry_point].load(Acquire).into() };
    // SAFETY: it is null, or a sandbox, and those are never freed.
    let noted = unsafe { SANDBOX_OF[entry_point].load(Acquire).as_ref() };
    let sandbox = noted.unwrap_or_else(|| {
        let import = (!is_shared).then(|| address(entry_point));
        let sandbox = keeping_errno(|| process::sandbox_of_caller(import, return_address));
        if !is_shared {
            SANDBOX_OF[entry_point].store(ptr::from_ref(sandbox).cast_mut(), Release);
        }
        keeping_errno(|| sandbox.ensure_preloads());
        sandbox
    });
    // SAFETY: the caller's promise, and the list's.
    unsafe {
        let Some(&(at, access)) = WITH_PATH.get(hook) else {
            return OWN[(hook - WITH_PATH.len()) % OWN.len()](sandbox, arguments);
        };
        let name = CStr::from_ptr(NAMES.as_ptr().add(NAME_STARTS[hook].into()).cast());
        let real = real_function(hook, name);
        paths::call(sandbox, arguments, name, real, at, access)
    }
}

/// The address of the function that a hook with a path stands for, or zero.
fn real_function(hook: usize, name: &CStr) -> usize {
    static LOOKED_UP: [AtomicUsize; HOOKS] = [const { AtomicUsize::new(0) }; HOOKS];
    match LINKED.get(hook) {
        Some(&address) => address,
        None => late::look_up(name, &LOOKED_UP[hook % HOOKS]),
    }
}

/// Where each name starts in `NAMES`. A table of pointers would make the shim 4 KB larger.
const NAME_STARTS: [u16; HOOKS] = {
    let mut starts = [0; HOOKS];
    let mut hook = 1;
    while hook < HOOKS {
        starts[hook] = starts[hook - 1] + LIST[hook - 1].len() as u16 + 1;
        hook += 1;
    }
    starts
};

const fn index_of(name: &str) -> u8 {
    let mut index = 0;
    // Strings have no `==` at compile time.
    while !LIST[index].eq_ignore_ascii_case(name) {
        index += 1;
    }
    index as u8
}

macro_rules! export {
    ($($name:expr),*) => {$(
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = shim_name!("_", $name))]
            extern "C" fn resolver() -> usize {
                jump::resolver!(shim_name!("_", $name), bind, index_of($name))
            }
        };
    )*};
}

macro_rules! define_hooks {
    (
        own: $($own:ident)*;
        libc: $($libc:literal ($libc_at:literal, $libc_access:ident))*;
        some_libcs: $($weak:literal ($weak_at:literal, $weak_access:ident))*;
        late: $($late:literal ($late_at:literal, $late_access:ident))*;
    ) => {
        const LIST: &[&str] = &[$($libc,)* $($weak,)* $($late,)* $(stringify!($own)),*];

        /// The names of the hooks with a path, as one C string behind the other.
        const NAMES: &str = concat!($($libc, "\0",)* $($weak, "\0",)* $($late, "\0",)*);

        /// For each of the first hooks, the number of its path argument, and how it is used.
        const WITH_PATH: &[(u8, Access)] = &[
            $(($libc_at, Access::$libc_access),)*
            $(($weak_at, Access::$weak_access),)*
            $(($late_at, Access::$late_access),)*
        ];

        /// The other hooks.
        const OWN: &[unsafe fn(&Sandbox, &Arguments) -> Verdict] = &[$(hooks::$own),*];

        export!($($libc,)* $($weak,)* $($late,)* $(stringify!($own)),*);

        // The loader fills in `LINKED` when it loads the shim, so that these hooks need not ask it.
        core::arch::global_asm!(
            ".pushsection .data.rel.ro, \"aw\"",
            ".balign 8",
            concat!(".globl ", shim_name!("_linked")),
            concat!(".hidden ", shim_name!("_linked")),
            concat!(shim_name!("_linked"), ":"),
            $(concat!(".8byte ", $libc),)*
            $(concat!(".weak ", $weak, "\n.8byte ", $weak),)*
            ".popsection",
        );
        unsafe extern "C" {
            /// The real functions of the first hooks.
            #[link_name = shim_name!("_linked")]
            safe static LINKED: [usize; [$($libc,)* $($weak,)*].len()];
        }
    };
}

hooks!(define_hooks);

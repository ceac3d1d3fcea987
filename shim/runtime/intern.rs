//! Strings that outlive the hook that made them. Each is stored once, however often it is asked for.

use alloc::boxed::Box;
use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

/// A value that is set once and then kept for good. Threads that race to set it each make their
/// own, and all but one are dropped, so no thread ever waits for another.
pub struct Once<T>(AtomicPtr<T>);

impl<T: Sync> Once<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or came from a box that is never freed.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &'static T {
        let mut value = self.0.load(Ordering::Acquire);
        if value.is_null() {
            value = self.init(make);
        }
        // SAFETY: it came from a box that is never freed.
        unsafe { &*value }
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> *mut T {
        let ours = Box::into_raw(Box::new(make()));
        match self.0.compare_exchange(ptr::null_mut(), ours, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => ours,
            Err(theirs) => {
                // SAFETY: no other thread has seen this box.
                drop(unsafe { Box::from_raw(ours) });
                theirs
            }
        }
    }
}

struct Node {
    /// With its NUL.
    text: Box<[u8]>,
    next: Once<Node>,
}

/// A set that only grows.
pub struct Strings(Once<Node>);

impl Strings {
    pub const fn new() -> Self {
        Self(Once::new())
    }

    /// Returns the set's own copy.
    #[inline(never)]
    pub fn add(&self, text: &CStr) -> &'static CStr {
        let text = text.to_bytes_with_nul();
        let mut link = &self.0;
        loop {
            let node = link.get_or_init(|| Node { text: text.into(), next: Once::new() });
            if *node.text == *text {
                // SAFETY: these are the bytes of a C string.
                return unsafe { CStr::from_bytes_with_nul_unchecked(&node.text) };
            }
            link = &node.next;
        }
    }

    pub fn has(&self, text: &CStr) -> bool {
        let mut nodes = core::iter::successors(self.0.get(), |node| node.next.get());
        nodes.any(|node| *node.text == *text.to_bytes_with_nul())
    }
}

pub fn intern(text: &CStr) -> &'static CStr {
    static ALL: Strings = Strings::new();
    ALL.add(text)
}

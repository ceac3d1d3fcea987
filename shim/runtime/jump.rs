//! Hooks that hand a call on without a trace.
//!
//! The loader takes the return address of a `dlopen` to learn whose run path and `$ORIGIN` apply.
//! A hook that called it would put the shim in the caller's place, so it jumps there instead.

use core::ffi::c_void;

/// A decision, returned in two registers.
#[repr(C)]
pub struct Verdict {
    result: *mut c_void,
    /// If zero, `result` means nothing, and the real function gets the call.
    answered: usize,
}

impl From<Option<*mut c_void>> for Verdict {
    fn from(result: Option<*mut c_void>) -> Self {
        Self { result: result.unwrap_or_default(), answered: result.is_some().into() }
    }
}

/// The body of a naked function of up to three arguments. It passes them to `$decide`, then returns
/// that `Verdict`'s result, or jumps to `$real` with the arguments and the stack as they came.
#[cfg(target_arch = "x86_64")]
macro_rules! decide_then_jump {
    ($decide:path, $real:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "endbr64",
            // Three pushes also align the stack for the call.
            "push rdi",
            ".cfi_adjust_cfa_offset 8",
            "push rsi",
            ".cfi_adjust_cfa_offset 8",
            "push rdx",
            ".cfi_adjust_cfa_offset 8",
            "call {decide}",
            "test rdx, rdx",
            "pop rdx",
            ".cfi_adjust_cfa_offset -8",
            "pop rsi",
            ".cfi_adjust_cfa_offset -8",
            "pop rdi",
            ".cfi_adjust_cfa_offset -8",
            "jnz 2f",
            "jmp qword ptr [rip + {real}@GOTPCREL]",
            "2: ret",
            ".cfi_endproc",
            decide = sym $decide,
            real = sym $real,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! decide_then_jump {
    ($decide:path, $real:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "bti c",
            "stp x29, x30, [sp, #-48]!",
            ".cfi_def_cfa_offset 48",
            ".cfi_offset x29, -48",
            ".cfi_offset x30, -40",
            "mov x29, sp",
            "stp x0, x1, [sp, #16]",
            "str x2, [sp, #32]",
            "bl {decide}",
            "mov x9, x1",
            "cbnz x9, 2f",
            "ldp x0, x1, [sp, #16]",
            "ldr x2, [sp, #32]",
            "2: ldp x29, x30, [sp], #48",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "cbnz x9, 3f",
            "b {real}",
            "3: ret",
            ".cfi_endproc",
            decide = sym $decide,
            real = sym $real,
        )
    };
}

pub(crate) use decide_then_jump;

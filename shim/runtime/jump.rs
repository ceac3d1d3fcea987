//! The entry points: many short ways into one function, which learns by which of them it was called.
//!
//! The loader takes the return address of a `dlopen` to learn whose run path and `$ORIGIN` apply.
//! A hook that called it would put the shim in the caller's place, so an entry point can also jump
//! to the real function, with the stack as it came.

/// How many entry points there are. A bundle of all ROCm takes a few hundred.
pub const ENTRY_POINTS: usize = 1024;

/// Both machines pass the first six integer arguments in registers, variadic or not. So a hook can
/// hand on all six without knowing how many there are, or of what types.
///
/// The seventh word is AArch64's x8, which holds the address for a result that is a C++ object.
pub type Arguments = [usize; 7];

/// The number of the first argument of a function that returns a C++ object. x86-64 passes the
/// address for the result before it.
pub const BEHIND_RESULT: usize = if cfg!(target_arch = "x86_64") { 1 } else { 0 };

/// Calls `function` with `arguments`. An exception passes through.
///
/// # Safety
/// They are right for it, and it has none on the stack.
#[unsafe(naked)]
pub unsafe extern "C" fn call(arguments: &Arguments, function: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!(
        "mov r11, rsi",
        "mov r9, [rdi + 40]",
        "mov r8, [rdi + 32]",
        "mov rcx, [rdi + 24]",
        "mov rdx, [rdi + 16]",
        "mov rsi, [rdi + 8]",
        "mov rdi, [rdi]",
        "jmp r11",
    );
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!(
        "mov x16, x1",
        "ldr x8, [x0, #48]",
        "ldp x4, x5, [x0, #32]",
        "ldp x2, x3, [x0, #16]",
        "ldp x0, x1, [x0]",
        "br x16",
    );
}

/// What to do with a call, returned in two registers.
#[repr(C)]
pub struct Verdict {
    result: usize,
    /// If not zero, `result` means nothing, and this function gets the call.
    function: usize,
}

impl Verdict {
    pub fn answer(result: usize) -> Self {
        Self { result, function: 0 }
    }

    pub fn jump_to(function: *const ()) -> Self {
        Self { result: 0, function: function as usize }
    }
}

/// How far an entry point lies behind the first.
pub fn offset(entry_point: usize) -> usize {
    if cfg!(target_arch = "x86_64") {
        entry_point * 4 + entry_point / 32 * 7
    } else {
        entry_point * 8
    }
}

/// The body of a naked function that holds all entry points. Each calls
/// `$decide(its number, &mut arguments, return address)`, and carries out that `Verdict`.
#[cfg(target_arch = "x86_64")]
macro_rules! entry_points {
    ($decide:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            // A short jump takes two bytes and a long one five, so 32 entry points share a long one.
            // They are spelled in bytes, since `offset` relies on their size.
            ".set .Lgroup, 0",
            ".rept {count} / 32",
            ".set .Lmember, 0",
            ".rept 32",
            // mov al, member; jmp to the end of the group
            ".byte 0xb0, .Lmember, 0xeb, 4 * (31 - .Lmember)",
            ".set .Lmember, .Lmember + 1",
            ".endr",
            // mov ah, group; jmp 2f
            ".byte 0xb4, .Lgroup, 0xe9",
            ".long 2f - . - 4",
            ".set .Lgroup, .Lgroup + 1",
            ".endr",
            // Seven words also align the stack for the call.
            "2: sub rsp, 56",
            ".cfi_adjust_cfa_offset 56",
            "mov [rsp], rdi",
            "mov [rsp + 8], rsi",
            "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx",
            "mov [rsp + 32], r8",
            "mov [rsp + 40], r9",
            "movzx edi, ah",
            "movzx eax, al",
            "shl edi, 5",
            "add edi, eax",
            "mov rsi, rsp",
            "mov rdx, [rsp + 56]",
            "call {decide}",
            "mov r11, rdx",
            "mov rdi, [rsp]",
            "mov rsi, [rsp + 8]",
            "mov rdx, [rsp + 16]",
            "mov rcx, [rsp + 24]",
            "mov r8, [rsp + 32]",
            "mov r9, [rsp + 40]",
            "add rsp, 56",
            ".cfi_adjust_cfa_offset -56",
            "test r11, r11",
            "jz 3f",
            "jmp r11",
            "3: ret",
            ".cfi_endproc",
            count = const $crate::jump::ENTRY_POINTS,
            decide = sym $decide,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! entry_points {
    ($decide:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lnumber, 0",
            ".rept {count}",
            "mov x9, #.Lnumber",
            "b 2f",
            ".set .Lnumber, .Lnumber + 1",
            ".endr",
            "2: stp x29, x30, [sp, #-96]!",
            ".cfi_def_cfa_offset 96",
            ".cfi_offset x29, -96",
            ".cfi_offset x30, -88",
            "mov x29, sp",
            "stp x0, x1, [sp, #16]",
            "stp x2, x3, [sp, #32]",
            "stp x4, x5, [sp, #48]",
            "str x8, [sp, #64]",
            "stp x6, x7, [sp, #80]",
            "mov x0, x9",
            "add x1, sp, #16",
            "mov x2, x30",
            "bl {decide}",
            "mov x16, x1",
            "cbz x16, 3f",
            "ldp x0, x1, [sp, #16]",
            "ldp x2, x3, [sp, #32]",
            "ldp x4, x5, [sp, #48]",
            "ldp x6, x7, [sp, #80]",
            "3: ldp x29, x30, [sp], #96",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "cbz x16, 4f",
            "br x16",
            "4: ret",
            ".cfi_endproc",
            count = const $crate::jump::ENTRY_POINTS,
            decide = sym $decide,
        )
    };
}

/// The body of a naked function that is the STT_GNU_IFUNC symbol `$name`, and returns `$bind($hook)`.
#[cfg(target_arch = "x86_64")]
macro_rules! resolver {
    ($name:expr, $bind:path, $hook:expr) => {
        core::arch::naked_asm!(
            concat!(".type ", $name, ", %gnu_indirect_function"),
            "mov edi, {hook}",
            "jmp {bind}",
            hook = const $hook,
            bind = sym $bind,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! resolver {
    ($name:expr, $bind:path, $hook:expr) => {
        core::arch::naked_asm!(
            concat!(".type ", $name, ", %gnu_indirect_function"),
            "mov w0, #{hook}",
            "b {bind}",
            hook = const $hook,
            bind = sym $bind,
        )
    };
}

pub(crate) use {entry_points, resolver};

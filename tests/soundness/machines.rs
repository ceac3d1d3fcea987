//! Files for other machines, run by their own loader under qemu-user.

use super::chain::{Chain, EDITED, Toolchain};
use super::judge::assert_sound;
use crate::support::tool;

tests![
    i386_files_take_every_edit,
    aarch64_files_take_every_edit,
    ppc64_files_take_every_edit,
    ppc64le_files_take_every_edit,
    s390x_files_take_every_edit,
    riscv64_files_take_every_edit,
    mips_files_take_every_edit,
    mips64el_files_take_every_edit,
];

fn take_every_edit(triple: &str, emulator: &str) {
    tool(emulator);
    for (hash_style, pie) in [("gnu", true), ("sysv", true), ("both", false)] {
        let (cc, flags) = (&format!("{triple}-gcc"), &format!("-Wl,--hash-style={hash_style}"));
        let chain = Chain::build(Toolchain { cc, flags, pie, emulator: Some(emulator) });
        chain.edit();
        for file in EDITED {
            chain.dir.tool(&format!("{triple}-strip"), [file]).ok();
            assert_sound(&chain.dir, file);
        }
        chain.assert_runs_edited();
    }
}

fn i386_files_take_every_edit() {
    take_every_edit("i686-linux-gnu", "qemu-i386");
}

fn aarch64_files_take_every_edit() {
    take_every_edit("aarch64-linux-gnu", "qemu-aarch64");
}

/// Big-endian, with function descriptors.
fn ppc64_files_take_every_edit() {
    take_every_edit("powerpc64-linux-gnu", "qemu-ppc64");
}

fn ppc64le_files_take_every_edit() {
    take_every_edit("powerpc64le-linux-gnu", "qemu-ppc64le");
}

/// The words of its SysV hash table have 64 bits.
fn s390x_files_take_every_edit() {
    take_every_edit("s390x-linux-gnu", "qemu-s390x");
}

fn riscv64_files_take_every_edit() {
    take_every_edit("riscv64-linux-gnu", "qemu-riscv64");
}

/// The GOT fixes the order of the symbols, so its GNU-style table is DT_MIPS_XHASH.
fn mips_files_take_every_edit() {
    take_every_edit("mips-linux-gnu", "qemu-mips");
}

/// Its relocations store the symbol index in a layout of their own.
fn mips64el_files_take_every_edit() {
    take_every_edit("mips64el-linux-gnuabi64", "qemu-mips64el");
}

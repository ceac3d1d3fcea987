//! What the shim asks of a machine, and that it runs on old and foreign ones.

use std::collections::BTreeSet;

use elfpatch_shim::Shim;
use goblin::elf::Elf;
use goblin::elf::header::EM_AARCH64;
use goblin::elf::program_header::PT_GNU_RELRO;
use goblin::elf::section_header::SHN_UNDEF;

use super::rig::{Rig, missing};
use crate::support::{Dir, repo, tool};

#[path = "../../shim/build/compile.rs"]
#[allow(dead_code, reason = "the build script uses all of it")]
mod compile;

tests![
    each_shim_is_small_and_exports_just_its_hooks,
    every_hook_works_on_glibc_2_17,
    every_hook_works_on_aarch64,
];

fn each_shim_is_small_and_exports_just_its_hooks() {
    for &shim in Shim::ALL {
        check_file(shim, shim.try_bytes().unwrap());
    }
}

fn every_hook_works_on_glibc_2_17() {
    let sysroot = Dir::new().tool("glibc-2.17-sysroot", [""; 0]).ok().stdout;
    let sysroot = sysroot.trim_end();
    let compiler =
        format!("cc --sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/lib64 -DO_TMPFILE=0");
    let mut rig = Rig::build(Shim::Rocm, Shim::Rocm.try_bytes().unwrap(), &compiler);
    rig.launcher = Some(tool("glibc-2.17-run"));
    try_every_hook(&rig);
}

fn every_hook_works_on_aarch64() {
    const CC: &str = "aarch64-linux-gnu-gcc";
    let (dir, qemu) = (Dir::new(), tool("qemu-aarch64"));
    let compiler = compile::Compiler {
        rustc: tool("aarch64-rustc").into(),
        target: "aarch64-unknown-linux-gnu".into(),
        linker: Some(tool(CC).into()),
    };
    compiler.build(&repo("shim"), dir.root()).unwrap();
    let bytes = dir.read(Shim::Rocm.soname());
    check_file(Shim::Rocm, &bytes);
    let mut rig = Rig::build(Shim::Rocm, &bytes, CC);
    rig.launcher = Some(qemu);
    try_every_hook(&rig);
}

fn check_file(shim: Shim, bytes: &[u8]) {
    let elf = Elf::parse(bytes).unwrap();
    // For RELRO, GNU ld pads the file to a page boundary, which is 64 KiB on AArch64.
    let limit = if elf.header.e_machine == EM_AARCH64 { 96_000 } else { 64_000 };
    assert!(bytes.len() <= limit, "{} bytes", bytes.len());
    assert!(elf.program_headers.iter().any(|header| header.p_type == PT_GNU_RELRO));
    assert_eq!(elf.soname, Some(shim.soname()));
    assert_eq!(elf.libraries, ["libdl.so.2", "libc.so.6"]);

    let exports = elf.dynsyms.iter().filter(|symbol| symbol.st_shndx != SHN_UNDEF as usize);
    let exports =
        exports.map(|symbol| &elf.dynstrtab[symbol.st_name]).filter(|name| !name.is_empty());
    let preload = format!("zmlx{shim}_preload");
    let hooks = shim.renames().iter().map(|&(_, hook)| hook).chain([preload.as_str()]);
    assert_eq!(BTreeSet::from_iter(exports), BTreeSet::from_iter(hooks));
    assert!(elf.verdef.is_none());

    for library in elf.verneed.as_ref().unwrap().iter() {
        for version in library.iter() {
            let name = &elf.dynstrtab[version.vna_name];
            let minor = name.strip_prefix("GLIBC_2.").and_then(|rest| rest.split('.').next());
            assert!(minor.unwrap().parse::<u32>().unwrap() <= 17, "{name}");
        }
    }
}

fn try_every_hook(rig: &Rig) {
    for path in ["root/lib/libx.so.1", "root/lib/liby.so.1", "torch/liby.so.1", "app/own/libown.so"]
    {
        rig.library(path);
    }
    rig.library("root/lib/libearly.so.1");
    rig.rules("preload libearly.so.1");
    rig.write("root/lib/rocblas/library/kernels", "text");
    rig.write("root/lib/hipblaslt/library/kernels", "");
    rig.write("echo", "#!/bin/sh\necho \"$@\"\n");
    rig.tool("install", ["-D", "echo", "root/bin/echo"]).ok();
    // The cross compilers have no libstdc++.
    let canonical = "struct path { const char *text; long rest[4]; }; char *strdup(const char *);
        struct path _ZNSt10filesystem9canonicalERKNS_7__cxx114pathE(const struct path *path) {
            return (struct path){strdup(path->text)};
        }";
    rig.write("canonical.c", canonical);
    rig.library_with("libstdc++.so", "canonical.c");
    let file = "/opt/rocm/lib/rocblas/library/kernels";
    let (script, answers): (Vec<_>, Vec<_>) = [
        ("noload libearly.so.1", "~/root/lib/libearly.so.1"),
        ("dlopen libx.so", "~/root/lib/libx.so.1"),
        ("dlmopen /opt/rocm/lib/libx.so.1", "~/root/lib/libx.so.1"),
        ("load ~/torch/liby.so.1 dlopen liby.so", "~/torch/liby.so.1"),
        // These two are right only if the hook jumps.
        ("dlmopen-base libown.so", "~/app/own/libown.so"),
        ("dlopen $ORIGIN/own/libown.so", "~/app/own/libown.so"),
        ("dlopen libnone.so", &missing("libnone.so")),
        ("getenv ROCBLAS_TENSILE_LIBPATH", "~/root/lib/rocblas/library"),
        ("secure_getenv HIPBLASLT_TENSILE_LIBPATH", "~/root/lib/hipblaslt/library"),
        (&format!("open {file}"), "text"),
        (&format!("open64 {file}"), "text"),
        (&format!("fopen {file}"), "text"),
        (&format!("fopen64 {file}"), "text"),
        ("create ~/new", "653"),
        ("execl /opt/rocm/bin/echo", "2 3 4 5 6 7 8 9 10"),
        ("load ~/libstdc++.so canonical /opt/rocm/bin/echo", "~/root/bin/echo"),
        ("dladdr -", "~/root/lib/libhipblaslt.so.0"),
        ("stack 262144", "0 1048576"),
        ("race libx.so", "16 threads were right"),
    ]
    .map(|(command, answer)| (command.to_owned(), answer.to_owned()))
    .into_iter()
    .unzip();
    let ran = rig.run_bare(&format!("load {} chdir / {}", rig.shim_path(), script.join(" ")));
    assert_eq!((ran.stdout, &*ran.stderr), (answers.join("\n") + "\n", ""));
}

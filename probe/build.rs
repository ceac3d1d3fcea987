//! Compiles the libraries that the crate embeds. One that is not written for the target is empty.

use std::path::PathBuf;
use std::{env, fs, io};

struct Library {
    name: &'static str,
    machines: &'static [&'static str],
    sources: &'static [&'static [&'static str]],
    flags: &'static [&'static str],
}

const WATCHED: &[&str] = &["x86_64-", "aarch64-"];
const SIMULATED: &[&str] = &["x86_64-"];

const AUDIT: &[&str] = &["event.c", "audit.c", "static_tls.c"];
const PRELOAD: &[&str] =
    &["event.c", "files.c", "environment.c", "exec.c", "shell.c", "mounts.c", "syscall.c"];
const GPU: &[&str] = &[
    "gpu/device.c",
    "gpu/drm.c",
    "gpu/kfd.c",
    "gpu/memory.c",
    "gpu/signals.c",
    "gpu/queues.c",
    "gpu/kernel_name.c",
];

const LIBRARIES: [Library; 4] = [
    Library {
        name: "audit.so",
        machines: WATCHED,
        sources: &[AUDIT],
        flags: &["-ffreestanding", "-Wl,-z,defs"],
    },
    Library {
        name: "preload.so",
        machines: WATCHED,
        sources: &[PRELOAD],
        flags: &["-l:libdl.so.2"],
    },
    Library {
        name: "audit-gpu.so",
        machines: SIMULATED,
        sources: &[AUDIT, &["hip.c"]],
        flags: &["-DSIMULATE", "-ffreestanding", "-Wl,-z,defs"],
    },
    Library {
        name: "preload-gpu.so",
        machines: SIMULATED,
        sources: &[PRELOAD, GPU],
        flags: &["-DSIMULATE", "-l:libdl.so.2", "-l:libpthread.so.0"],
    },
];

/// Without libc on the link line its functions get no version, so the libraries load into a
/// program of any glibc, older or newer than this machine's.
const FLAGS: &str = "-std=gnu11 -O2 -s -Wall -Wextra -shared -fPIC -fvisibility=hidden -nostdlib \
    -D_GNU_SOURCE -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS -fno-stack-protector \
    -fno-delete-null-pointer-checks -Wl,--no-as-needed,--build-id=none";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=c");
    let variable = |name| env::var(name).expect("cargo sets it");
    let (mut target, host) = (variable("TARGET"), variable("HOST"));
    // A static elfpatch still watches programs that run on glibc.
    if target.replace("-musl", "-gnu") == host {
        target = host;
    }
    let compiler = cc::Build::new().target(&target).no_default_flags(true).get_compiler();
    for Library { name, machines, sources, flags } in LIBRARIES {
        let output = PathBuf::from(variable("OUT_DIR")).join(name);
        if !target.ends_with("-linux-gnu") || !machines.iter().any(|m| target.starts_with(m)) {
            fs::write(output, [])?;
            continue;
        }
        let mut command = compiler.to_command();
        command.args(FLAGS.split_whitespace()).arg("-o").arg(output);
        let result = command
            .args(sources.concat().iter().map(|file| format!("c/{file}")))
            .args(flags)
            .output()?;
        let messages = String::from_utf8_lossy(&result.stderr);
        if !result.status.success() {
            return Err(io::Error::other(format!("{command:?}: {messages}")));
        }
        messages.lines().for_each(|line| println!("cargo::warning={line}"));
    }
    Ok(())
}

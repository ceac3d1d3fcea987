//! A random program or library that goes on running, however it is edited.
//!
//! Every library that an edit may name is a link to one provider, which is also preloaded. It
//! defines each name that an import may be given.

use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::soundness::judge::drop_section_headers;
use crate::support::{Dir, Run};

pub const SUBJECT: &str = "subject";
/// The provider defines `import_N`, which returns N, for each N below this.
pub const PROVIDED: usize = 8;
/// The subject is linked against the first, and takes its imports' versions from it.
pub const LIBRARIES: [&str; 5] =
    ["libfirst.so", "a.so", "liba.so", "libsecond.so.2", "libwith_a_much_longer_name.so.1.2.3"];

const OPTIONAL_FLAGS: &[&str] = &[
    "-Wl,-z,now",
    "-Wl,-z,norelro",
    "-Wl,-z,noseparate-code",
    "-Wl,-z,execstack",
    "-Wl,-z,max-page-size=0x10000",
    "-Wl,--build-id=none",
    "-Wl,--disable-new-dtags",
    "-Wl,-rpath,/nowhere/import_1",
    "-Wl,--version-script=subject.map",
    "-Wl,--no-as-needed -l:liba.so",
    "-fno-plt",
    "-g",
    "-s",
];

#[derive(Clone, Debug)]
pub struct Fixture {
    linker: &'static str,
    kind: &'static str,
    hash_style: &'static str,
    flags: Vec<&'static str>,
    versioned_imports: bool,
    section_headers: bool,
    /// The subject defines `export_N`, which returns N, for each N below this.
    pub exports: usize,
}

impl Fixture {
    pub fn any(linker: &'static str) -> impl Strategy<Value = Self> {
        (
            select(&["-shared", "-shared -Wl,-soname,subject", "-pie", "-no-pie"][..]),
            select(&["gnu", "sysv", "both"][..]),
            subsequence(OPTIONAL_FLAGS, 0..OPTIONAL_FLAGS.len()),
            any::<bool>(),
            prop::bool::weighted(0.8),
            prop_oneof![1..4usize, 4..150usize],
        )
            .prop_map(
                move |(kind, hash_style, flags, versioned_imports, section_headers, exports)| {
                    Self {
                        linker,
                        kind,
                        hash_style,
                        flags,
                        versioned_imports,
                        section_headers,
                        exports,
                    }
                },
            )
    }

    pub fn build(&self, dir: &Dir) {
        let Self { linker, kind, hash_style, .. } = self;
        dir.write("provider.c", functions("import", PROVIDED));
        dir.write("provider.map", "PROVIDER_1 { global: *; };");
        let versions =
            if self.versioned_imports { "-Wl,--version-script=provider.map" } else { "" };
        dir.cc("lib/provider", &format!("-shared -fPIC provider.c {versions}"));
        for name in LIBRARIES {
            symlink("provider", dir.path("lib").join(name)).unwrap();
        }

        dir.write("exports.c", functions("export", self.exports));
        dir.write("subject.map", "SUBJECT_1 { global: export_*; };");
        let sources = "@soundness/subject.c exports.c -Llib -l:libfirst.so -ldl";
        let layout = format!("-fuse-ld={linker} -Wl,--hash-style={hash_style}");
        let known = |flag: &&str| !(*linker == "gold" && flag.ends_with("separate-code"));
        let flags = self.flags.iter().copied().filter(known).collect::<Vec<_>>().join(" ");
        dir.cc(SUBJECT, &format!("{kind} -fPIC -rdynamic {sources} {layout} {flags}"));
        if self.is_library() {
            dir.cc("launcher", "-L. -l:subject -Wl,-rpath-link,lib");
        }
        if !self.section_headers {
            drop_section_headers(dir, SUBJECT);
        }
    }

    /// What the subject prints when it looks up these names.
    pub fn run(&self, dir: &Dir, names: &[String]) -> String {
        let program = if self.is_library() { "launcher" } else { SUBJECT };
        let environment = [("LD_LIBRARY_PATH", ".:lib"), ("LD_PRELOAD", "lib/provider")];
        dir.command(dir.path(program)).envs(environment).args(names).run().ok().stdout
    }

    fn is_library(&self) -> bool {
        self.kind.starts_with("-shared")
    }
}

fn functions(prefix: &str, count: usize) -> String {
    (0..count).map(|n| format!("int {prefix}_{n}(void) {{ return {n}; }}\n")).collect()
}

//! Small programs and libraries, and the comparison of `tree` with what the real loader does.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::json;
use crate::support::{Dir, ELFPATCH, Ran, Run};

/// Prints what was loaded, in order, but for itself and the vDSO.
const PROGRAM: &str = r#"
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>
static int print(struct dl_phdr_info *object, size_t size, void *seen) {
    const char *name = object->dlpi_name;
    if (++*(int *)seen > 1 && *name && strncmp(name, "linux-", 6)) puts(name);
    return 0;
}
int main(void) { int seen = 0; return dl_iterate_phdr(print, &seen); }
"#;

pub const RPATH: &str = "-Wl,--disable-new-dtags,-rpath,";
pub const RUNPATH: &str = "-Wl,--enable-new-dtags,-rpath,";

/// Builds a library whose soname is its file name. Libraries among `args` become DT_NEEDED.
pub fn library(dir: &Dir, path: &str, args: &str) {
    let soname = path.rsplit('/').next().unwrap();
    nameless_library(dir, path, &format!("-Wl,-soname,{soname} {args}"));
}

pub fn nameless_library(dir: &Dir, path: &str, args: &str) {
    dir.write("library.c", "void function(void) {}");
    dir.cc(path, &format!("-shared -nostdlib library.c -Wl,--no-as-needed {args}"));
}

pub fn program(dir: &Dir, path: &str, args: &str) {
    program_with(dir, "cc", path, args);
}

pub fn program_with(dir: &Dir, compiler: &str, path: &str, args: &str) {
    dir.write("program.c", PROGRAM);
    let flags = "-Wl,--no-as-needed,--allow-shlib-undefined";
    dir.compile(compiler, path, &format!("program.c {flags} {args}"));
}

/// `tree`'s answer, which the loader has borne out.
pub struct Agreed(Value);

/// Runs `./app` and `tree` with this LD_LIBRARY_PATH.
#[track_caller]
pub fn agree(dir: &Dir, library_path: &str) -> Agreed {
    let run = |program: &Path, args: &[&str]| {
        dir.command(program).args(args).env("LD_LIBRARY_PATH", library_path).run()
    };
    let tree = run(ELFPATCH.as_ref(), &["tree", "--json", "app"]);
    compare(&run(&dir.path("app"), &[]), &tree, |path| dir.path(path))
}

/// Both must load the same files in the same order, or both must fail.
#[track_caller]
pub fn compare(real: &Ran, tree: &Ran, to_host: impl Fn(&str) -> PathBuf) -> Agreed {
    assert_eq!(real.status.success(), tree.status.success(), "{real}\n{tree}");
    let answer = json(tree);
    assert_eq!(answer["complete"], real.status.success());
    if real.status.success() {
        // The loader lists itself where it is first needed, and `tree` where the kernel maps it.
        let is_library = |path: &&str| !path.rsplit('/').next().unwrap().starts_with("ld-");
        let objects = answer["objects"].as_array().unwrap()[1..].iter();
        let ours = objects.map(|object| object["path"].as_str().unwrap()).filter(is_library);
        let ours: Vec<_> =
            ours.map(|p| if p.starts_with('/') { p.into() } else { to_host(p) }).collect();
        let theirs: Vec<_> = real.stdout.lines().filter(is_library).map(&to_host).collect();
        assert_eq!(ours, theirs);
    }
    Agreed(answer)
}

impl Agreed {
    /// The last need of this name, in load order.
    #[track_caller]
    pub fn need(&self, name: &str) -> &Value {
        let objects = self.0["objects"].as_array().unwrap().iter();
        let mut needs = objects.flat_map(|object| object["dependencies"].as_array().unwrap());
        needs
            .rfind(|need| need["name"] == name)
            .unwrap_or_else(|| panic!("no {name}: {:#}", self.0))
    }

    /// Asserts that the library is found at a path with this ending, by this rule.
    #[track_caller]
    pub fn finds(&self, name: &str, ending: &str, reason: &str) -> &Self {
        let need = self.need(name);
        assert!(need["status"] == "found" && need["reason"] == reason, "{need:#}");
        assert!(need["path"].as_str().unwrap().ends_with(ending), "{need:#}");
        self
    }

    #[track_caller]
    pub fn lacks(&self, name: &str) -> &Self {
        assert_eq!(self.need(name)["status"], "missing");
        self
    }
}

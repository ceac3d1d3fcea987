//! The small program and library that these tests edit, and readelf's view of them.

use crate::support::{Dir, Ran};

/// What `program` prints until something is edited.
pub const UNEDITED: &str = "original 1 2 12 unset\n";
/// What it prints once the library's `getenv` reaches `libhook.so`.
pub const HOOKED: &str = "original 1 2 12 hooked\n";
/// An edit with several parts, none of which loads without the others.
pub const HOOK: &str =
    "edit --add-needed libhook.so --set-rpath $ORIGIN --rename-sym getenv hooked_getenv";

/// A directory with `program`, its `libsample.so`, and `libhook.so`.
pub fn sample() -> Dir {
    sample_linked_with("")
}

pub fn sample_linked_with(flags: &str) -> Dir {
    let dir = Dir::new();
    dir.cc(
        "libsample.so",
        &format!("-shared -fPIC @edit/library.c -Wl,-soname,libsample.so {flags}"),
    );
    dir.cc("libhook.so", "-shared -fPIC @edit/hook.c");
    dir.cc("program", "@edit/program.c libsample.so -Wl,-rpath,$ORIGIN");
    dir
}

impl Dir {
    /// Runs elfpatch with arguments that are split at spaces.
    #[track_caller]
    pub fn patch(&self, line: &str) -> Ran {
        self.elfpatch(line.split(' '))
    }

    /// Runs an edit twice. The second run must succeed too, and change nothing.
    #[track_caller]
    pub fn patch_twice(&self, edit: &str, file: &str) -> Ran {
        let first = self.patch(&format!("{edit} {file}")).ok();
        let bytes = self.read(file);
        self.patch(&format!("{edit} {file}")).ok();
        assert!(self.read(file) == bytes, "a second `{edit}` changed {file}");
        self.patch(&format!("check {file}")).ok();
        first
    }

    /// Runs an edit that must fail with `text`, and leave the file as it was.
    #[track_caller]
    pub fn refuses(&self, edit: &str, file: &str, text: &str) -> Ran {
        let bytes = self.read(file);
        let ran = self.patch(&format!("{edit} {file}")).fails(1, text);
        assert!(self.read(file) == bytes, "a failed `{edit}` changed {file}");
        ran
    }
}

#[track_caller]
pub fn output(dir: &Dir) -> String {
    dir.exec("program").ok().stdout
}

/// The loader that starts `program`.
pub fn interpreter(dir: &Dir) -> String {
    goblin::elf::Elf::parse(&dir.read("program")).unwrap().interpreter.unwrap().to_owned()
}

/// What readelf prints. It must have no complaint.
#[track_caller]
pub fn readelf(dir: &Dir, option: &str, file: &str) -> String {
    let ran = dir.tool("readelf", ["-W", option, file]).ok();
    assert!(ran.stderr.is_empty(), "{ran}");
    ran.stdout
}

/// The strings of the dynamic entries with this tag.
#[track_caller]
pub fn tagged(dir: &Dir, tag: &str, file: &str) -> Vec<String> {
    let table = readelf(dir, "-d", file);
    let lines = table.lines().filter(|line| line.contains(&format!("({tag})")));
    lines.map(|line| line.split_once('[').unwrap().1.trim_end_matches(']').to_owned()).collect()
}

/// The dynamic symbols' names, with their versions.
#[track_caller]
pub fn symbols(dir: &Dir, file: &str) -> Vec<String> {
    let table = readelf(dir, "--dyn-syms", file);
    table.lines().filter_map(|line| line.split_whitespace().nth(7)).map(str::to_owned).collect()
}

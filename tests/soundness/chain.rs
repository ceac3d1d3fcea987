//! A program and two libraries, built by any toolchain, that get every kind of edit.
//!
//! The edits move and rename the libraries and their symbols, so the program runs afterwards only
//! if each of them took effect and none did harm.

use std::fmt::Write;
use std::fs;

use super::greeter::GREETING;
use super::judge::{edit, longer_interpreter};
use super::readelf::Readelf;
use crate::support::{Dir, Ran};

const OUTPUT: &str = "value 432, data 5, tls 6, found 100\n";

/// The files as they are built.
pub const BUILT: [&str; 3] = ["old/libbase.so", "old/liblibrary.so", "program"];
/// The files after [`Chain::edit`].
pub const EDITED: [&str; 3] = ["new/libbase-moved.so.1", "new/liblibrary-moved.so.1", "program"];

#[derive(Clone, Copy)]
pub struct Toolchain<'a> {
    pub cc: &'a str,
    /// For every file.
    pub flags: &'a str,
    pub pie: bool,
    pub emulator: Option<&'a str>,
}

pub const HOST: Toolchain = Toolchain { cc: "cc", flags: "", pie: true, emulator: None };

pub struct Chain<'a> {
    pub dir: Dir,
    emulator: Option<&'a str>,
}

impl<'a> Chain<'a> {
    #[track_caller]
    pub fn build(Toolchain { cc, flags, pie, emulator }: Toolchain<'a>) -> Self {
        let dir = Dir::new();
        let [base, library, program] = BUILT;
        let build = |output, args: &str| dir.compile(cc, output, &format!("{flags} {args}"));
        let shared = |output, args| build(output, &format!("-shared -fPIC {args}"));
        shared(base, "@soundness/base.c -Xlinker --version-script -Xlinker @soundness/base.map");
        shared(library, "@soundness/library.c -Lold -lbase -Wl,-rpath,$ORIGIN");
        shared("new/libgreeter.so", "@soundness/greeter.c");
        let kind = if pie { "-fPIE -pie" } else { "-fno-PIE -no-pie" };
        let libraries = "-Lold -llibrary -Wl,--no-as-needed -lbase -ldl -Wl,-rpath,$ORIGIN/old";
        build(program, &format!("{kind} @soundness/program.c {libraries}"));

        let chain = Self { dir, emulator };
        assert_eq!(chain.run("export_").stdout, OUTPUT);
        chain
    }

    /// Edits the base library in one write, and the others one edit at a time.
    #[track_caller]
    pub fn edit(&self) {
        let dir = &self.dir;
        let [base, library, program] = EDITED;
        fs::rename(dir.path(BUILT[0]), dir.path(base)).unwrap();
        fs::rename(dir.path(BUILT[1]), dir.path(library)).unwrap();
        dir.write("base.map", renames(["base_pick", "base_data", "base_value"]));
        let imports = ["library_value", "library_data", "library_tls"];
        dir.write("program.map", renames(imports));
        dir.write("exports.map", renames((100..200).map(|number| format!("export_{number}"))));

        edit(dir, "edit --set-soname libbase-moved.so.1 --rename-map base.map", base);
        for command in [
            "set-soname liblibrary-moved.so.1",
            "replace-needed libbase.so libbase-moved.so.1",
            "rename-sym --map base.map",
            "rename-sym --map exports.map",
            "rename-sym --map program.map",
            "clear-version renamed_base_value",
            "rpath set --tag rpath /nowhere:$ORIGIN/../new",
            "rpath shrink",
        ] {
            edit(dir, command, library);
        }
        let interpreter = longer_interpreter(dir, program);
        for command in [
            "rpath remove",
            "remove-needed libbase.so",
            &format!("set-interpreter {interpreter}"),
            "add-needed --last libgreeter.so",
            "replace-needed liblibrary.so liblibrary-moved.so.1",
            "rpath add $ORIGIN/new",
            "rename-sym --map program.map",
            "execstack set",
        ] {
            edit(dir, command, program);
        }

        // The loader would not mind if these had not happened.
        let (library, program) = (Readelf::new(dir, library), Readelf::new(dir, program));
        assert_eq!(library.strings("SONAME"), ["liblibrary-moved.so.1"]);
        assert_eq!(library.strings("RPATH"), ["$ORIGIN/../new"]);
        assert_eq!(program.interpreter(), Some(interpreter));
        assert!(program.execstack());
        self.assert_runs_edited();
        self.run("export_").prints("found 0\n");
    }

    #[track_caller]
    pub fn assert_runs_edited(&self) {
        assert_eq!(self.run("renamed_export_").stdout, format!("{GREETING}{OUTPUT}"));
    }

    #[track_caller]
    fn run(&self, prefix: &str) -> Ran {
        let run = self.emulator.unwrap_or("env");
        self.dir.tool(run, ["./program", prefix]).ok()
    }
}

fn renames(names: impl IntoIterator<Item: std::fmt::Display>) -> String {
    names.into_iter().fold(String::new(), |mut map, name| {
        writeln!(map, "{name} renamed_{name}").unwrap();
        map
    })
}

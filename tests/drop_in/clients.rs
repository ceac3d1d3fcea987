//! Real wheel builders, with elfpatch as their patchelf. Each wheel must import after the libraries
//! that it was built against are gone.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs};

use super::link;
use crate::support::{Dir, Run, tool};

tests![auditwheel_repairs_a_wheel_that_imports, maturin_builds_a_wheel_that_imports];

/// An extension module, `demo`, written against the few stable names that it needs.
const MODULE: &str = r#"
int outer(void);
void *PyModule_Create2(void *, int);
int PyModule_AddIntConstant(void *, const char *, long);
static struct { long count; void *base[4]; const char *name, *doc; long size; void *rest[5]; }
    definition = { 1, { 0 }, "demo", 0, -1 };
void *make_module(void) {
    void *module = PyModule_Create2(&definition, 3);
    PyModule_AddIntConstant(module, "answer", outer());
    return module;
}
"#;

/// libouter needs a versioned symbol of libinner, so a repair renames and relinks both.
fn with_libraries() -> Dir {
    let dir = Dir::new();
    dir.write("inner.c", "int inner(void) { return 41; }");
    dir.write("versions", "INNER_1 { inner; };");
    dir.write("outer.c", "int inner(void); int outer(void) { return inner() + 1; }");
    dir.write("module.c", MODULE);
    let inner = "-shared -fPIC inner.c -Wl,-soname,libinner.so.1,--version-script,versions";
    dir.cc("system/libinner.so.1", inner);
    let outer =
        "-shared -fPIC outer.c system/libinner.so.1 -Wl,-soname,libouter.so.1,-rpath,$ORIGIN";
    dir.cc("system/libouter.so.1", outer);
    dir
}

/// The client, with a `patchelf` first on PATH that notes each call and passes it to our link.
fn client(dir: &Dir, name: &str) -> Command {
    let mut command = dir.command(tool(name));
    let script = "#!/bin/sh\necho \"$*\" >>\"$CALLS\"\nexec \"$LINK\" \"$@\"\n";
    fs::set_permissions(dir.write("noting/patchelf", script), Permissions::from_mode(0o755))
        .unwrap();
    command.env("CALLS", dir.path("calls")).env("LINK", link(dir));
    let path = format!("{}:{}", dir.path("noting").display(), env::var("PATH").unwrap());
    command.env("PATH", path).env("LD_LIBRARY_PATH", dir.path("system"));
    command
}

fn assert_wheel_imports(dir: &Dir) {
    let calls = String::from_utf8(dir.read("calls")).unwrap();
    assert!(calls.contains("--replace-needed libinner.so.1"), "{calls}");
    fs::remove_dir_all(dir.path("system")).unwrap();
    let wheel = fs::read_dir(dir.path("wheels")).unwrap().next().unwrap().unwrap().path();
    zip::ZipArchive::new(fs::File::open(wheel).unwrap())
        .unwrap()
        .extract(dir.path("site"))
        .unwrap();
    let mut python = dir.command(tool("python3"));
    python.env("PYTHONPATH", "site").args(["-c", "import demo; print(demo.answer)"]);
    assert_eq!(python.run().ok().stdout, "42\n");

    let grafted: Vec<_> = fs::read_dir(dir.path("site/demo.libs")).unwrap().flatten().collect();
    assert_eq!(grafted.len(), 2);
    for library in grafted {
        dir.elfpatch(["check".as_ref(), library.path().as_os_str()]).ok();
    }
}

fn auditwheel_repairs_a_wheel_that_imports() {
    let dir = with_libraries();
    let mut auditwheel = client(&dir, "auditwheel");
    let args =
        "-shared -fPIC -Dmake_module=PyInit_demo module.c -Wl,--no-as-needed system/libouter.so.1";
    dir.cc("plain/demo.abi3.so", args);
    let tag = format!("cp38-abi3-linux_{}", env::consts::ARCH);
    let info = "demo-1.0.dist-info";
    dir.write(
        format!("plain/{info}/METADATA"),
        "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
    );
    dir.write(
        format!("plain/{info}/WHEEL"),
        format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"),
    );
    dir.write(
        format!("plain/{info}/RECORD"),
        format!("demo.abi3.so,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"),
    );
    let wheel = format!("demo-1.0-{tag}.whl");
    dir.tool(
        "python3",
        ["-m", "zipfile", "-c", &wheel, "plain/demo.abi3.so", &format!("plain/{info}")],
    )
    .ok();

    auditwheel.args(["repair", "--strip", "-w", "wheels", &wheel]).run().ok();
    assert_wheel_imports(&dir);
}

fn maturin_builds_a_wheel_that_imports() {
    let dir = with_libraries();
    let mut maturin = client(&dir, "maturin");
    dir.cc("module.o", "-c -fPIC module.c");
    dir.write(
        "Cargo.toml",
        r#"package = { name = "demo", version = "1.0.0", edition = "2021" }
        lib = { path = "lib.rs", crate-type = ["cdylib"] }
        dependencies = { pyo3-ffi = { path = "ffi", features = ["abi3-py38", "extension-module"] } }
        workspace = {}"#,
    );
    // maturin takes a crate for an extension module by this dependency's name and features alone.
    dir.write(
        "ffi/Cargo.toml",
        r#"package = { name = "pyo3-ffi", version = "0.25.0", edition = "2021" }
        features = { abi3 = [], abi3-py38 = ["abi3"], extension-module = [] }"#,
    );
    dir.write("ffi/src/lib.rs", "");
    dir.write(
        "lib.rs",
        r#"extern "C" { fn make_module() -> *mut u8; }
        #[no_mangle] pub unsafe extern "C" fn PyInit_demo() -> *mut u8 { make_module() }"#,
    );
    let base = dir.root().display();
    let flags = format!("-Clink-arg={base}/module.o -Clink-arg={base}/system/libouter.so.1");
    maturin.env("RUSTFLAGS", flags).env("CARGO_TARGET_DIR", "target");
    maturin.args(["build", "--offline", "--auditwheel", "repair", "-o", "wheels"]).run().ok();
    assert_wheel_imports(&dir);
}

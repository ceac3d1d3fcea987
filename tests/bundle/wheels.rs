//! Bundles as wheels, judged by the real installers and by auditwheel.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::output::{call, snapshot};
use super::packages::{Package, library, library_from, program};
use crate::support::python::{INSTALLERS, install};
use crate::support::{Dir, ELFPATCH, Ran, Run, real_input, repo, tool};

tests![
    it_works_without_symlinks_once_installed,
    importing_it_serves_other_modules,
    a_programs_copy_finds_its_libraries_from_any_depth,
    the_name_comes_from_the_file_or_the_manifest,
    a_tag_is_refused_exactly_when_auditwheels_policy_forbids_it,
    cuda_bindings_compiles_with_the_wheels_nvrtc_and_headers,
    a_program_loads_only_what_it_links_and_an_import_loads_no_module,
    source_packages_keep_their_names_and_may_be_imported_first,
    the_wheel_may_have_the_name_of_a_package_in_it,
    wheels_that_share_an_empty_package_import_together,
    wheels_share_packages_at_any_depth_and_in_any_order,
    a_package_may_have_a_name_that_the_layout_knows,
    a_prefix_in_a_wheel_is_laid_out_and_its_package_imports,
    a_python_package_in_the_vendors_namespace_imports,
    code_beside_a_vendors_libraries_is_not_lost_silently,
    lib_keeps_the_code_of_each_wheel_that_is_replaced,
    entry_points_scripts_and_data_carry_over,
    requirements_carry_over_but_for_those_that_were_merged,
    the_tag_is_as_narrow_as_the_modules_abi,
    a_wheel_with_added_files_is_kept,
    an_earlier_wheel_is_no_source_of_the_next,
    each_bundle_preloads_its_own_though_equal_files_are_hard_links,
    a_package_that_lib_leaves_out_is_named_with_the_way_to_keep_it,
    a_merged_wheel_must_have_the_version_that_is_required,
];

const WHEEL: &str = "acme_rocm-1.0-py3-none-linux_x86_64.whl";

fn bundle(dir: &Dir, args: &str) -> Ran {
    dir.elfpatch(["bundle"].into_iter().chain(args.split_whitespace()))
}

/// Runs Python with no variables, and with `site` on its path.
fn python(dir: &Dir, site: &str, code: &str) -> Ran {
    let python = dir.tool("python3", ["-c", "import sys; print(sys.executable)"]).ok().stdout;
    let code = format!("import sys; sys.path.insert(0, '{site}')\n{code}");
    dir.command(python.trim_end()).env_clear().args(["-c", &code]).run()
}

fn it_works_without_symlinks_once_installed() {
    let dir = Dir::new();
    dir.sample_runtime("vendor");
    (Package::new().file("lib/libb.so.1.2", library(&dir, "libb.so.1", &[])))
        .symlink("lib/libb.so", "libb.so.1.2")
        .file("lib/liba.so.1", library(&dir, "liba.so.1", &["libb.so"]))
        .unpack(&dir, "vendor");
    let args = format!("--preset rocm --gfx gfx1100 --dev vendor -o {WHEEL}");
    bundle(&dir, &format!("{args} -j1")).ok();
    let first = dir.read(WHEEL);
    bundle(&dir, &format!("{args} -j8")).ok();
    assert!(dir.read(WHEEL) == first);
    fs::remove_dir_all(dir.path("vendor")).unwrap();
    dir.elfpatch(["check", WHEEL]).ok();
    dir.elfpatch(["why", WHEEL, "libb.so.1"]).ok().prints("lib/libb.so.1");
    dir.elfpatch(["show", "--gpu", WHEEL]).ok().prints("gfx1100");
    // It finds every library inside.
    dir.tool("auditwheel", ["show", WHEEL]).ok().prints("platform tag: \"manylinux_");

    for installer in INSTALLERS {
        install(&dir, installer, &[WHEEL]);
        let root = format!("{installer}/acme_rocm");
        python(&dir, installer, "import acme_rocm; print(acme_rocm.path)").ok().prints(&root);
        assert_eq!(dir.elfpatch(["check", &root]).ok().stderr, "");
        dir.exec(&format!("{root}/bin/sample")).ok().prints("launched gemm_gfx1100");
        assert_eq!(call(&dir, &format!("{root}/lib/libb.so"), "libb"), 1);
        let files = snapshot(&dir.path(&root));
        assert!(files.values().all(|state| !state.starts_with('>')));
        let is_large = |path: &&String| dir.path(&root).join(path).metadata().unwrap().len() > 4096;
        let libraries = files.keys().filter(|path| path.starts_with("lib/libb."));
        assert_eq!(Vec::from_iter(libraries.filter(is_large)), ["lib/libb.so.1"]);
    }
}

fn importing_it_serves_other_modules() {
    let dir = Dir::new();
    dir.write("liba.so.1", library(&dir, "liba.so.1", &[]));
    dir.write("module.so", library(&dir, "module.so", &["liba.so.1"]));
    let uses_module = "import ctypes; print(ctypes.CDLL('./module.so').module())";
    for preset in ["", "--preset rocm --gfx all", "--preset cuda"] {
        bundle(&dir, &format!("{preset} liba.so.1 -o {WHEEL}")).ok();
        install(&dir, "uv", &[WHEEL]);
        python(&dir, "uv", uses_module).fails(1, "liba.so.1: cannot open");
        python(&dir, "uv", &format!("import acme_rocm\n{uses_module}")).ok().prints("2\n");
    }
}

fn the_name_comes_from_the_file_or_the_manifest() {
    let dir = Dir::new();
    dir.write("liba.so.1", library(&dir, "liba.so.1", &[]));
    dir.write("m.toml", "version = 1\n[wheel]\nname = 'acme-rt'\nversion = '2.1rc1'\n");
    bundle(&dir, "m.toml liba.so.1 -o dist/any.whl").ok();
    install(&dir, "uv", &["dist/acme_rt-2.1rc1-py3-none-linux_x86_64.whl"]);
    let built = "b-3-7-py2.py3-none-manylinux_2_28_x86_64.linux_x86_64.whl";
    bundle(&dir, &format!("m.toml liba.so.1 -o {built}")).ok();
    install(&dir, "pip", &[built]);
    let tags = String::from_utf8(dir.read("pip/b-3.dist-info/WHEEL")).unwrap();
    assert!(tags.contains("Build: 7\n") && tags.matches("Tag: ").count() == 4, "{tags}");

    for name in
        ["x", "a.b-1-py3-none-any", "a-one-py3-none-any", "a-1-b-py3-none-any", "a-1-py3--any"]
    {
        bundle(&dir, &format!("liba.so.1 -o {name}.whl")).fails(2, "a wheel's name must be like");
    }
    for platform in ["any", "linux_aarch64"] {
        bundle(&dir, &format!("liba.so.1 -o a-1-py3-none-{platform}.whl"))
            .fails(1, "use linux_x86_64");
    }
    bundle(&dir, &format!("liba.so.1 --own-libc -o {WHEEL}")).fails(2, "drop --own-libc");
}

/// For each version at which auditwheel's policies differ, the oldest policy that allows it must be
/// the oldest tag that is accepted.
fn a_tag_is_refused_exactly_when_auditwheels_policy_forbids_it() {
    let dir = Dir::new();
    let file = dir.tool("manylinux-policy", [""; 0]).ok().stdout;
    let policies: Vec<Value> = serde_json::from_slice(&fs::read(file.trim_end()).unwrap()).unwrap();
    let mut policies = Vec::from_iter(policies.iter().filter_map(|policy| {
        let minor: u32 = policy["name"].as_str()?.strip_prefix("manylinux_2_")?.parse().ok()?;
        Some((minor, &policy["symbol_versions"]["x86_64"]))
    }));
    policies.sort_by_key(|policy| policy.0);
    let mut seen = BTreeSet::new();
    for (minor, allowed) in policies {
        for (series, soname) in [
            ("GLIBC", "libm.so.6"),
            ("GLIBCXX", "libstdc++.so.6"),
            ("CXXABI", "libstdc++.so.6"),
            ("GCC", "libgcc_s.so.1"),
            ("ZLIB", "libz.so.1"),
            ("LIBATOMIC", "libatomic.so.1"),
        ] {
            let versions = allowed[series].as_array().unwrap().iter().map(|v| v.as_str().unwrap());
            let mut new = Vec::from_iter(versions.filter(|v| seen.insert((series, *v))));
            new.sort_by_key(|v| Vec::from_iter(v.split('.').map(|n| n.parse::<u32>().ok())));
            for version in BTreeSet::from_iter([new.first(), new.last()].into_iter().flatten()) {
                let version = format!("{series}_{version}");
                dir.write("map", format!("{version} {{ f; }};"));
                let script = "-nostdlib -Wl,--version-script=map";
                dir.write("host.so", library_from(&dir, soname, &[], "void f(void) {}", script));
                let source = "void f(void), *g = f;";
                dir.write(
                    "liba.so",
                    library_from(&dir, "liba.so", &[], source, "-nostdlib host.so"),
                );
                let tag = |minor: u32| {
                    let name = format!("a-1-py3-none-manylinux_2_{minor}_x86_64.whl");
                    bundle(&dir, &format!("liba.so --host {soname} -o {name}"))
                };
                assert!(tag(minor).status.success(), "manylinux_2_{minor} allows {version}");
                // No policy is named for some releases of glibc, and their tags are valid all the same.
                if minor > 5 && series != "GLIBC" {
                    tag(minor - 1).fails(1, &format!("use manylinux_2_{minor}_x86_64 or"));
                } else if minor > 5 {
                    tag(5).fails(1, "which such a system may lack");
                }
            }
        }
    }
    assert!(seen.len() > 50);
}

fn cuda_bindings_compiles_with_the_wheels_nvrtc_and_headers() {
    let (dir, name) = (Dir::new(), "acme_cuda-1.0-py3-none-manylinux2014_x86_64.whl");
    let files = [real_input("nvrtc"), real_input("bindings")].map(|dir| fs::read_dir(dir).unwrap());
    let files = files.into_iter().flatten().map(|file| file.unwrap().path().display().to_string());
    let (nvidias, mut wheels): (Vec<_>, _) = files.partition(|file| file.contains("/nvidia_cuda_"));
    let args = ["bundle", "--preset", "cuda", "--include", "include", "-o", name];
    dir.elfpatch(args.into_iter().chain(nvidias.iter().map(String::as_str))).ok();
    wheels.push(name.into());
    install(&dir, "pip", &Vec::from_iter(wheels.iter().map(String::as_str)));
    let program = fs::read_to_string(repo("fixtures/python/compile.py")).unwrap();
    let lib = dir.path("pip/acme_cuda/lib");
    let loaded = format!("{0}/libnvrtc-builtins.so.12.6\n{0}/libnvrtc.so.12\n", lib.display());
    python(&dir, "pip", &program).ok().prints(".entry twice").prints(&loaded);
}

fn a_programs_copy_finds_its_libraries_from_any_depth() {
    let dir = Dir::new();
    (Package::new().file("lib/liba.so.1", library(&dir, "liba.so.1", &[])))
        .executable("libexec/deep/tool", program(&dir, &["liba.so.1"]))
        .symlink("bin/tool", "../libexec/deep/tool")
        .unpack(&dir, "vendor");
    bundle(&dir, &format!("--include bin --include libexec vendor -o {WHEEL}")).ok();
    install(&dir, "uv", &[WHEEL]);
    for path in ["bin/tool", "libexec/deep/tool"] {
        dir.exec(&format!("uv/acme_rocm/{path}")).ok().prints("1");
    }
}

/// A Python extension module whose `value` is what `liba` returns.
fn module(dir: &Dir, name: &str) -> Vec<u8> {
    // The head of a PyModuleDef is five words in the stable ABI.
    let source = format!(
        "void *PyModule_Create2(void *, int); int PyModule_AddIntConstant(void *, char *, long);
         int liba(void);
         static struct {{ long head[5]; char *name, *doc; long size, rest[5]; }}
             definition = {{ {{ 1 }}, \"{name}\", 0, -1 }};
         void *PyInit_{name}(void) {{
             void *module = PyModule_Create2(&definition, 3);
             PyModule_AddIntConstant(module, \"value\", liba());
             return module;
         }}"
    );
    library_from(dir, &format!("{name}.so"), &["liba.so.1"], &source, "")
}

/// Writes `NAME.whl`. `fields` are more lines of its METADATA.
fn source_wheel(dir: &Dir, name: &str, tag: &str, fields: &str, files: Package) {
    let info = format!("{name}-1.5.dist-info");
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.5\n{fields}");
    let wheel = format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}-linux_x86_64\n");
    let files = files.file(&format!("{info}/METADATA"), metadata);
    dir.write(format!("{name}.whl"), files.file(&format!("{info}/WHEEL"), wheel).zip());
}

fn with_liba() -> Dir {
    let dir = Dir::new();
    dir.write("liba.so.1", library(&dir, "liba.so.1", &[]));
    dir
}

fn a_program_loads_only_what_it_links_and_an_import_loads_no_module() {
    let dir = with_liba();
    let loud = |name: &str, more: &str| {
        let source = format!(
            "int puts(const char *);
             __attribute__((constructor)) static void c(void) {{ puts(\"{name} loaded\"); }} {more}"
        );
        library_from(&dir, name, &[], &source, "")
    };
    dir.write("tool.c", "#include <stdlib.h>\nint main(void) { return !!getenv(\"NO_SUCH\"); }");
    dir.cc("vendor/bin/tool", "tool.c");
    dir.write("vendor/lib/libloud.so.1", loud("libloud.so.1", ""));
    dir.write("vendor/lib/_m.so", loud("_m.so", "void PyInit__m(void) {}"));
    for preset in ["", "--preset rocm --gfx all", "--preset cuda"] {
        bundle(&dir, &format!("{preset} --include bin vendor -o {WHEEL}")).ok();
        install(&dir, "uv", &[WHEEL]);
        assert!(dir.path("uv/acme_rocm/lib/_m.so").exists());
        assert_eq!(dir.exec("uv/acme_rocm/bin/tool").ok().stdout, "");
        assert_eq!(python(&dir, "uv", "import acme_rocm").ok().stdout, "libloud.so.1 loaded\n");
    }

    // What only a program needs may clash with the rest, so the import leaves it to that program.
    let source = "int libloud(void) { return 1; }";
    dir.write("vendor/lib/libloud.so.1", loud("libloud.so.1", source));
    dir.write("vendor/lib/libmid.so.1", library(&dir, "libmid.so.1", &["libloud.so.1"]));
    dir.write("vendor/bin/tool", program(&dir, &["libmid.so.1"]));
    let args = "--preset rocm --gfx all --lib liba.so --include bin vendor liba.so.1";
    bundle(&dir, &format!("{args} -o {WHEEL}")).ok();
    install(&dir, "uv", &[WHEEL]);
    dir.exec("uv/acme_rocm/bin/tool").ok().prints("libloud.so.1 loaded");
    let code = "import acme_rocm, ctypes; print(ctypes.CDLL('liba.so.1').liba())";
    assert_eq!(python(&dir, "uv", code).ok().stdout, "1\n");
}

fn source_packages_keep_their_names_and_may_be_imported_first() {
    let dir = with_liba();
    let by_name = "import ctypes\nvalue = ctypes.CDLL('liba.so.1').liba()\n";
    let init = format!(
        "'The doc.'\n{by_name}import importlib.metadata as m\nversion = m.version('One')\nfrom . import sub"
    );
    let one = (Package::new().file("pkg/__init__.py", init))
        .file("pkg/sub.py", "import pkg")
        .file("pkg/__main__.py", "print('pkg ran')")
        .file("pkg/table.txt", "table")
        .file("pkg/_m.so", module(&dir, "_m"))
        .file("space/first/__init__.py", by_name)
        .file("space/data/table.txt", "shared table")
        .file("space/data/libb.so", library(&dir, "libb.so", &["liba.so.1"]))
        .file("old/__init__.py", "__path__ = __import__('pkgutil').extend_path(__path__, __name__)")
        .file("old/inner.py", by_name)
        .file("top.py", format!("{by_name}if __name__ == '__main__': print('top ran')"));
    source_wheel(&dir, "one", "py3-none", "", one);
    // It has a module of the same name as the first wheel's.
    let two = (Package::new().file("space/_m.so", module(&dir, "_m")))
        .file("_top.so", module(&dir, "_top"))
        .file("two-1.5.data/purelib/pure/__init__.py", by_name);
    source_wheel(&dir, "two", "py3-none", "", two);

    bundle(&dir, &format!("--preset rocm --gfx all liba.so.1 one.whl two.whl -o {WHEEL}")).ok();
    dir.elfpatch(["check", WHEEL]).ok();
    for installer in INSTALLERS {
        install(&dir, installer, &[WHEEL]);
        let prints = |code: &str, text: &str| python(&dir, installer, code).ok().prints(text);
        for name in "pkg pkg._m space.first space._m old.inner top _top pure".split(' ') {
            prints(
                &format!("import {name}; print({name}.value, {name}.__name__)"),
                &format!("1 {name}\n"),
            );
        }
        prints(
            "import pkg; print(pkg.__doc__, pkg.version, pkg.sub.pkg is pkg)",
            "The doc. 1.5 True",
        );
        prints(
            "import pkg, acme_rocm; print(pkg.__file__.startswith(str(acme_rocm.path)))",
            "True",
        );
        let files = "import ctypes; from importlib.resources import files\n";
        prints(&format!("{files}print((files('pkg') / 'table.txt').read_text())"), "table");
        prints(&format!("{files}print((files('space.data') / 'table.txt').read_text())"), "shared");
        prints(
            &format!("{files}print(ctypes.CDLL(str(files('space.data') / 'libb.so')).libb())"),
            "2",
        );
        for name in ["top", "pkg"] {
            let mut run = dir.command(tool("python3"));
            run.args(["-m", name]).env("PYTHONPATH", installer).run().ok().prints(" ran");
        }
        // Other wheels share the namespaces.
        dir.write(format!("{installer}/space/other.py"), "");
        dir.write(format!("{installer}/pkg/other.py"), "");
        dir.write("elsewhere/old/other.py", "");
        prints(
            "sys.path.append('elsewhere'); import space.other, pkg.other, old.other; print(1)",
            "1",
        );

        let root = format!("{installer}/acme_rocm");
        dir.elfpatch(["check", &root]).ok();
        dir.elfpatch(["why", &root, "pkg/sub.py"]).ok().prints("one");
        let python = dir.tool("python3", ["-c", "import sys; print(sys.executable)"]).ok().stdout;
        let mut run = dir.command(ELFPATCH);
        run.args(["run", &root, "--", python.trim_end(), "-c", "import pkg._m, space.first"]);
        run.env("PYTHONPATH", installer).run().ok().says("enough for this run");
    }
}

fn the_wheel_may_have_the_name_of_a_package_in_it() {
    let dir = with_liba();
    let files = (Package::new().file("pkg/__init__.py", "import friend\nfrom ._m import value"))
        .file("pkg/_m.so", module(&dir, "_m"))
        .file("friend.py", "import pkg\nvalue = 5");
    source_wheel(&dir, "pkg", "py3-none", "", files);
    let name = "pkg-1.5+gfx1100-py3-none-linux_x86_64.whl";
    bundle(&dir, &format!("liba.so.1 pkg.whl -o {name}")).ok();
    install(&dir, "uv", &[name]);
    for order in ["pkg, friend", "friend, pkg"] {
        let code = format!("import {order}; print(pkg.value, pkg.friend.value, pkg.path.name)");
        python(&dir, "uv", &code).ok().prints("1 5 pkg");
    }
    assert_eq!(dir.elfpatch(["check", "uv/pkg"]).ok().stderr, "");
}

fn wheels_that_share_an_empty_package_import_together() {
    let dir = with_liba();
    for name in ["one", "two", "plain"] {
        let files = Package::new()
            .file("acme/__init__.py", "# Copyright\n")
            .file(&format!("acme/{name}/__init__.py"), "from .inner import value")
            .file(&format!("acme/{name}/inner.py"), format!("value = '{name}'"));
        source_wheel(&dir, name, "py3-none", "", files);
    }
    let unpack = |wheel: &str| dir.tool("python3", ["-m", "zipfile", "-e", wheel, "site"]).ok();
    for name in ["one", "two"] {
        let wheel = format!("{name}_runtime-1.0-py3-none-linux_x86_64.whl");
        bundle(&dir, &format!("liba.so.1 {name}.whl -o {wheel}")).ok();
        unpack(&wheel);
    }
    let code = "import acme.one, acme.two; print(acme.one.value, acme.two.value)";
    python(&dir, "site", code).ok().prints("one two");
    unpack("plain.whl");
    python(&dir, "site", &format!("import acme.plain; {code}")).ok().prints("one two");
}

fn wheels_share_packages_at_any_depth_and_in_any_order() {
    let dir = Dir::new();
    let mut code = String::new();
    for name in ["one", "two", "plain"] {
        let soname = format!("lib{name}.so.1");
        dir.write(&soname, library(&dir, &soname, &[]));
        let mut files = (Package::new().file("acme/__init__.py", "'''Acme's\npackages.'''\n"))
            .file("acme/sub/__init__.py", "")
            .file("full/__init__.py", "shared = 1")
            .file("full/sub/__init__.py", "shared = 2");
        // Each module of a bundle needs that bundle's library to be loaded.
        let body = format!("import ctypes; ctypes.CDLL('{soname}')");
        let body = if name == "plain" { "" } else { &body };
        for package in ["acme", "acme/sub", "acme/sub/space", "full", "full/sub", "full/sub/space"]
        {
            files = files.file(&format!("{package}/{name}_module.py"), body);
            files = files.file(&format!("{package}/{name}/__init__.py"), body);
            let package = package.replace('/', ".");
            code += &format!("{package}.{name}_module {package}.{name} ");
        }
        source_wheel(&dir, name, "py3-none", "", files);
    }
    let [one, two] = ["one", "two"].map(|name| {
        let wheel = format!("{name}_runtime-1.0-py3-none-linux_x86_64.whl");
        bundle(&dir, &format!("lib{name}.so.1 {name}.whl -o {wheel}")).ok();
        wheel
    });
    // Each import is the first of its process.
    let import_each = |names: &str| {
        let program = format!(
            "import os
for name in '{names}'.split():
    if os.fork() == 0:
        __import__(name)
        os._exit(0)
    assert os.wait()[1] == 0, name"
        );
        python(&dir, "site", &program).ok();
    };
    let unpack = |wheel: &str| dir.tool("python3", ["-m", "zipfile", "-e", wheel, "site"]).ok();
    unpack("plain.whl");
    for order in [[&one, &two], [&two, &one]] {
        for wheel in order {
            unpack(wheel);
        }
        import_each(&code);
    }
    let other_is_unloaded = "import full.one; print('libtwo' in open('/proc/self/maps').read())";
    python(&dir, "site", other_is_unloaded).ok().prints("False");
    // An ordinary wheel overwrites the stubs of the packages that it shares.
    unpack("plain.whl");
    let in_empty = code.split(' ').filter(|name| name.starts_with("acme"));
    import_each(&Vec::from_iter(in_empty).join(" "));
}

fn a_package_may_have_a_name_that_the_layout_knows() {
    let dir = with_liba();
    let names = "usr opt lib bin share include lib64 local libexec core rocm llvm targets nvvm";
    let init = "from ._m import value\nfrom .sub import text";
    let sub = "import os; text = open(os.path.dirname(__file__) + '/table').read()";
    let extension = module(&dir, "_m");
    let mut files = Package::new().file("cuda/bindings/__init__.py", "value = 7");
    files = files.file("__init__.py", "raise SystemExit(1)");
    for name in names.split(' ') {
        let top = if name == "local" { "one-1.5.data/purelib/local" } else { name };
        files = (files.file(&format!("{top}/__init__.py"), init))
            .file(&format!("{top}/_m.abi3.so"), &extension)
            .file(&format!("{top}/sub/__init__.py"), sub)
            .file(&format!("{top}/sub/table"), name);
    }
    source_wheel(&dir, "one", "cp39-abi3", "", files);
    let wheel = "acme-1-cp39-abi3-linux_x86_64.whl";
    let code = format!(
        "for name in '{names}'.split():
    package = __import__(name)
    assert (package.value, package.text) == (1, name), name
import cuda.bindings; print(cuda.bindings.value)"
    );
    for preset in ["", "--preset rocm --gfx all", "--preset cuda"] {
        bundle(&dir, &format!("{preset} liba.so.1 one.whl -o {wheel}")).ok();
        install(&dir, "uv", &[wheel]);
        python(&dir, "uv", &code).ok().prints("7");
        dir.elfpatch(["check", "uv/acme"]).ok();
    }
}

fn a_prefix_in_a_wheel_is_laid_out_and_its_package_imports() {
    let dir = with_liba();
    let files = (Package::new().file("usr/lib64/liba.so.1", dir.read("liba.so.1")))
        .file("usr/include/a.h", "")
        .file("usr/share/gdb/a.py", "")
        .file("cuda/__init__.py", "")
        .file("cuda/include/b.h", "")
        .file("pkg/__init__.py", "import ctypes; print(ctypes.CDLL('liba.so.1').liba())");
    source_wheel(&dir, "one", "py3-none", "", files);
    bundle(&dir, &format!("--preset cuda --include include one.whl -o {WHEEL}")).ok();
    install(&dir, "uv", &[WHEEL]);
    python(&dir, "uv", "import pkg").ok().prints("1");
    for header in ["a.h", "b.h"] {
        assert!(dir.path(format!("uv/acme_rocm/include/{header}")).exists(), "{header}");
    }
    assert!(!dir.path("uv/usr").exists());
}

fn a_python_package_in_the_vendors_namespace_imports() {
    let dir = Dir::new();
    let runtime = (Package::new().file("nvidia/a/lib/liba.so.1", library(&dir, "liba.so.1", &[])))
        .file("nvidia/a/__init__.py", "# A licence");
    source_wheel(&dir, "nvidia_a", "py3-none", "", runtime);
    let files = (Package::new().file("nvidia/comp/__init__.py", "from ._m import value"))
        .file("nvidia/comp/_m.abi3.so", module(&dir, "_m"))
        .file("nvidia/comp/include/comp.h", "")
        .file("nvidia/pure/__init__.py", "value = 2")
        .file("frontend/__init__.py", "value = 3");
    source_wheel(&dir, "nvidia_comp", "cp39-abi3", "", files);
    let wheel = "acme-1-cp39-abi3-linux_x86_64.whl";
    bundle(&dir, &format!("--preset cuda nvidia_a.whl nvidia_comp.whl -o {wheel}")).ok();
    install(&dir, "uv", &[wheel]);
    let code = "from nvidia import comp, pure; import frontend as f
print(comp.value, pure.value, f.value)";
    python(&dir, "uv", code).ok().prints("1 2 3");
    assert!(dir.path("uv/acme/lib/liba.so.1").exists() && !dir.path("uv/nvidia/a").exists());
}

fn code_beside_a_vendors_libraries_is_not_lost_silently() {
    let dir = Dir::new();
    let files = (Package::new().file("nvidia/a/lib/liba.so.1", library(&dir, "liba.so.1", &[])))
        .file("nvidia/a/load.py", "value = 1");
    source_wheel(&dir, "nvidia_a", "py3-none", "", files);
    let args = format!("--preset cuda nvidia_a.whl -o {WHEEL}");
    bundle(&dir, &args).ok().says("cannot import nvidia/a/load.py");
    let ran = bundle(&dir, &format!("{args} --exclude nvidia/a/load.py")).ok();
    assert!(!ran.stderr.contains("warning"), "{ran}");
}

fn lib_keeps_the_code_of_each_wheel_that_is_replaced() {
    let dir = with_liba();
    let code = || Package::new().file("fw/__init__.py", "value = 3").file("top.py", "");
    let with_liba = || code().file("fw/lib/liba.so.1", dir.read("liba.so.1"));
    let with_both = || with_liba().file("fw/lib/libb.so.1", library(&dir, "libb.so.1", &[]));
    for (files, more, wheel) in [
        (code(), "liba.so.1", WHEEL),
        (with_liba(), "", WHEEL),
        (with_both(), "--include fw/__init__.py", WHEEL),
        (with_both(), "", "my_fw-1.5+gfx1100-py3-none-linux_x86_64.whl"),
    ] {
        source_wheel(&dir, "My_Fw", "py3-none", "", files);
        let ran = bundle(&dir, &format!("--lib liba.so.1 My_Fw.whl {more} -o {wheel}")).ok();
        assert!(!ran.stderr.contains("warning"), "{ran}");
        install(&dir, "uv", &[wheel]);
        python(&dir, "uv", "import fw, top; print(fw.value)").ok().prints("3");
    }
}

fn entry_points_scripts_and_data_carry_over() {
    let dir = with_liba();
    let points =
        "[console_scripts]\nhello = pkg:main\nlost = lost:main\n\n[acme.plugins]\nfirst = pkg\n";
    let files = (Package::new().file("pkg/__init__.py", "def main(): print('hello')"))
        .file("pkg/libplugin.so", library(&dir, "libplugin.so", &["liba.so.1"]))
        .file("lost.py", "")
        .file("one-1.5.data/scripts/script", "#!python\nimport pkg\npkg.main()")
        .executable("one-1.5.data/scripts/tool", program(&dir, &["liba.so.1"]))
        .file("one-1.5.data/data/share/acme/table", "table")
        .file("one-1.5.dist-info/entry_points.txt", points);
    source_wheel(&dir, "one", "py3-none", "", files);
    // The plugin is of no use without the package that loads it, so that comes along.
    let args = format!("--lib libplugin.so --exclude lost.py liba.so.1 one.whl -o {WHEEL}");
    bundle(&dir, &args).ok();
    for installer in INSTALLERS {
        install(&dir, installer, &[WHEEL]);
        for (command, output) in [("hello", "hello"), ("script", "hello"), ("tool", "1")] {
            let mut run = dir.command(dir.path(format!("{installer}/bin/{command}")));
            run.env("PYTHONPATH", installer).run().ok().prints(output);
        }
        assert!(!dir.path(format!("{installer}/bin/lost")).exists());
        assert_eq!(dir.read(format!("{installer}/share/acme/table")), b"table");
        let code = "from importlib.metadata import entry_points as e
print([point.load().__name__ for point in e(group='acme.plugins')])";
        python(&dir, installer, code).ok().prints("['pkg']");
    }

    let files = Package::new().file("two.py", "");
    let files = files.file("two-1.5.dist-info/entry_points.txt", "[acme.plugins]\nfirst = two");
    source_wheel(&dir, "two", "py3-none", "", files);
    let args = format!("liba.so.1 one.whl two.whl -o {WHEEL}");
    bundle(&dir, &args).fails(1, "both have the entry point first in [acme.plugins]");
    bundle(&dir, &format!("{args} --exclude two-1.5.dist-info/entry_points.txt")).ok();
}

fn requirements_carry_over_but_for_those_that_were_merged() {
    let dir = with_liba();
    let fields = "Requires-Python: >=3.8, <4\nProvides-Extra: plot\nRequires-Dist: Two.Part[fast] ==1.5\n\
        Requires-Dist: always >=1\nRequires-Dist: never;\n  sys_platform == 'win32'\n\
        Requires-Dist: plotter; extra == 'plot'\n\nRequires-Dist: description\n";
    source_wheel(&dir, "one", "py3-none", fields, Package::new().file("one.py", ""));
    let fields = "requires-python: >=3.9\r\nProvides-Extra: fast\r\nProvides-Extra: slow\r\n\
        Requires-Dist: quick; extra == 'fast'\r\nRequires-Dist: never; extra == 'slow'\r\n";
    source_wheel(&dir, "two_part", "py3-none", fields, Package::new().file("two.py", ""));
    for name in ["always", "plotter", "quick"] {
        let record = Package::new().file(&format!("{name}-1.5.dist-info/RECORD"), "");
        source_wheel(&dir, name, "py3-none", "", record);
        let file = format!("index/{name}-1.5-py3-none-linux_x86_64.whl");
        dir.write(file, dir.read(format!("{name}.whl")));
    }
    bundle(&dir, &format!("liba.so.1 one.whl two_part.whl -o {WHEEL}")).ok();
    let plot = format!("./{WHEEL}[plot]");
    let uv = ["pip", "install", "--no-config", "--cache-dir", "uv-cache"];
    for (installer, start, wheel, plots) in
        [("pip", &["install", "--isolated"][..], WHEEL, false), ("uv", &uv, &plot, true)]
    {
        let rest = ["--no-index", "--find-links", "index", "--target", installer, wheel];
        dir.tool(installer, start.iter().chain(&rest)).ok();
        let has = |name| dir.path(format!("{installer}/{name}-1.5.dist-info")).exists();
        assert_eq!([has("always"), has("quick"), has("plotter")], [true, true, plots]);
    }
    let metadata = String::from_utf8(dir.read("pip/acme_rocm-1.0.dist-info/METADATA")).unwrap();
    assert!(metadata.contains("Requires-Python: <4,>=3.8,>=3.9\n"), "{metadata}");

    // A wheel whose code is left out must still be installed, and its own needs are its own.
    bundle(&dir, &format!("--exclude two.py liba.so.1 one.whl two_part.whl -o {WHEEL}")).ok();
    install(&dir, "uv", &[WHEEL]);
    let metadata = String::from_utf8(dir.read("uv/acme_rocm-1.0.dist-info/METADATA")).unwrap();
    assert!(metadata.contains("Two.Part[fast] ==1.5") && !metadata.contains("quick"), "{metadata}");
}

fn the_tag_is_as_narrow_as_the_modules_abi() {
    let dir = with_liba();
    dir.write("m.toml", "version = 1\n[wheel]\nname = 'a'\nversion = '1'\n");
    let module = module(&dir, "_m");
    for (name, tag, suffixes) in [
        ("plain", "cp311-cp311", "so"),
        ("stable", "cp39-abi3", "abi3.so"),
        ("newer", "cp310-abi3", "abi3.so"),
        ("free", "py3-none", "cpython-313t-x86_64-linux-gnu.so"),
        ("both", "py3-none", "cpython-311-x86_64-linux-gnu.so cpython-312-x86_64-linux-gnu.so"),
    ] {
        let add = |files: Package, suffix| files.file(&format!("{name}/_m.{suffix}"), &module);
        source_wheel(&dir, name, tag, "", suffixes.split(' ').fold(Package::new(), add));
    }
    source_wheel(&dir, "pure", "cp311-cp311", "", Package::new().file("pure.py", ""));
    for (sources, widest, narrower, too_wide) in [
        ("pure.whl", "py3-none", "cp312-cp312", ""),
        ("plain.whl", "cp311-cp311", "cp311-cp311", "py3-none cp311-abi3 cp312-cp312"),
        ("stable.whl newer.whl", "cp310-abi3", "cp312-cp312", "cp39-abi3 cp313-cp313t"),
        ("stable.whl plain.whl", "cp311-cp311", "cp311-cp311", "cp39-abi3"),
        ("free.whl", "cp313-cp313t", "cp313-cp313t", "cp313-cp313"),
        ("both.whl", "cp311.cp312-cp311.cp312", "cp312-cp312", "py3-none"),
    ] {
        let to = |output: &str| bundle(&dir, &format!("m.toml liba.so.1 {sources} -o {output}"));
        to("dist/any.whl").ok();
        fs::remove_file(dir.path(format!("dist/a-1-{widest}-linux_x86_64.whl"))).unwrap();
        to(&format!("a-1-{narrower}-linux_x86_64.whl")).ok();
        for tag in too_wide.split_whitespace() {
            to(&format!("a-1-{tag}-linux_x86_64.whl")).fails(1, &format!("use {widest}"));
        }
    }
    bundle(&dir, "m.toml liba.so.1 plain.whl free.whl -o any.whl").fails(1, "no one Python");
}

fn a_wheel_with_added_files_is_kept() {
    let dir = with_liba();
    let files = Package::new().file("pkg/__init__.py", "");
    let files = files.file("one-1.5.dist-info/entry_points.txt", "[acme]\nfirst = pkg");
    source_wheel(&dir, "one", "py3-none", "", files);
    let args = format!("--sbom liba.so.1 one.whl -o {WHEEL}");
    for added in ["app.py", "acme_rocm/app.py", "pkg/app.py", "acme_rocm-1.0.dist-info/NOTICE"] {
        bundle(&dir, &format!("{args} --force")).ok();
        bundle(&dir, &args).ok();
        let add = format!(
            "import zipfile\nwith zipfile.ZipFile('{WHEEL}', 'a') as z: z.writestr('{added}', '')"
        );
        python(&dir, ".", &add).ok();
        let before = dir.read(WHEEL);
        bundle(&dir, &args).fails(1, &format!("it holds {added}, which is not part"));
        assert!(dir.read(WHEEL) == before);
    }
}

fn an_earlier_wheel_is_no_source_of_the_next() {
    let dir = Dir::new();
    dir.write("vendor/lib/liba.so.1", library(&dir, "liba.so.1", &[]));
    dir.write("m.toml", "version = 1\n[wheel]\nname = 'acme_rocm'\nversion = '1.0'\n");
    let wheel = format!("vendor/lib/{WHEEL}");
    bundle(&dir, "m.toml --include lib vendor -o vendor/lib/any.whl").ok();
    let first = dir.read(&wheel);
    // The second is what a wildcard gives.
    for sources in ["vendor".to_owned(), format!("vendor {wheel}")] {
        bundle(&dir, &format!("m.toml --include lib {sources} -o vendor/lib/any.whl")).ok();
        assert!(dir.read(&wheel) == first);
    }
}

fn each_bundle_preloads_its_own_though_equal_files_are_hard_links() {
    let dir = with_liba();
    dir.write("libb.so.1", library(&dir, "libb.so.1", &[]));
    let link_equal_files = "import os, pathlib
seen = {}
for file in [file for file in pathlib.Path('site').rglob('*') if file.is_file()]:
    first = seen.setdefault(file.read_bytes(), file)
    if first != file:
        file.unlink()
        os.link(first, file)";
    let by_name = "print(ctypes.CDLL('liba.so.1').liba(), ctypes.CDLL('libb.so.1').libb())";
    for (shim, flags) in [("rocm", "--gfx all"), ("cuda", "--patch"), ("cuda", "--unmodified")] {
        for name in ["a", "b"] {
            let args = format!("--preset {shim} {flags} lib{name}.so.1");
            let wheel = format!("{name}-1-py3-none-linux_x86_64.whl");
            bundle(&dir, &format!("{args} -o {wheel}")).ok();
            dir.tool("python3", ["-m", "zipfile", "-e", &wheel, "site"]).ok();
            let args = args.replace("--patch", "").replace("--unmodified", "");
            bundle(&dir, &format!("{args} --unmodified -o site/plain-{name}")).ok();
        }
        python(&dir, ".", link_equal_files).ok();
        let load = |name| format!("ctypes.CDLL('site/plain-{name}/lib/libzmlx{shim}.so.0')");
        for [first, second] in [["a", "b"], ["b", "a"]] {
            let imports = format!("import {first}, {second}");
            for start in [imports, format!("{}; {}", load(first), load(second))] {
                let ran = python(&dir, "site", &format!("import ctypes; {start}; {by_name}")).ok();
                assert_eq!((&*ran.stdout, &*ran.stderr), ("1 1\n", ""));
            }
        }
        fs::remove_dir_all(dir.path("site")).unwrap();
    }
}

fn a_package_that_lib_leaves_out_is_named_with_the_way_to_keep_it() {
    let dir = with_liba();
    let files = Package::new().file("fw/__init__.py", "def main(): pass").file("top.py", "");
    let files = files.file("fw/lib/libb.so.1", library(&dir, "libb.so.1", &[]));
    let files = files.file("fw-1.5.dist-info/entry_points.txt", "[console_scripts]\nfw = fw:main");
    source_wheel(&dir, "fw", "py3-none", "", files);
    let args = format!("--lib liba.so.1 liba.so.1 fw.whl -o {WHEEL}");
    let way_out = "--include fw --include top.py";
    bundle(&dir, &args).ok().says("lacks the Python code and the entry points of fw").says(way_out);
    // It leaves the original's names alone, so the two can be installed together.
    install(&dir, "uv", &[WHEEL]);
    assert!(!dir.path("uv/fw").exists() && !dir.path("uv/acme_rocm/lib/libb.so.1").exists());
    let ran = bundle(&dir, &format!("{args} {way_out}")).ok();
    assert!(!ran.stderr.contains("warning"), "{ran}");
    install(&dir, "uv", &[WHEEL]);
    python(&dir, "uv", "import fw, top").ok();
    assert!(dir.path("uv/bin/fw").exists());
}

fn a_merged_wheel_must_have_the_version_that_is_required() {
    let dir = with_liba();
    source_wheel(&dir, "two", "py3-none", "", Package::new().file("two.py", ""));
    let merge = |clauses: &str, flags: &str| {
        let fields = format!("Requires-Dist: two{clauses}\n");
        source_wheel(&dir, "one", "py3-none", &fields, Package::new().file("one.py", ""));
        bundle(&dir, &format!("{flags} liba.so.1 one.whl two.whl -o {WHEEL}"))
    };
    for clauses in ["", "==1.5.0", " (>=1,<1.10)", "[x]~=1.2", "==1.*", ">1.5rc1", "!=1.4.*"] {
        assert!(!merge(clauses, "").ok().stderr.contains("requires"));
    }
    for clauses in [">=5", "[x] (>=1, <1.5)", "~=1.4.0", "==2.*", "!=1.5", "==1.5.1"] {
        merge(clauses, "").fails(1, "but the source is two 1.5");
    }
    merge(">=5", "--allow-faults").ok().says("one requires `two>=5`");
    for marker in ["extra == 'x'", "python_version < '3.10'", "platform_machine == 'aarch64'"] {
        merge(&format!(">=5; {marker}"), "").ok().says("but the source is two 1.5");
    }
    let on_linux = ">=5; platform_system == 'Linux' and platform_machine == 'x86_64'";
    merge(on_linux, "").fails(1, "but the source is two 1.5");
}

//! The locks of Python's and conda's resolvers.

use crate::bundle::downloads::{bundle, requested, serve};
use crate::bundle::output::call;
use crate::bundle::packages::{Codec, Package, library, sha256};
use crate::support::{Dir, Run};

tests![
    a_pylock_gives_the_wheels_for_this_platform,
    an_explicit_conda_list_is_checked_by_its_hashes
];

fn a_pylock_gives_the_wheels_for_this_platform() {
    let dir = Dir::new();
    let wheel = |name: &str, needs| {
        let soname = format!("lib{name}.so.1");
        Package::new()
            .file(&format!("lib/{soname}"), library(&dir, &soname, needs))
            .wheel(name, "1")
    };
    let hip = wheel("hip", &[]);
    let blas = wheel("blas", &["libhip.so.1"]);
    dir.write("locks/wheels/hip-1-py3-none-any.whl", &hip);
    let tags = [
        "cp312-cp312-win_amd64",
        "cp312-cp312-manylinux_2_28_aarch64",
        "cp312-cp312-musllinux_1_2_x86_64",
        "cp312-cp312-manylinux_2_34_x86_64",
        "cp312-cp312-manylinux2014_x86_64.manylinux_2_17_x86_64",
        "cp313-cp313-manylinux_2_17_x86_64",
    ];
    let files = tags.map(|tags| format!("acme_blas-1-{tags}.whl"));
    let server = serve(files.iter().map(|file| (file.clone(), blas.clone())));
    let entry = |file: &String| {
        format!(
            "{{ url = '{}', hashes = {{ sha256 = '{}' }} }},\n",
            server.url(file),
            sha256(&blas)
        )
    };
    let lock = format!(
        "lock-version = '1.0'\ncreated-by = 'uv'\n\
         [[packages]]\nname = 'acme-blas'\nversion = '1'\ndependencies = [{{ name = 'hip' }}]\n\
         wheels = [\n{}]\n\
         [[packages]]\nname = 'hip'\nversion = '1'\nmarker = \"sys_platform == 'linux'\"\n\
         [[packages.wheels]]\npath = 'wheels/hip-1-py3-none-any.whl'\nhashes.sha256 = '{}'\n\
         [[packages]]\nname = 'hip'\nversion = '2'\nmarker = \"sys_platform == 'win32'\"\n\
         [[packages]]\nname = 'mine'\ndirectory = {{ path = '.' }}\n",
        String::from_iter(files.iter().map(entry)),
        sha256(&hip),
    );
    dir.write("locks/pylock.toml", &lock);
    let run = |args: &str| bundle(&dir, &format!("{args} -o out")).run();
    run("--lock locks/pylock.toml")
        .fails(1, "acme-blas has wheels for cp312, cp313")
        .says("--python");
    run("locks/pylock.toml --python 3.12").ok().says("no wheel of them for this platform: mine");
    assert_eq!(call(&dir, "out/lib/libblas.so.1", "libblas"), 2);
    assert_eq!(requested(&server), [files[4].as_str()]);

    run("--lock locks/pylock.toml --python 3.13 --package Acme_Blas").ok();
    assert_eq!(call(&dir, "out/lib/libblas.so.1", "libblas"), 2);
    run("--lock locks/pylock.toml --package hip==1").ok();
    assert!(!dir.path("out/lib/libblas.so.1").exists());
    run("--lock locks/pylock.toml --package hip==3").fails(1, "it has hip 1, not 3");
    run("--lock locks/pylock.toml --python 3.12 --package Acme_Blas==3")
        .fails(1, "it has Acme_Blas 1, not 3");
    run("--lock locks/pylock.toml --python 3.11")
        .fails(1, "acme-blas has wheels only for other Pythons than 3.11");
    run("--lock locks/pylock.toml --package mine").fails(1, "mine has no wheel for Linux");
    let with_source =
        lock.replace("dependencies =", "sdist = { path = 'a.tar.gz' }\ndependencies =");
    dir.write("locks/pylock.toml", with_source);
    run("--lock locks/pylock.toml --python 3.11").ok().says("platform: acme-blas, mine");
    run("--lock locks/pylock.toml --python 3.11 --package acme-blas").fails(1, "and Python 3.11");
    dir.write("locks/pylock.toml", lock.replace("hashes.sha256", "hashes.md5"));
    run("--lock locks/pylock.toml --package hip").fails(1, "hip's wheel has no sha256");
    dir.write("locks/pylock.toml", format!("requires-python = '>=3.13'\n{lock}"));
    run("--lock locks/pylock.toml --python 3.12").fails(1, "it is for Python >=3.13");
    dir.write("locks/pylock.toml", format!("environments = ['os_name == \"nt\"']\n{lock}"));
    run("--lock locks/pylock.toml --python 3.12").fails(1, "it is only for os_name");
    dir.write("locks/pylock.toml", lock.replace("'1.0'", "'2.0'"));
    run("--lock locks/pylock.toml").fails(1, "this elfpatch reads version 1");
}

fn an_explicit_conda_list_is_checked_by_its_hashes() {
    let dir = Dir::new();
    let package = |name: &str, needs| {
        let soname = format!("lib{name}.so.1");
        let files = Package::new().file(&format!("lib/{soname}"), library(&dir, &soname, needs));
        files
            .file("info/index.json", format!(r#"{{"name": "{name}", "version": "1"}}"#))
            .tar(Codec::Plain)
    };
    let hip = package("hip", &[]);
    let blas = package("blas", &["libhip.so.1"]);
    dir.write("hip", &hip);
    let md5 = dir.tool("md5sum", ["hip"]).ok().stdout[..32].to_owned();
    let files = ["hip-1-h0_0.tar.bz2", "acme-blas-1-h0_0.tar.bz2"];
    let server = serve([(files[0].into(), hip), (files[1].into(), blas.clone())]);
    let list = format!(
        "# platform: linux-64\r\n@EXPLICIT\r\n{}#{md5}\r\n\r\n{}#sha256:{}\r\n",
        server.url(files[0]),
        server.url(files[1]),
        sha256(&blas)
    );
    dir.write("env.txt", list.replace(&md5, &"0".repeat(32)));
    bundle(&dir, "--lock env.txt -o out").run().fails(1, &format!("its md5 is {md5}, not 000"));
    dir.write("env.txt", list.replace(&md5, ""));
    bundle(&dir, "--lock env.txt -o out").run().fails(1, "line 3: hip has no hash");

    dir.write("env.txt", &list);
    bundle(&dir, "env.txt -o out").run().ok();
    assert_eq!(call(&dir, "out/lib/libblas.so.1", "libblas"), 2);
    bundle(&dir, "--lock env.txt --offline -o out").run().ok().prints("up to date");
    bundle(&dir, "--lock env.txt --package hip -o out").run().ok();
    assert!(!dir.path("out/lib/libblas.so.1").exists());
}

//! Bundles as tarballs.

use std::fs;

use super::output::snapshot;
use super::packages::{Codec, Package};
use crate::support::{Dir, ELFPATCH, Ran, Run};

tests![
    each_kind_unpacks_to_the_directory_bundle,
    the_bytes_depend_only_on_the_sources_and_the_epoch,
    a_layer_has_its_directories_first_and_belongs_to_root,
    a_slash_or_a_directory_keeps_it_a_directory,
    only_a_bundle_is_replaced,
    a_tarball_with_added_files_is_kept,
    an_edited_or_extended_tarball_is_kept,
    an_output_is_never_its_own_source,
    a_source_of_the_same_name_makes_no_rerun,
    check_finds_damage_inside,
    a_directory_that_may_be_a_surprise_is_named,
];

fn bundle(dir: &Dir, args: &str) -> Ran {
    let args = format!("bundle --preset rocm --gfx gfx1100 --dev vendor {args}");
    dir.elfpatch(args.split(' '))
}

fn with_vendor() -> Dir {
    let dir = Dir::new();
    dir.sample_runtime("vendor");
    // A plain tar header holds 100 bytes of a name.
    dir.write(format!("vendor/include/{}.h", "long/".repeat(30) + "name"), "");
    dir
}

fn each_kind_unpacks_to_the_directory_bundle() {
    let dir = with_vendor();
    bundle(&dir, "-o plain").ok();
    for (name, magic) in [
        ("a.tar", &b"elfpatch"[..]),
        ("a.tar.gz", b"\x1f\x8b"),
        ("a.tar.xz", b"\xfd7z"),
        ("a.tar.zst", b"\x28\xb5"),
    ] {
        bundle(&dir, &format!("-o {name}")).ok();
        assert!(dir.read(name).starts_with(magic), "{name}");
        let to = format!("from {name}");
        fs::create_dir(dir.path(&to)).unwrap();
        dir.tool("tar", ["-xpf", name, "-C", &to]).ok();
        let [mut unpacked, mut plain] = [&to, "plain"].map(|root| snapshot(&dir.path(root)));
        unpacked.remove("");
        plain.remove("");
        assert_eq!(unpacked, plain);
        dir.exec(&format!("{to}/bin/sample")).ok().prints("launched gemm_gfx1100");
        dir.elfpatch(["check", name]).ok().prints(&format!("{name}: ok"));
        dir.elfpatch(["why", name, "librocblas.so.0"]).ok().prints("lib/librocblas.so.0\n");
        dir.elfpatch(["show", "--gpu", name]).ok().prints("gfx1100");
    }
}

fn the_bytes_depend_only_on_the_sources_and_the_epoch() {
    let dir = with_vendor();
    let make = |before: &str, args: &str| {
        let script = format!("{before} \"$0\" bundle --dev vendor -o a.tar.gz {args}");
        let mut shell = dir.command("sh");
        let ran = shell.args(["-c", &script, ELFPATCH]).env_remove("SOURCE_DATE_EPOCH").run();
        (ran, dir.read("a.tar.gz"))
    };
    let first = make("umask 077;", "-j1").1;
    assert!(make("touch -d 2001-01-01 vendor/lib/*; umask 0;", "-j8 --force").1 == first);
    make("SOURCE_DATE_EPOCH=1700000000", "").0.ok();
    let listing = dir.tool("tar", ["--utc", "-tvf", "a.tar.gz"]).ok().stdout;
    assert!(listing.lines().all(|line| line.contains(" 2023-11-14 22:13 ")), "{listing}");
    make("SOURCE_DATE_EPOCH=yesterday", "").0.fails(2, "give it a number of seconds");
}

fn a_layer_has_its_directories_first_and_belongs_to_root() {
    let dir = with_vendor();
    bundle(&dir, "-o a.tar --tar-prefix /opt/runtime/").ok();
    let listing = dir.tool("tar", ["--numeric-owner", "-tvf", "a.tar"]).ok().stdout;
    let mut seen = vec![""];
    for line in listing.lines() {
        let [_, owner, _, _, _, name, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            panic!()
        };
        let name = name.trim_end_matches('/');
        assert!(
            owner == "0/0" && seen.contains(&name.rsplit_once('/').unwrap_or_default().0),
            "{line}"
        );
        seen.push(name);
    }
    assert_eq!(seen[1..4], ["opt", "opt/runtime", "opt/runtime/elfpatch-bundle.json"]);
    dir.elfpatch(["check", "a.tar"]).ok();
    bundle(&dir, "-o a.tar --tar-prefix ../x").fails(2, "without `..`");
}

fn a_slash_or_a_directory_keeps_it_a_directory() {
    let dir = with_vendor();
    for name in ["a.tar.gz", "a.whl"] {
        bundle(&dir, &format!("-o {name}/")).ok();
        bundle(&dir, &format!("-o {name} --force")).ok();
        dir.exec(&format!("{name}/bin/sample")).ok();
        dir.elfpatch(["check", name]).ok();
    }
}

fn only_a_bundle_is_replaced() {
    let dir = with_vendor();
    let other = Package::new().file("thesis.tex", "mine").tar(Codec::Gzip);
    dir.write("a.tgz", &other);
    bundle(&dir, "-o a.tgz").fails(1, "a.tgz: it is not a bundle");
    assert!(dir.read("a.tgz") == other);
    dir.elfpatch(["check", "a.tgz"]).fails(1, "a.tgz");
    bundle(&dir, "-o a.tgz --force").ok();
    bundle(&dir, "-o a.tgz").ok();
}

fn check_finds_damage_inside() {
    let dir = with_vendor();
    bundle(&dir, "-o a.tar").ok();
    // GNU tar would lose the members in a last record that is not whole.
    assert_eq!(dir.read("a.tar").len() % 10240, 0);
    dir.tool("tar", ["--delete", "-f", "a.tar", "lib/libamd_comgr.so.0"]).ok();
    dir.elfpatch(["check", "a.tar"]).fails(1, "a.tar/lib/libamd_comgr.so.0");
}

fn a_directory_that_may_be_a_surprise_is_named() {
    let dir = with_vendor();
    for args in ["-o a.zip", "-o a.ZIP -n", "-o a.zip --each-gfx", "-o a.tar.lz4"] {
        bundle(&dir, args).fails(2, "bundle writes no such archive");
    }
    assert!(!dir.path("a.zip").exists());
    bundle(&dir, "-o b.zip/").ok();
    bundle(&dir, "-o b.zip").ok().prints("b.zip");
    bundle(&dir, "-o plain --tar-prefix opt").ok().says("--tar-prefix has no effect");
    bundle(&dir, "-o a.tar --each-gfx").fails(2, "--each-gfx writes directories");
    bundle(&dir, "-o a.tar").ok();
    dir.elfpatch(["run", "a.tar", "--", "true"]).fails(1, "unpack or install");
}

fn a_tarball_with_added_files_is_kept() {
    let dir = with_vendor();
    for added in ["app.py", "opt/lib/app.py", "opt/bin/sample"] {
        bundle(&dir, "-o a.tar --tar-prefix opt --force").ok();
        bundle(&dir, "-o a.tar --tar-prefix opt").ok();
        dir.write(added, "mine");
        dir.tool("tar", ["-rf", "a.tar", added]).ok();
        let before = dir.read("a.tar");
        bundle(&dir, "-o a.tar").fails(1, &format!("a.tar: it holds {added}, which is not part"));
        assert!(dir.read("a.tar") == before);
    }
}

fn an_edited_or_extended_tarball_is_kept() {
    let dir = with_vendor();
    dir.write("app.py", "mine");
    for (change, message) in [
        ("tar -cz app.py >>a.tar.gz", "--force"),
        (
            "mkdir x && tar -C x -xf a.tar.gz && echo >>x/bin/sample && tar -C x -czf a.tar.gz .",
            "bin/sample in it changed",
        ),
    ] {
        bundle(&dir, "-o a.tar.gz --force").ok();
        dir.tool("sh", ["-c", change]).ok();
        let before = dir.read("a.tar.gz");
        bundle(&dir, "-o a.tar.gz").fails(1, message);
        assert!(dir.read("a.tar.gz") == before);
    }
}

fn a_source_of_the_same_name_makes_no_rerun() {
    let dir = Dir::new();
    for name in ["a", "b"] {
        let package = Package::new().file(&format!("share/{name}"), "");
        package.unpack(&dir, &format!("{name}/v"));
        dir.write(format!("{name}/v.tar"), package.tar(Codec::Plain));
    }
    let run =
        |args: String| dir.elfpatch(format!("bundle --include share -o o.tar {args}").split(' '));
    for source in ["v", "v.tar"] {
        run(format!("a/{source}")).ok();
        run(format!("o.tar a/{source}")).ok();
        run(format!("o.tar b/{source}")).fails(1, "made from other files than these");
        dir.tool("tar", ["-tf", "o.tar"]).ok().prints("share/a");
    }
}

fn an_output_is_never_its_own_source() {
    let dir = with_vendor();
    bundle(&dir, "-o vendor/include/a.tar").ok();
    let first = dir.read("vendor/include/a.tar");
    bundle(&dir, "-o vendor/include/a.tar").ok();
    assert!(dir.read("vendor/include/a.tar") == first);

    let package = Package::new().file("include/only.h", "").tar(Codec::Plain);
    bundle(&dir, "-o out").ok();
    for (source, output) in [("only.tar", "./only.tar"), ("out/only.tar", "out")] {
        dir.write(source, &package);
        bundle(&dir, &format!("{source} -o {output} --force"))
            .fails(1, "would replace this source");
        assert!(dir.read(source) == package);
    }
    bundle(&dir, "out -o out --force").fails(1, "would replace this source");
}

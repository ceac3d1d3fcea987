//! `slim` on wheels, judged by the real installers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;

use super::fixture::Bundle;
use super::torch::{self, DROPPED, KEPT, LIBRARY, WHEEL, assert_is_slim, slim};
use crate::bundle::packages::Package;
use crate::support::python::{INSTALLERS, install};
use crate::support::{Dir, ELFPATCH, Run, repo, tool};

tests![
    pip_and_uv_install_it,
    members_that_do_not_change_are_not_compressed_again,
    the_bytes_do_not_depend_on_threads_or_place,
    a_local_version_renames_it,
    without_an_output_it_is_replaced,
    a_dry_run_writes_nothing,
    a_gpu_without_code_changes_nothing,
    a_library_that_cannot_be_slimmed_is_a_warning,
    only_the_changed_rows_of_the_record_are_rewritten,
    an_altered_member_gets_no_new_digest,
    more_members_than_a_plain_zip_can_count,
    misuse_and_damage_are_named,
];

/// Each member's mode, and its bytes as they are stored.
fn stored(dir: &Dir, wheel: &str) -> BTreeMap<String, (Option<u32>, Vec<u8>)> {
    let mut zip = zip::ZipArchive::new(File::open(dir.path(wheel)).unwrap()).unwrap();
    let count = zip.len();
    let member = |number| {
        let (mut member, mut bytes) = (zip.by_index_raw(number).unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        (String::from_utf8(member.name_raw().into()).unwrap(), (member.unix_mode(), bytes))
    };
    (0..count).map(member).collect()
}

fn pip_and_uv_install_it() {
    let dir = torch::wheel();
    let ran = slim(&dir, &format!("gfx1100 {WHEEL} -o dist/")).ok();
    let kinds = ["fat binaries", "kernel files", "kpack archives", "AOTriton images", "the ExtOp"];
    kinds.iter().fold(ran, |ran, kind| ran.prints(&format!("saved in {kind}")));
    assert_eq!(fs::read_dir(dir.path("dist")).unwrap().count(), 1);
    for installer in INSTALLERS {
        install(&dir, installer, &[&format!("dist/{WHEEL}")]);
        assert_is_slim(&dir, installer);
    }
}

fn members_that_do_not_change_are_not_compressed_again() {
    let dir = torch::wheel();
    let mut repack = dir.command(tool("python3"));
    repack.arg(repo("fixtures/python/repack.py")).arg(WHEEL).run().ok();
    slim(&dir, &format!("gfx1100 {WHEEL} -o new.whl")).ok();
    let [old, new] = [WHEEL, "new.whl"].map(|wheel| stored(&dir, wheel));
    for path in KEPT.iter().chain(&["torch/bin/tool", "torch/link", "torch/gfx90a/"]) {
        assert_eq!(new[*path], old[*path], "{path}");
    }
    assert_eq!(new[LIBRARY].0, old[LIBRARY].0);
    assert!(!new.contains_key("torch/lib/aotriton.images/amd-gfx90a/flash/"));
    dir.tool("unzip", ["-tq", "new.whl"]).ok();
}

fn the_bytes_do_not_depend_on_threads_or_place() {
    let dir = torch::tree();
    // It is deflated in several pieces.
    let large = Bundle::new(&["gfx1100", "gfx90a"], 1_300_000);
    dir.write("tree/torch/large.co", large.plain());
    torch::pack(&dir);
    for threads in ["1", "7"] {
        let mut command = dir.command(ELFPATCH);
        command.args(["slim", "--gfx", "gfx1100", WHEEL, "-o", threads]);
        command.env("RAYON_NUM_THREADS", threads).run().ok();
    }
    assert!(dir.read(format!("1/{WHEEL}")) == dir.read(format!("7/{WHEEL}")));
    install(&dir, "uv", &[&format!("7/{WHEEL}")]);
    let found = super::fixture::split_placeholders(&dir.read("uv/torch/large.co")).0;
    assert!(found == large.only(&["gfx1100"]).plain());
}

fn a_local_version_renames_it() {
    let dir = torch::tree();
    dir.write("tree/torch-2.0.data/purelib/extra.py", "");
    torch::pack(&dir);
    slim(&dir, &format!("gfx1100 {WHEEL} --local-version rocm")).ok();
    let labelled = WHEEL.replace("2.0", "2.0+rocm");
    slim(&dir, &format!("gfx1100 {labelled} --local-version gfx1100")).ok();
    let twice = WHEEL.replace("2.0", "2.0+rocm.gfx1100");
    slim(&dir, &format!("gfx1100 {twice} --local-version gfx1100")).ok().prints(&twice);
    for installer in INSTALLERS {
        install(&dir, installer, &[&twice]);
        let metadata = dir.read(format!("{installer}/torch-2.0+rocm.gfx1100.dist-info/METADATA"));
        assert!(metadata.ends_with(b"\nVersion: 2.0+rocm.gfx1100\n"));
        assert!(dir.path(installer).join("extra.py").exists());
    }
}

fn without_an_output_it_is_replaced() {
    let dir = torch::wheel();
    let before = dir.read(WHEEL);
    fs::hard_link(dir.path(WHEEL), dir.path("cached")).unwrap();
    slim(&dir, &format!("gfx1100 {WHEEL}")).ok();
    let after = dir.read(WHEEL);
    assert!(after.len() < before.len() / 2 && dir.read("cached") == before);
    slim(&dir, &format!("gfx1100 {WHEEL}")).ok().prints("nothing to drop");
    slim(&dir, &format!("gfx1100 {WHEEL} -o again")).ok().prints("nothing to drop");
    assert!(dir.read(WHEEL) == after && dir.read(format!("again/{WHEEL}")) == after);
    assert!(
        !dir.elfpatch(["show", "--gpu", WHEEL]).ok().prints("gfx1100").stdout.contains("gfx1030")
    );
}

fn a_dry_run_writes_nothing() {
    let dir = torch::wheel();
    let ran = slim(&dir, &format!("gfx1100 {WHEEL} -o dist --dry-run")).ok();
    let ran = ran.prints(&format!("cut     {LIBRARY}\n")).prints("this is a dry run");
    DROPPED.iter().fold(ran, |ran, path| ran.prints(&format!("delete  {path}\n")));
    assert!(!dir.path("dist").exists());
}

fn a_gpu_without_code_changes_nothing() {
    let dir = torch::wheel();
    let before = dir.read(WHEEL);
    slim(&dir, &format!("gfx1100,gfx942 {WHEEL}")).fails(1, "no code for gfx942 (it has gfx");
    assert!(dir.read(WHEEL) == before && !dir.path(format!(".{WHEEL}.elfpatch-tmp")).exists());
}

fn a_library_that_cannot_be_slimmed_is_a_warning() {
    let dir = torch::tree();
    let mut broken = dir.read("libgpu.so");
    let bundle = broken.windows(9).position(|bytes| bytes == b"__CLANG_O").unwrap();
    broken[bundle + 24..][..8].fill(0x7f);
    dir.write("tree/torch/lib/libbroken.so", &broken);
    torch::pack(&dir);
    slim(&dir, &format!("gfx1100 {WHEEL}")).ok().says("torch/lib/libbroken.so: not slimmed: ");
    install(&dir, "uv", &[WHEEL]);
    assert!(dir.read("uv/torch/lib/libbroken.so") == broken);
    assert_is_slim(&dir, "uv");
}

/// A wheel of `package`, with a kernel file to keep, one to drop, and this RECORD.
fn small_wheel(dir: &Dir, package: Package, record: &str) {
    let package = package.file("a/b_gfx1100.kpack", "").file("a/b_gfx90a.kpack", "");
    dir.write("a.whl", package.file("a-1.dist-info/RECORD", record).zip());
}

fn only_the_changed_rows_of_the_record_are_rewritten() {
    let dir = Dir::new();
    let package = Package::new().file("a/new", "1").file("a/grown", "12").file("a/bare", "3");
    let kept = "a/grown,sha256=x,1\r\na/bare,,\r\na/gone,sha256=y,1\r\n\r\nnonsense";
    let record = &format!("a/b_gfx90a.kpack,sha256=z,0\r\n{kept}");
    small_wheel(&dir, package.file("a-1.dist-info/RECORD.jws", "{}"), record);
    slim(&dir, "gfx1100 a.whl").ok();
    dir.tool("python3", ["-m", "zipfile", "-e", "a.whl", "site"]).ok();
    assert_eq!(dir.read("site/a-1.dist-info/RECORD"), kept.as_bytes());
    assert!(!dir.path("site/a-1.dist-info/RECORD.jws").exists());
}

fn an_altered_member_gets_no_new_digest() {
    let dir = torch::wheel();
    let record = format!("a/libgpu.so,sha256={},1\n", "A".repeat(43));
    small_wheel(&dir, Package::new().file("a/libgpu.so", dir.read("libgpu.so")), &record);
    let before = dir.read("a.whl");
    slim(&dir, "gfx1100 a.whl").fails(1, "a.whl: its member a/libgpu.so does not match its digest");
    assert!(dir.read("a.whl") == before);
}

fn more_members_than_a_plain_zip_can_count() {
    let dir = Dir::new();
    // Python writes them, since an unoptimised `zip` crate would take long.
    let script = "import zipfile\nwith zipfile.ZipFile('a.whl', 'a') as z:\n \
        for n in range(65536): z.writestr(f'd/{n}/', '')";
    small_wheel(&dir, Package::new(), "");
    dir.tool("python3", ["-c", script]).ok();
    slim(&dir, "gfx1100 a.whl").ok().prints("kpack archives");
    dir.tool("unzip", ["-Zh", "a.whl"]).ok().prints("number of entries: 65538");
}

fn misuse_and_damage_are_named() {
    let dir = torch::wheel();
    let wheel = dir.read(WHEEL);
    dir.write(format!("other/{WHEEL}"), &wheel);
    dir.write("cut.whl", &wheel[..wheel.len() / 2]);
    dir.write("plain.whl", Package::new().file("b_gfx1100.kpack", "").zip());
    for (args, code, message) in [
        (format!("{WHEEL} cut.whl"), 1, "cut.whl: it is truncated"),
        (format!("{WHEEL} plain.whl"), 1, "plain.whl: it is not a wheel"),
        (format!("{WHEEL} absent.whl"), 1, "absent.whl"),
        (format!("{WHEEL} absent"), 1, "absent: no such file"),
        (format!("gfx90a {WHEEL}"), 1, "write --gfx gfx1100,gfx90a"),
        ("other".into(), 1, "name them, as in other/torch-2.0"),
        ("libgpu.so -o new/".into(), 1, "add the name of the file"),
        (format!("{WHEEL} other/{WHEEL} -o dist"), 2, "would both become"),
        (format!("{WHEEL} other/{WHEEL} -o one.whl"), 2, "name a directory"),
        (format!("{WHEEL} --local-version a-b"), 2, "only letters and digits"),
        ("plain.whl --local-version a".into(), 2, "its full name"),
        (format!("{WHEEL} -o ."), 2, "the output is an input"),
        (format!("{WHEEL} -o other/../{WHEEL}"), 2, "the output is an input"),
        ("tree -o dist".into(), 2, "slimmed in place"),
    ] {
        slim(&dir, &format!("gfx1100 {args}")).fails(code, message);
        assert!(dir.read(WHEEL) == wheel, "{args}");
    }
}

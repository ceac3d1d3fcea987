//! RPMs from the real `rpmbuild`, and conda packages.

use std::fs;

use serde_json::{Value, json};

use super::output::{assert_no_output, bundle, call, listing, record};
use super::packages::{Codec, Package, library, library_from, sha256};
use crate::support::Dir;

tests![
    an_rpm_of_any_payload_gives_its_files_links_and_name,
    a_conda_package_gives_its_name_its_licence_and_a_usable_prefix,
    a_cut_or_damaged_package_is_refused,
    damage_that_no_stream_notices_is_caught_by_an_rpms_digests,
    damage_that_no_stream_notices_is_caught_by_a_debs_md5sums,
    a_wheel_must_match_its_record,
    a_conda_package_must_match_its_list_of_paths,
    the_bill_of_materials_has_their_package_urls,
    the_bill_of_materials_of_an_environment_has_the_owners_of_its_files,
];

const SPEC: &str = "Name: acme-runtime
Version: 6.4.1
Release: 83.el9
Summary: A made-up runtime
License: MIT
Vendor: Red Hat, Inc.
Epoch: 2
AutoReqProv: no
%description
%install
cp -a %{tree}/. %{buildroot}
%files
/opt/rocm-6.4.1
%ghost /var/log/acme
";

fn rpm(dir: &Dir, payload: &str) {
    if !dir.path("tree").exists() {
        (Package::new().executable("lib/liba.so.1.0", library(dir, "liba.so.1", &["libb.so.1"])))
            .symlink("lib/liba.so.1", "liba.so.1.0")
            .executable("store/b", library(dir, "libb.so.1", &[]))
            .hard_link("lib/libb.so.1", "store/b")
            .file("share/empty", "")
            .file("share/doc/acme/LICENSE.md", "MIT")
            .unpack(dir, "tree/opt/rocm-6.4.1");
    }
    dir.write("acme.spec", SPEC);
    let root = dir.root().display();
    let macros = [
        format!("_topdir {root}/rpm"),
        format!("_dbpath {root}/rpm/db"),
        format!("_rpmdir {root}"),
        format!("tree {root}/tree"),
        format!("_binary_payload {payload}"),
        "_rpmfilename acme.rpm".to_owned(),
        "__os_install_post %{nil}".to_owned(),
        "_build_id_links none".to_owned(),
        "__check_files %{nil}".to_owned(),
    ];
    let defines = macros.iter().flat_map(|text| ["--define", text]);
    dir.tool("rpmbuild", defines.chain(["-bb", "acme.spec"])).ok();
}

fn an_rpm_of_any_payload_gives_its_files_links_and_name() {
    let dir = Dir::new();
    for payload in ["w9.gzdio", "w2.xzdio", "w3.zstdio", "w9.bzdio", "w.ufdio"] {
        rpm(&dir, payload);
        bundle(&dir, "--preset rocm --gfx none --lib liba.so --include share/empty acme.rpm").ok();
        let files = "lib/liba.so.1 lib/libb.so.1 lib/libzmlxrocm.so.0 lib/zmlxrocm.rules share/empty share/licenses/acme-runtime/LICENSE.md";
        assert_eq!(listing(&dir), files, "{payload}");
        assert_eq!(call(&dir, "out/lib/liba.so.1", "liba"), 2);
        let input = &record(&dir)["inputs"][0];
        assert_eq!([&input["package"], &input["version"]], ["acme-runtime", "6.4.1-83.el9"]);
    }
    rpm(&dir, "w6.lzdio");
    bundle(&dir, "acme.rpm").fails(1, "acme.rpm: elfpatch cannot read an LZMA payload");
}

/// Writes one package as `a.conda`, and returns its metadata and its files.
fn conda(dir: &Dir) -> Package {
    let placeholder = format!("/build/_h_env{}", "_placehold".repeat(20));
    let source = format!(
        "#include <stdio.h>\nint f(void) {{ return fopen(\"{placeholder}/share/acme/table\", \"r\") != 0; }}"
    );
    let entry =
        |path, mode| json!({ "_path": path, "prefix_placeholder": placeholder, "file_mode": mode });
    let paths =
        json!({ "paths": [entry("lib/liba.so.1", "binary"), entry("share/acme/table", "text")] });
    let index = json!({ "name": "acme", "version": "6.3.3", "license": "MIT",
        "build": "h0_1", "subdir": "linux-64" });
    let add_info = |to: Package| {
        (to.file("info/index.json", index.to_string()).file("info/paths.json", paths.to_string()))
            .file("info/licenses/LICENSE.txt", "MIT")
            .file("info/recipe/build.sh", "")
    };
    let files = (Package::new()
        .file("lib/liba.so.1", library_from(dir, "liba.so.1", &[], &source, "")))
    .file("share/acme/table", format!("root={placeholder}\n"));
    let mut zip = zip::ZipWriter::new(fs::File::create(dir.path("a.conda")).unwrap());
    for (name, bytes) in [
        ("metadata.json", br#"{"conda_pkg_format_version": 2}"#.to_vec()),
        ("pkg-acme-6.3.3-0.tar.zst", files.tar(Codec::Zstd)),
        ("info-acme-6.3.3-0.tar.zst", add_info(Package::new()).tar(Codec::Zstd)),
    ] {
        let stored = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored);
        zip.start_file(name, stored).unwrap();
        std::io::Write::write_all(&mut zip, &bytes).unwrap();
    }
    zip.finish().unwrap();
    add_info(files)
}

fn a_conda_package_gives_its_name_its_licence_and_a_usable_prefix() {
    let dir = Dir::new();
    let older = conda(&dir).tar(Codec::Plain);
    dir.write("a.tar", older);
    dir.tool("bzip2", ["a.tar"]).ok();
    for package in ["a.conda", "a.tar.bz2"] {
        bundle(&dir, &format!("--preset rocm --gfx none --include share {package}")).ok();
        assert_eq!(
            listing(&dir),
            "lib/liba.so.1 lib/libzmlxrocm.so.0 lib/zmlxrocm.rules share/acme/table share/licenses/acme/LICENSE.txt"
        );
        assert_eq!(call(&dir, "out/lib/liba.so.1", "f"), 1);
        assert_eq!(dir.read("out/share/acme/table"), b"root=/opt/rocm\n");
        let input = &record(&dir)["inputs"][0];
        assert_eq!([&input["package"], &input["version"]], ["acme", "6.3.3"]);
    }
    bundle(&dir, "--include share a.conda").ok();
    assert_eq!(call(&dir, "out/lib/liba.so.1", "f"), 1);
    bundle(&dir, "--unmodified a.conda").ok().says("that its conda package was built in");
}

fn a_cut_or_damaged_package_is_refused() {
    let dir = Dir::new();
    conda(&dir);
    rpm(&dir, "w2.xzdio");
    for name in ["a.conda", "acme.rpm"] {
        let whole = dir.read(name);
        let mut flipped = whole.clone();
        flipped[if name == "a.conda" { 600 } else { whole.len() - 600 }] ^= 0x55;
        for bytes in
            [&whole[..100], &whole[..whole.len() / 2], &whole[..whole.len() - 30], &flipped]
        {
            dir.write(name, bytes);
            bundle(&dir, name).fails(1, &format!("{name}: it is truncated or damaged"));
            assert_no_output(&dir);
        }
    }
}

/// `bytes` with `new` written over the first `old`.
fn overwritten(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    bytes[at..][..new.len()].copy_from_slice(new);
    bytes
}

fn damage_that_no_stream_notices_is_caught_by_an_rpms_digests() {
    let dir = Dir::new();
    rpm(&dir, "w.ufdio");
    let refuses = |bytes: &[u8], part: &str| {
        dir.write("bad.rpm", bytes);
        bundle(&dir, "bad.rpm").fails(1, &format!("{part} does not match its digest"));
        assert_no_output(&dir);
    };
    refuses(&overwritten(dir.read("acme.rpm"), b"A made-up", b"B"), "its header");
    let mut damaged = overwritten(dir.read("acme.rpm"), b"GCC: (", b"H");
    refuses(&damaged, "its payload");

    // An older RPM has fewer digests. A row of a header starts with a tag and a type.
    let without = |bytes: Vec<u8>, tag: u32, kind: u32| {
        overwritten(bytes, &[tag.to_be_bytes(), kind.to_be_bytes()].concat(), &[0, 0, 0, 99])
    };
    damaged = without(without(damaged, 273, 6), 5092, 8);
    refuses(&damaged, "its header or payload");
    dir.write("bad.rpm", without(damaged, 1004, 7));
    bundle(&dir, "bad.rpm").fails(1, "member opt/rocm-6.4.1/").says("does not match its digest");

    // A file that changed while it was packed, in a stream that has a checksum.
    rpm(&dir, "w9.gzdio");
    let mut altered = overwritten(dir.read("acme.rpm"), sha256(b"MIT").as_bytes(), b"00");
    altered = without(without(altered, 273, 6), 1004, 7);
    refuses(&altered, "LICENSE.md");
}

fn damage_that_no_stream_notices_is_caught_by_a_debs_md5sums() {
    let dir = Dir::new();
    let path = "usr/lib/liba.so.1";
    dir.write(path, library(&dir, "liba.so.1", &[]));
    let metadata = (Package::new().file("control", "Package: a\n"))
        .file("md5sums", dir.tool("md5sum", [path]).ok().stdout);
    let write = |bytes: Vec<u8>, codec| {
        dir.write("a.deb", Package::new().file(path, bytes).deb_with_metadata(&metadata, codec));
    };
    for codec in Codec::ALL {
        write(dir.read(path), codec);
        bundle(&dir, "a.deb").ok();
        write(overwritten(dir.read(path), b"GCC: (", b"H"), codec);
        bundle(&dir, "a.deb").fails(1, "usr/lib/liba.so.1 does not match its digest");
    }
}

fn a_wheel_must_match_its_record() {
    const ROW: &str = "import base64, hashlib\n\
        data = open('a/liba.so.1', 'rb').read()\n\
        print('sha256=' + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('='))\n\
        print('sha512=' + base64.b64encode(hashlib.sha512(data).digest()).decode())\n\
        print('sha256=' + hashlib.sha256(data).hexdigest())";
    let dir = Dir::new();
    let whole = library(&dir, "liba.so.1", &[]);
    let altered = overwritten(whole.clone(), b"GCC: (", b"H");
    dir.write("a/liba.so.1", &whole);
    let hashes = dir.tool("python3", ["-c", ROW]).ok().stdout;
    assert_eq!(hashes.lines().count(), 3);
    for hash in hashes.lines() {
        // The row of METADATA is stale, as in real wheels.
        let rows = format!("a/liba.so.1,{hash},1\r\na-1.dist-info/METADATA,{hash},1\r\n");
        let rows = format!("{rows}a/__pycache__/deleted.pyc,{hash},1\r\n");
        let files = |path, bytes: &[u8]| {
            Package::new().file(path, bytes).file("a-1.dist-info/RECORD", &rows)
        };
        dir.write("a.whl", files("a/liba.so.1", &altered).wheel("a", "1"));
        let ran = bundle(&dir, "a.whl").fails(1, "a.whl: its member a/liba.so.1 does not match");
        ran.says("unpack it and name the directory");
        assert_no_output(&dir);
        dir.write("a.whl", files("a/libb.so.1", &whole).wheel("a", "1"));
        bundle(&dir, "a.whl").fails(1, "a.whl: it lacks a/liba.so.1").says("--exclude");
        bundle(&dir, "--exclude a/liba.so.1 a.whl").ok();

        dir.write("a.whl", files("a/liba.so.1", &whole).wheel("a", "1"));
        bundle(&dir, "a.whl").ok();
        files("a/liba.so.1", &altered).unpack(&dir, "unpacked");
        bundle(&dir, "unpacked").ok();
        fs::remove_dir_all(dir.path("out")).unwrap();
    }
}

fn a_conda_package_must_match_its_list_of_paths() {
    let dir = Dir::new();
    let whole = library(&dir, "liba.so.1", &[]);
    let row = |path| json!({ "_path": path, "sha256": sha256(&whole) });
    let paths = json!({ "paths": [row("lib/liba.so.1"), row("lib/liba.so")] }).to_string();
    let write = |files: Package| {
        let files = files.symlink("lib/liba.so", "liba.so.1").file("info/paths.json", &paths);
        dir.write("a.tar", files.file("info/index.json", r#"{"name": "a"}"#).tar(Codec::Gzip));
    };
    write(Package::new().file("lib/liba.so.1", overwritten(whole.clone(), b"GCC: (", b"H")));
    bundle(&dir, "a.tar").fails(1, "a.tar: its member lib/liba.so.1 does not match its digest");
    write(Package::new().file("lib/libb.so.1", &whole));
    bundle(&dir, "a.tar").fails(1, "a.tar: it lacks lib/liba.so.1");
    assert_no_output(&dir);
    write(Package::new().file("lib/liba.so.1", &whole));
    bundle(&dir, "a.tar").ok();
}

fn the_bill_of_materials_has_their_package_urls() {
    let dir = Dir::new();
    rpm(&dir, "w3.zstdio");
    conda(&dir);
    let files = Package::new().file("lib/liba.so.1", library(&dir, "liba.so.1", &[]));
    dir.write("a.deb", files.deb("liba++1", "1.0+dfsg-1ubuntu2", Codec::Gzip));
    dir.write("a.whl", files.wheel("Acme_Runtime", "1.0+cu12"));
    let arch = std::env::consts::ARCH;
    let control = "Package: liba1\nVersion: 2-1+b2\nSource: tools (2-1)\n";
    dir.write("b.deb", files.deb_with_control(control, Codec::Gzip));
    let qualifiers = format!("arch={arch}&epoch=2&upstream=acme-runtime-6.4.1-83.el9.src.rpm");
    for (package, purl) in [
        ("acme.rpm", &*format!("pkg:rpm/redhat/acme-runtime@6.4.1-83.el9?{qualifiers}")),
        ("b.deb", "pkg:deb/debian/liba1@2-1%2Bb2?upstream=tools%402-1"),
        ("a.conda", "pkg:conda/acme@6.3.3?build=h0_1&subdir=linux-64"),
        ("a.deb", "pkg:deb/ubuntu/liba%2B%2B1@1.0%2Bdfsg-1ubuntu2?arch=amd64"),
        ("a.whl", "pkg:pypi/acme-runtime@1.0%2Bcu12"),
    ] {
        bundle(&dir, &format!("--sbom {package}")).ok();
        let sbom: Value = serde_json::from_slice(&dir.read("out/share/sbom.cdx.json")).unwrap();
        assert_eq!(sbom["components"][0]["purl"], purl);
    }
}

fn the_bill_of_materials_of_an_environment_has_the_owners_of_its_files() {
    let dir = Dir::new();
    let site = "lib/python3.12/site-packages";
    let mut files = (Package::new().file("lib/liba.so.1", library(&dir, "liba.so.1", &[])))
        .file(&format!("{site}/b/libb.so.1"), library(&dir, "libb.so.1", &[]));
    for (name, file) in [("a", "lib/liba.so.1"), ("unused", "bin/unused")] {
        let record = json!({ "name": name, "version": "1", "build": "0", "files": [file] });
        files = files.file(&format!("conda-meta/{name}-1-0.json"), record.to_string());
    }
    for (name, file) in [("b", "b/libb.so.1"), ("pip", "pip/__init__.py")] {
        let info = format!("{site}/{name}-2.dist-info");
        files = files.file(&format!("{info}/METADATA"), format!("Name: {name}\n"));
        files = files.file(&format!("{info}/RECORD"), format!("{file},,\n"));
    }
    files.unpack(&dir, "env");
    bundle(&dir, "--sbom --lib liba.so.1 --lib libb.so.1 env").ok();
    let sbom: Value = serde_json::from_slice(&dir.read("out/share/sbom.cdx.json")).unwrap();
    let components = sbom["components"].as_array().unwrap().iter();
    let purls = Vec::from_iter(components.map(|it| it["purl"].as_str().unwrap()));
    assert_eq!(purls, ["pkg:conda/a@1?build=0", "pkg:pypi/b@2", "pkg:generic/env"]);
}

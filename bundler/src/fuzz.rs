//! The fuzzers' ways in. Each takes arbitrary bytes, and must neither panic nor hang.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::LazyLock;

use crate::make::Options;
use crate::make::manifest::{Manifest, Settings, Source};
use crate::make::output::Output;
use crate::record::Record;

/// Reads a manifest, and takes its start for an output's name too. One that is accepted must read the same after it is printed.
pub fn manifest(bytes: &[u8]) {
    let name = String::from_utf8_lossy(&bytes[..bytes.len().min(255)]).into_owned();
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings::of_preset(None));
    let _ = Output::new(name.as_ref(), &SETTINGS, false);

    let Ok(manifest) = Manifest::parse(&String::from_utf8_lossy(bytes)) else { return };
    let printed = manifest.to_toml().expect("a manifest can be printed");
    let reread = Manifest::parse(&printed).expect("a printed manifest can be read");
    assert_eq!(reread.to_toml().ok(), Some(printed));
    if let Some(Ok(settings)) = manifest.preset_file.is_none().then(|| Settings::new(&manifest)) {
        settings.vendor.names_library(&settings.vendor.place("usr/lib/x86_64-linux-gnu/libx.so.1"));
    }
}

/// Reads a bundle's record.
pub fn record(bytes: &[u8]) {
    let _ = Record::parse(&String::from_utf8_lossy(bytes));
}

/// Bundles everything in a package, as a dry run.
pub fn package(bytes: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(bytes).expect("room for a temporary file");
    let mut manifest = Manifest::default();
    manifest.sources.push(Source::path(file.path()));
    (manifest.include, manifest.host) = (vec![glob("*")], vec![glob("*")]);
    let options = Options { dry_run: true, ..Options::default() };
    let _ = crate::make::bundle(&manifest, &file.path().with_extension("bundle"), &options, &());
}

/// Merges a wheel into another, as a dry run. The bytes are each of its metadata files.
pub fn wheel_metadata(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    let mut zip = zip::ZipWriter::new(file.as_file());
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let info =
        ["METADATA", "WHEEL", "entry_points.txt"].map(|name| format!("a-1.dist-info/{name}"));
    for name in info.iter().map(String::as_str).chain(["a/__init__.py"]) {
        zip.start_file(name, stored).expect("room for a temporary file");
        zip.write_all(bytes).expect("room for a temporary file");
    }
    zip.finish().expect("room for a temporary file");
    let mut manifest = Manifest::default();
    manifest.sources.push(Source::path(file.path()));
    let options = Options { dry_run: true, ..Options::default() };
    let output = file.path().with_file_name("fuzzed-1-py3-none-any.whl");
    let _ = crate::make::bundle(&manifest, &output, &options, &());
}

/// Bundles a conda environment whose history, script, pkg-config file and CMake file are the bytes.
pub fn build_files(bytes: &[u8]) {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let environment = directory.path().join("environment");
    let write = |path: &str, bytes: &[u8]| {
        let path = environment.join(path);
        fs::create_dir_all(path.parent().expect("a parent")).expect("room for a directory");
        let file = fs::File::options().write(true).create_new(true).mode(0o755).open(path);
        file.and_then(|mut file| file.write_all(bytes)).expect("room for a temporary file");
    };
    let paths = ["bin/script", "lib/pkgconfig/a.pc", "lib/cmake/a/a-config.cmake"];
    for path in paths.into_iter().chain(["conda-meta/history"]) {
        write(path, bytes);
    }
    let rows = paths.map(|path| serde_json::json!({"_path": path, "prefix_placeholder": "/built"}));
    let record = serde_json::json!({"name": "a", "paths_data": {"paths": rows}});
    write("conda-meta/a.json", record.to_string().as_bytes());

    let keys = "version = 1\nshim = 'rocm'\ndev = true\ninclude = ['bin', 'lib']";
    let mut manifest = Manifest::parse(keys).expect("a valid manifest");
    manifest.sources.push(Source::path(&environment));
    let _ = crate::make::bundle(&manifest, &directory.path().join("out"), &Options::default(), &());
}

fn glob<const SEPARATOR: char>(text: &str) -> crate::glob::Pattern<SEPARATOR> {
    text.parse().expect("a valid glob")
}

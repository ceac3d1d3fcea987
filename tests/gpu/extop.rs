//! The four `extop` commands.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::{Dir, ELFPATCH, Ran, Run};

tests![
    create_writes_what_amds_generator_writes,
    create_replaces_an_architecture_whole_in_every_format,
    creates_that_run_at_once_lose_nothing,
    create_leaves_one_messagepack_form,
    create_merges_every_form_that_it_finds,
    create_writes_no_form_under_the_others_name,
    create_expands_the_source_directory,
    create_names_what_is_wrong,
    every_format_round_trips,
    a_large_library_is_read_in_every_format_that_it_is_written_in,
    select_keeps_the_format_unless_the_output_names_one,
    select_refuses_a_missing_target,
    merge_lets_the_later_file_win,
    text_as_windows_saves_it_is_read,
    damaged_libraries_are_named,
    a_failed_write_keeps_the_old_library,
];

const DAT: &str = "hipblasltExtOpLibrary.dat";
const ZLIB: &str = "hipblasltExtOpLibrary.dat.zlib";

/// `{"gfx942": {"AMax": {"S": [{"func_name": "a", "io_type": "S", "num_workitems": 256,
/// "o_type": "N", "co_path": "k.co"}]}}}`, encoded by the MessagePack specification.
const ONE_KERNEL: &[u8] = b"\x81\xa6gfx942\x81\xa4AMax\x81\xa1S\x91\x85\xa9func_name\xa1a\
    \xa7io_type\xa1S\xadnum_workitems\xcd\x01\x00\xa6o_type\xa1N\xa7co_path\xa4k.co";

fn extop(dir: &Dir, args: &str) -> Ran {
    dir.elfpatch(["extop"].into_iter().chain(args.split_whitespace()))
}

fn meta(dir: &Dir, name: &str, arch: &str) {
    let text = format!(
        "arch: {arch}\nfunc_name: {name}\nio_type: S\nnum_workitems: 256\no_type: N\nop: AMax\n"
    );
    dir.write(format!("meta/{name}_{arch}.yaml"), text);
}

fn create(dir: &Dir, arch: &str, flags: &str) -> Ran {
    extop(dir, &format!("create --src meta --co build/k.co --arch {arch} {flags}"))
}

fn show(dir: &Dir, file: &str) -> Value {
    serde_json::from_str(&extop(dir, &format!("show {file} --json")).ok().stdout).unwrap()
}

/// Each architecture and its kernels' names, in the file's order.
fn summary(dir: &Dir, file: &str) -> String {
    let library = show(dir, file);
    let rows = library.as_object().unwrap().iter().map(|(arch, ops)| {
        let entries = ops["AMax"]["S"].as_array().unwrap().iter();
        format!("{arch}:{}", String::from_iter(entries.map(|e| e["func_name"].as_str().unwrap())))
    });
    Vec::from_iter(rows).join(" ")
}

/// Writes a JSON library with one kernel, called `kernel`, for each architecture.
fn library(dir: &Dir, file: &str, kernel: &str, architectures: &[&str]) {
    let ops = json!({"AMax": {"S": [{"func_name": kernel, "co_path": "k.co"}]}});
    let library = Value::from_iter(architectures.iter().map(|&arch| (arch, ops.clone())));
    dir.write(file, library.to_string());
}

fn create_writes_what_amds_generator_writes() {
    let dir = Dir::new();
    meta(&dir, "a", "gfx942");
    meta(&dir, "other", "gfx90a");
    dir.write("meta/._a_gfx942.yaml", "\0left by another system");
    create(&dir, "gfx942", "--output new/lib").ok();
    let (packed, mut bytes) = (dir.read(format!("new/lib/{ZLIB}")), Vec::new());
    flate2::read::ZlibDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    assert_eq!((&packed[..2], &bytes[..]), (&b"\x78\xda"[..], ONE_KERNEL));

    let entry = r#"{"op": "AMax", "func_name": "j", "io_type": "S", "arch": "gfx942"}"#;
    dir.write("meta/j_gfx942.json", entry);
    create(&dir, "gfx942", "--input-format json").ok();
    assert_eq!(summary(&dir, ZLIB), "gfx942:j");
}

fn create_replaces_an_architecture_whole_in_every_format() {
    for (format, extension) in [("dat", "dat.zlib"), ("yaml", "yaml"), ("json", "json")] {
        let (dir, flags) = (Dir::new(), format!("--format {format}"));
        meta(&dir, "x", "gfx942");
        create(&dir, "gfx942", &flags).ok();
        std::fs::remove_dir_all(dir.path("meta")).unwrap();
        for (name, arch) in [("c", "gfx942"), ("a", "gfx942"), ("b", "gfx942"), ("y", "gfx90a")] {
            meta(&dir, name, arch);
        }
        create(&dir, "gfx90a", &flags).ok();
        create(&dir, "gfx942", &flags).ok();
        let file = format!("hipblasltExtOpLibrary.{extension}");
        assert_eq!(summary(&dir, &file), "gfx942:abc gfx90a:y");
    }
}

fn creates_that_run_at_once_lose_nothing() {
    let dir = Dir::new();
    let architectures = Vec::from_iter((0..16).map(|n| format!("gfx110{n:x}")));
    architectures.iter().for_each(|arch| meta(&dir, "a", arch));
    std::thread::scope(|scope| {
        for arch in &architectures {
            scope.spawn(|| create(&dir, arch, "").ok());
        }
    });
    assert_eq!(show(&dir, ZLIB).as_object().unwrap().len(), architectures.len());
}

fn create_leaves_one_messagepack_form() {
    let dir = Dir::new();
    dir.write(DAT, ONE_KERNEL);
    meta(&dir, "b", "gfx90a");
    create(&dir, "gfx90a", "").ok().says("warning: removed").says("hipBLASLt 7.1.1");
    assert!(!dir.path(DAT).exists());

    library(&dir, "stale.json", "stale", &["gfx942"]);
    extop(&dir, &format!("merge stale.json -o {DAT}")).ok();
    create(&dir, "gfx90a", "--no-zlib").ok().says("warning: removed");
    assert!(!dir.path(ZLIB).exists());
    assert_eq!((dir.read(DAT)[0], &*summary(&dir, DAT)), (0x82, "gfx942:a gfx90a:b"));
}

fn create_merges_every_form_that_it_finds() {
    let dir = Dir::new();
    for (form, own) in
        [("json", "gfx900"), ("yaml", "gfx906"), ("dat", "gfx908"), ("dat.zlib", "gfx90a")]
    {
        library(&dir, "part.json", form, &["gfx1100", own]);
        extop(&dir, &format!("merge part.json -o hipblasltExtOpLibrary.{form}")).ok();
    }
    meta(&dir, "new", "gfx942");
    create(&dir, "gfx942", "").ok();
    let others = "gfx900:json gfx906:yaml gfx908:dat gfx90a:dat.zlib gfx942:new";
    assert_eq!(summary(&dir, ZLIB), format!("gfx1100:dat.zlib {others}"));

    create(&dir, "gfx942", "--format yaml").ok();
    assert_eq!(summary(&dir, "hipblasltExtOpLibrary.yaml"), format!("gfx1100:yaml {others}"));
    assert!(dir.path(ZLIB).exists() && dir.path("hipblasltExtOpLibrary.json").exists());
}

fn create_writes_no_form_under_the_others_name() {
    for (file, link) in [(DAT, ZLIB), (ZLIB, DAT)] {
        let dir = Dir::new();
        dir.write(file, ONE_KERNEL);
        std::os::unix::fs::symlink(file, dir.path(link)).unwrap();
        meta(&dir, "b", "gfx90a");
        create(&dir, "gfx90a", "").ok();
        assert!(dir.path(DAT).symlink_metadata().is_err());
        assert_eq!(summary(&dir, ZLIB), "gfx942:a gfx90a:b");
    }
}

fn create_expands_the_source_directory() {
    let dir = Dir::new();
    meta(&dir, "a", "gfx942");
    let mut command = dir.command(ELFPATCH);
    command.args("extop create --src ~/${PART}ta --co k.co --arch gfx942 --no-zlib".split(' '));
    command.env("HOME", dir.root()).env("PART", "me").run().ok();
    assert_eq!(dir.read(DAT), ONE_KERNEL);
}

fn create_names_what_is_wrong() {
    let dir = Dir::new();
    dir.write(DAT, ONE_KERNEL);
    create(&dir, "gfx90a", "").fails(1, "meta: cannot list");
    for key in ["arch", "op", "io_type"] {
        dir.write("meta/b_gfx90a.yaml", "arch: a\nop: b\nio_type: c\n".replace(key, "x"));
        create(&dir, "gfx90a", "").fails(1, &format!("b_gfx90a.yaml: it lacks `{key}`"));
    }
    create(&dir, "gfx908", "").fails(1, "meta: no file matches *gfx908.yaml");
    assert_eq!(dir.read(DAT), ONE_KERNEL);
}

fn every_format_round_trips() {
    let dir = Dir::new();
    dir.write("a.dat", ONE_KERNEL);
    for step in ["a.dat", "b.yaml", "c.json", "d.dat.zlib", "e.dat"].windows(2) {
        extop(&dir, &format!("merge {} -o {}", step[0], step[1])).ok();
        extop(&dir, &format!("show {}", step[1])).ok().prints("gfx942    AMax").prints("k.co");
    }
    assert_eq!(dir.read("e.dat"), ONE_KERNEL);

    let odd = json!({"gfx942": {"Op": {"1": [
        {"a": "true", "b": "", "c": "null", "d": -1, "e": 0.5, "f": [null, "0x10"], "g": u64::MAX}
    ]}}});
    dir.write("odd.json", odd.to_string());
    for file in ["odd.yaml", "odd.dat"] {
        extop(&dir, &format!("merge odd.json -o {file}")).ok();
        assert_eq!(show(&dir, file), odd);
    }
}

fn select_keeps_the_format_unless_the_output_names_one() {
    let dir = Dir::new();
    library(&dir, "a.json", "k", &["gfx1101", "gfx90a:xnack+", "gfx1100", "gfx942"]);
    extop(&dir, "select --gfx gfx110X-all,gfx90a a.json -o b.dat.zlib").ok().says("gfx1102");
    assert_eq!(summary(&dir, "b.dat.zlib"), "gfx1101:k gfx90a:xnack+:k gfx1100:k");
    extop(&dir, "select --gfx gfx1100 b.dat.zlib").ok();
    assert_eq!((dir.read("b.dat.zlib")[0], &*summary(&dir, "b.dat.zlib")), (0x78, "gfx1100:k"));
    assert!(summary(&dir, "a.json").contains("gfx942"));
    extop(&dir, "select --gfx gfx1100 a.json -o b.txt").fails(2, "must end in .dat");
}

fn select_refuses_a_missing_target() {
    let dir = Dir::new();
    dir.write(DAT, ONE_KERNEL);
    extop(&dir, &format!("select --gfx gfx1100 {DAT}"))
        .fails(1, "no code for gfx1100 (it has gfx942)");
    assert_eq!(dir.read(DAT), ONE_KERNEL);
}

fn merge_lets_the_later_file_win() {
    let dir = Dir::new();
    library(&dir, "a.json", "a", &["gfx90a", "gfx908"]);
    library(&dir, "b.json", "b", &["gfx942", "gfx90a"]);
    extop(&dir, "merge a.json b.json -o a.json").ok();
    assert_eq!(summary(&dir, "a.json"), "gfx90a:b gfx908:a gfx942:b");
}

fn text_as_windows_saves_it_is_read() {
    let dir = Dir::new();
    dir.write("a.dat", ONE_KERNEL);
    for file in ["b.yaml", "b.json"] {
        extop(&dir, &format!("merge a.dat -o {file}")).ok();
        let text = String::from_utf8(dir.read(file)).unwrap().replace('\n', "\r\n");
        let text = format!("\u{feff}{text}");
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), utf16] {
            dir.write(file, bytes);
            assert_eq!(show(&dir, file), show(&dir, "a.dat"));
        }
    }
}

fn damaged_libraries_are_named() {
    let mut bomb = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    bomb.write_all(&vec![0; 17 << 20]).unwrap();
    let dir = Dir::new();
    for (file, bytes, cause) in [
        ("a.dat", ONE_KERNEL[..40].to_vec(), "not a valid .dat file: it is cut short"),
        ("a.dat", [ONE_KERNEL, b"x"].concat(), "more data behind its end"),
        ("a.dat", b"\x81\xa1a".repeat(100_000), "limit of 32 levels of nesting"),
        ("a.dat.zlib", bomb.finish().unwrap(), "limit of 16 MiB"),
        ("a.json", br#"{"gfx942": {"AMax": []}}"#.to_vec(), "`AMax` does not fit"),
        ("a.yaml", Vec::new(), "a.yaml"),
    ] {
        dir.write(file, bytes);
        extop(&dir, &format!("show {file}")).fails(1, cause).says(file);
    }
}

fn a_failed_write_keeps_the_old_library() {
    let dir = Dir::new();
    dir.write(DAT, ONE_KERNEL);
    meta(&dir, "b", "gfx90a");
    let script = "trap '' XFSZ; ulimit -f 0; \"$0\" extop create --src meta --co k --arch gfx90a";
    dir.tool("bash", ["-c", script, ELFPATCH]).fails(1, "cannot write");
    assert_eq!(dir.read(DAT), ONE_KERNEL);
    assert_eq!(dir.root().read_dir().unwrap().count(), 2);
    let ran = extop(&dir, &format!("merge {DAT} -o absent/a.dat")).fails(1, "absent/a.dat");
    assert!(!ran.stderr.contains(".tmp"), "{ran}");
}

fn a_large_library_is_read_in_every_format_that_it_is_written_in() {
    let dir = Dir::new();
    let kernel =
        |n| json!({"io_type": "S", "func_name": format!("f{n}"), "limit": n, "co_path": "x.co"});
    let library = json!({"gfx90a": {"AMax": {"S": Vec::from_iter((0..30_000).map(kernel))}}});
    dir.write("in.json", library.to_string());
    let expected = show(&dir, "in.json");
    for output in ["out.yaml", "out.json", DAT, ZLIB] {
        extop(&dir, &format!("merge in.json -o {output}")).ok();
        assert!(show(&dir, output) == expected, "{output}");
    }
}

//! What a rules file makes the shim do.

use std::fs;

use elfpatch_shim::{Rule, Rules, Shim};

use super::rig::{NO_FILE, Rig, missing};
use super::rules_format::BAD;
use crate::support::{Run, repo};

tests![
    each_kind_of_rule_redirects,
    the_files_rules_come_before_the_built_in_ones,
    a_host_rule_switches_others_off,
    rendered_text_stays_text,
    a_bad_file_is_reported_as_the_host_would_and_counts_for_nothing,
    what_is_not_a_file_is_reported,
    the_example_redirects_a_vendor_without_a_preset,
];

const FILE: &str = "root/lib/zmlxrocm.rules";

fn each_kind_of_rule_redirects() {
    let rig = Rig::new();
    rig.library("root/lib/libx.so.1");
    rig.write("root/data/v1/table", "old");
    rig.write("root/data/v2/table", "new");
    let absolute = rig.root().canonicalize().unwrap().join("app");
    rig.rules(&format!(
        "prefix /acme-*\nlibrary libacme*\nalias libother*.so libx.so.1\n\
         env MISSING data none\nenv DATA data/v* table\nenv ABSOLUTE {}\nunset CACHE data\n\
         file /etc/acme data/v1\nfile /etc/one data/v2/table\norigin libhip*.so.0 data",
        absolute.display()
    ));
    for (script, answer) in [
        ("dlopen /acme-2/libx.so", "~/root/lib/libx.so.1"),
        ("fopen /acme-2/data/v1/table", "old"),
        ("ELFPATCH_STRICT=1 dlopen libacme.so", &missing("~/root/lib/libacme.so")),
        ("dlopen libother2.so", "~/root/lib/libx.so.1"),
        ("getenv MISSING", "unset"),
        ("getenv DATA", "~/root/data/v2"),
        ("getenv ABSOLUTE", "~/app"),
        ("CACHE=set getenv CACHE", "unset"),
        ("open /etc/acme/table", "old"),
        ("open /etc/one", "new"),
        ("open /etc/acmetable", NO_FILE),
        ("dladdr -", "~/root/libhipblaslt.so.0"),
    ] {
        rig.expect(script, &[answer]);
    }
}

fn the_files_rules_come_before_the_built_in_ones() {
    let rig = Rig::new();
    rig.write("root/lib/rocblas/library/kernels", "");
    rig.rules("env ROCBLAS_TENSILE_LIBPATH tuned");
    rig.expect("getenv ROCBLAS_TENSILE_LIBPATH", &["~/root/lib/rocblas/library"]);
    rig.write("root/lib/tuned/kernels", "");
    rig.expect("getenv ROCBLAS_TENSILE_LIBPATH", &["~/root/lib/tuned"]);
}

fn a_host_rule_switches_others_off() {
    let rig = Rig::new();
    rig.library("root/lib/libhsa.so.1");
    rig.library("app/own/libhsa.so.1");
    rig.write("root/lib/rocblas/library/kernels", "");
    rig.rules("host libhsa.so*\nhost ROCBLAS_*\nhost /opt/rocm-*/lib/rocblas");
    rig.same_as_unpatched(
        "ELFPATCH_STRICT=1 dlopen libhsa.so.1 getenv ROCBLAS_TENSILE_LIBPATH \
         open /opt/rocm-none/lib/rocblas/library/kernels",
    )
    .prints("~/app/own/libhsa.so.1\nunset\nNo such file");
}

fn rendered_text_stays_text() {
    let rig = Rig::new();
    let path = "# a \"b\" \\n é\r\npreload $ORIGIN";
    rig.write(format!("root/lib/{path}"), "");
    let mut rules = Rules::new();
    rules.push(Rule::Env { name: "DATA".into(), path: path.into(), marker: None }).unwrap();
    rig.write(FILE, rules.to_string());
    let ran = rig.run("getenv DATA");
    assert_eq!((ran.stdout, &*ran.stderr), (format!("~/root/lib/{path}\n"), ""));
}

fn a_bad_file_is_reported_as_the_host_would_and_counts_for_nothing() {
    let rig = Rig::new();
    rig.write("root/lib/rocblas/library/kernels", "");
    let late_fault =
        [&b"elfpatch-rules 1\nenv DATA rocblas\n"[..], &[b'\n'; 1000], b"oops"].concat();
    let texts = BAD.iter().map(|(text, _)| text.to_vec());
    for text in
        texts.chain([late_fault, vec![b'#'; 3 << 20], Shim::Rocm.try_bytes().unwrap().into()])
    {
        rig.write(FILE, &text);
        let ran = rig.run("getenv DATA getenv ROCBLAS_TENSILE_LIBPATH");
        let error = Rules::parse(&text).unwrap_err();
        assert_eq!(
            ran.stderr,
            format!("zmlxrocm: ~/{FILE}: {error} (only the built-in rules apply)\n")
        );
        assert_eq!(ran.stdout, "unset\n~/root/lib/rocblas/library\n");
    }
}

fn what_is_not_a_file_is_reported() {
    for maker in ["mkdir", "mkfifo"] {
        let rig = Rig::new();
        rig.tool(maker, [FILE]).ok();
        rig.run("getenv HOME").says("zmlxrocm.rules: cannot be read").prints("unset");
    }
}

fn the_example_redirects_a_vendor_without_a_preset() {
    let rig = Rig::new();
    rig.cc("root/lib/acme", "@shim/acme.c -ldl");
    for name in ["compiler.so.2", "backend_v2.so", "driver.so.1"] {
        rig.library(&format!("root/lib/libacme_{name}"));
    }
    rig.write("root/share/acme/firmware/npu.bin", "");
    rig.write("root/etc/acme/devices.conf", "");
    rig.exec("root/lib/acme").ok().prints("compiler 0\nbackend 0\nfirmware 0\ndevices 0\n");

    rig.elfpatch(["interpose", "--shim", "rocm", "root/lib/acme"]).ok();
    fs::copy(repo("examples/rules/acme.rules"), rig.path(FILE)).unwrap();
    let mut acme = rig.command(rig.path("root/lib/acme"));
    acme.env("ELFPATCH_TRACE", "1")
        .run()
        .prints("compiler 1\nbackend 1\nfirmware 1\ndevices 1\n")
        .says("dlopen libacme_driver.so.1 -> passed through");
}

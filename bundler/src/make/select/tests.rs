//! Selection from made-up listings. No file is read or written.

use elfpatch_patcher::{Info, Machine};
use elfpatch_shim::Shim;

use super::{Libraries, Plan, select};
use crate::elf::{Elf, GpuCode};
use crate::make::index::{Facts, Index, Listed, Listing};
use crate::make::inputs::Input;
use crate::make::manifest::{Manifest, Settings};

fn machine() -> Machine {
    Info::parse(Shim::Rocm.try_bytes().unwrap()).unwrap().machine
}

/// `PATH` is data, `PATH->TARGET` a link, and `PATH:NEEDED,NEEDED` a library.
fn member(word: &str) -> (String, Listed) {
    if let Some((path, target)) = word.split_once("->") {
        return (path.to_owned(), Listed::Symlink(target.to_owned()));
    }
    let (path, needed) = word.split_once(':').map_or((word, None), |(a, b)| (a, Some(b)));
    let facts = needed.map_or(Facts::Data, |needed| {
        Facts::Elf(Box::new(Elf {
            cuda: Default::default(),
            owner: None,
            machine: machine(),
            is_library: true,
            soname: Some(elfpatch_archive::path::file_name(path).to_owned()),
            needed: needed.split_terminator(',').map(str::to_owned).collect(),
            run_path: Vec::new(),
            versions: Vec::new(),
            notes: Vec::new(),
            python_modules: Vec::new(),
            gpu: GpuCode::Embedded([].into()),
        }))
    });
    (path.to_owned(), Listed::File { size: 1, executable: false, facts })
}

fn with_plan<T>(manifest: &str, packages: &[&str], look: impl FnOnce(&Plan) -> T) -> T {
    let text = format!("version = 1\n{manifest}\n[[source]]\npath = 'unread'");
    let settings = Settings::new(&toml::from_str::<Manifest>(&text).unwrap()).unwrap();
    let packages = Vec::from_iter(packages.iter().enumerate().map(|(number, members)| {
        let input =
            Input { name: format!("p{number}"), sha256: Some(String::new()), ..Input::default() };
        let members = members.split_whitespace().map(member).enumerate().collect();
        (input, Listing { identity: None, members })
    }));
    let index = Index::new(&settings, packages.iter().map(|(a, b)| (a, b)).enumerate()).unwrap();
    look(&select(&settings, &index, &Libraries::new(&settings, &index), &[].into()))
}

/// Each file with its reason, or the fault.
fn plan(manifest: &str, packages: &[&str]) -> Vec<String> {
    with_plan(manifest, packages, |plan| match &plan.fault {
        Some(fault) => vec![fault.to_string()],
        None => plan.files.iter().map(|(path, file)| format!("{path}, {}", file.cause)).collect(),
    })
}

const ROCM: &str = "preset = 'rocm'\ngfx = ['gfx1100']";

#[test]
fn each_file_has_its_shortest_reason() {
    let members = "lib/liba.so.1:libb.so.1,libc1.so.1 lib/libb.so.1:libc1.so.1 lib/libc1.so.1: lib/libidle.so.1:";
    let expected = [
        "lib/liba.so.1, asked for by --lib liba.so",
        "lib/libb.so.1, needed by lib/liba.so.1",
        "lib/libc1.so.1, needed by lib/liba.so.1",
    ];
    assert_eq!(plan("libs = ['liba.so']", &[members]), expected);
}

#[test]
fn neither_the_order_nor_the_split_of_members_matters() {
    let members = [
        "lib/librocblas.so.4:libz.so.1",
        "lib/rocblas/library->../../data",
        "data/a_gfx1100.co",
        "data/a_gfx90a.co",
        "lib/libz.so.1:",
    ];
    let expected = plan(ROCM, &[&members.join(" ")]);
    assert!(
        expected.contains(&"lib/rocblas/library/a_gfx1100.co, data of lib/librocblas.so.4".into())
    );
    for turn in 0..members.len() {
        let mut members = members;
        members.rotate_left(turn);
        assert_eq!(plan(ROCM, &[&members[2..].join(" "), &members[..2].join(" ")]), expected);
    }
}

#[test]
fn every_layout_of_a_vendor_gives_the_same_places() {
    for (lib, kernels) in [
        ("opt/rocm-6.3.4/lib", "rocblas/library"),
        ("opt/rocm/core-7.14/lib", "rocblas/library"),
        ("usr/lib/x86_64-linux-gnu", "rocblas/4.4.1/library"),
        ("usr/lib64", "rocblas/library"),
        ("_rocm_sdk_libraries_gfx110X_all/lib", "rocblas/library"),
        ("torch/lib", "rocblas/library"),
    ] {
        let members = format!("{lib}/librocblas.so.4: {lib}/{kernels}/a_gfx1100.co");
        let paths = with_plan(ROCM, &[&members], |plan| Vec::from_iter(plan.files.keys().cloned()));
        assert_eq!(paths, ["lib/librocblas.so.4", "lib/rocblas/library/a_gfx1100.co"], "{lib}");
    }
}

#[test]
fn an_optional_library_is_left_out_if_it_could_not_load() {
    let manifest = "libs = ['liba.so']\n[[library]]\nname = 'liba.so'\noptional = ['libb.so']";
    with_plan(manifest, &["lib/liba.so.1: lib/libb.so.1:libnone.so.1"], |plan| {
        assert_eq!((plan.files.len(), plan.fault.is_none()), (1, true));
        assert!(plan.warnings[0].contains("needs libnone.so.1"), "{:?}", plan.warnings);
    });
}

#[test]
fn every_file_is_either_kept_or_dropped() {
    let members =
        "lib/liba.so.1: lib/libm.so.6: share/x include/x.h lib/a_gfx90a.co lib/dangling->none";
    with_plan(ROCM, &[members], |plan| assert_eq!((plan.files.len(), plan.dropped.len()), (2, 3)));
}

#[test]
fn a_chain_of_any_depth_needs_no_stack() {
    let chain = (0..20_000).map(|n| format!("lib/lib{n}.so:lib{}.so ", n + 1));
    let members = String::from_iter(chain) + "lib/lib20000.so:";
    assert_eq!(plan("libs = ['lib0.so']", &[&members]).len(), 20_001);
}

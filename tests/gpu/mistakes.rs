//! A wrong GPU, flag or form of input loses nothing, and is named.

use super::marked;
use super::nvidia::{FAT, registered, slim, targets};
use crate::bundle::output::bundle;
use crate::bundle::packages::Package;
use crate::support::Dir;

tests![
    an_unknown_architecture_needs_code_of_its_own,
    a_loose_library_without_the_gpu_stays_whole,
    slim_and_bundle_agree_on_a_library_without_the_gpu,
    thor_runs_no_code_of_sm_100,
    the_package_that_lacks_a_gpu_is_named,
    the_other_vendors_flag_is_named,
    sm_without_effect_is_named,
    nvidias_own_wheel_keeps_its_version,
    a_bundle_leaves_an_installed_proprietary_distribution_alone,
    a_bundle_knows_nvidias_directory_above_its_sources,
];

/// Builds libfat.so, whose oldest code is for sm_80, and libold.so, whose oldest is for `oldest`.
fn libraries(oldest: u32) -> Dir {
    let dir = Dir::new();
    dir.cc("libfat.so", FAT);
    dir.cc("libold.so", &format!("{FAT} -DOLDEST={oldest}"));
    dir
}

fn an_unknown_architecture_needs_code_of_its_own() {
    let dir = libraries(130);
    dir.write("alone/libfat.so", dir.read("libfat.so"));
    for (names, typo) in [("98", 98), ("80,91", 91), ("130", 130)] {
        let message = format!("no code for sm_{typo}, which is no known architecture");
        slim(&dir, &format!("{names} alone")).fails(1, &message);
        bundle(&dir, &format!("--sm {names} alone")).fails(1, &message);
    }
    assert!(dir.read("alone/libfat.so") == dir.read("libfat.so"));
    slim(&dir, "130 libold.so alone").ok();
    assert_eq!(targets(&registered(&dir, "libold.so")), ["compute_90 sm_130", "sm_120"]);
}

fn a_loose_library_without_the_gpu_stays_whole() {
    let dir = libraries(75);
    let before = dir.read("libfat.so");
    for args in ["75 libfat.so", "52 libfat.so"] {
        slim(&dir, args).ok().says("(it has sm_80, ");
    }
    slim(&dir, "75 .").ok().says("libfat.so: not slimmed: no code for sm_75");
    assert!(dir.read("libfat.so") == before);
    assert_eq!(targets(&registered(&dir, "libold.so")), ["sm_75", "sm_120"]);
}

fn slim_and_bundle_agree_on_a_library_without_the_gpu() {
    let dir = libraries(75);
    let whole = targets(&registered(&dir, "libfat.so"));
    let emptied = ["compute_90", "sm_120"].map(String::from).to_vec();
    // Only the framework's own cubins show that it is meant for a GPU.
    for (gpu, neighbour, expected) in
        [(52, "libold.so", &whole), (75, "libcudnn.so.9", &whole), (75, "libold.so", &emptied)]
    {
        let package = Package::new().file("a/libfat.so", dir.read("libfat.so"));
        let package = package.file(&format!("a/{neighbour}"), dir.read("libold.so"));
        let site = format!("sm{gpu}-with-{neighbour}").replace(".", "-");
        package.file("a-1.dist-info/METADATA", "Name: a\nVersion: 1\n").unpack(&dir, &site);
        marked::install(&dir, &site, "a");

        let bundled = bundle(&dir, &format!("--sm {gpu} --lib libfat.so {site}")).ok();
        assert_eq!(&targets(&registered(&dir, "out/lib/libfat.so")), expected, "{site}");
        let slimmed = slim(&dir, &format!("{gpu} {site}/a/libfat.so")).ok();
        assert_eq!(&targets(&registered(&dir, &format!("{site}/a/libfat.so"))), expected, "{site}");
        for ran in [bundled, slimmed.says("no code for sm_")] {
            assert_eq!(ran.stderr.contains("not slimmed"), expected == &whole, "{site}");
        }
    }
}

fn thor_runs_no_code_of_sm_100() {
    let dir = libraries(101);
    slim(&dir, "110 libold.so").ok();
    assert_eq!(targets(&registered(&dir, "libold.so")), ["compute_90 sm_101", "sm_120"]);
}

fn the_package_that_lacks_a_gpu_is_named() {
    let dir = Dir::new();
    marked::library(&dir, "site/a/liba.so", "gfx90a gfx1100");
    marked::library(&dir, "site/b/libb.so", "gfx906 gfx1201");
    let ran = dir.elfpatch(["slim", "--gfx", "gfx906,gfx1100", "site"]);
    ran.fails(1, "site/a: no code for gfx906").says("no other package serves every chosen GPU");
}

fn the_other_vendors_flag_is_named() {
    let dir = Dir::new();
    dir.cc("site/libfat.so", FAT);
    dir.elfpatch(["slim", "--gfx", "sm_90", "site"]).fails(2, "chosen with --sm");
    dir.elfpatch(["slim", "--gfx", "gfx1100", "site"]).fails(1, "NVIDIA code, use --sm");
    slim(&dir, "gfx1100 site").fails(2, "chosen with --gfx");
    bundle(&dir, "--gfx 9.0 site").fails(2, "chosen with --sm");
    bundle(&dir, "--sm gfx1100 site").fails(2, "chosen with --gfx");
}

fn sm_without_effect_is_named() {
    let dir = Dir::new();
    dir.cc("libfat.so", FAT);
    for flag in ["--unmodified", "--no-slim"] {
        let ran = bundle(&dir, &format!("--preset cuda --sm 90 {flag} libfat.so")).ok();
        ran.says(&format!("--sm cuts nothing, since {flag}"));
    }
}

fn nvidias_own_wheel_keeps_its_version() {
    let dir = Dir::new();
    dir.cc("libfat.so", FAT);
    let wheels = [("a", "a", "MIT"), ("b", "b", "LicenseRef-NVIDIA"), ("c", "nvidia", "BSD")];
    let file_of = |name| format!("{name}-1-py3-none-any.whl");
    for (name, top, license) in wheels {
        let metadata = format!("Name: {name}\nVersion: 1\nLicense: {license}\n");
        let package = Package::new().file(&format!("{top}/libfat.so"), dir.read("libfat.so"));
        // Carrying such a directory beside its own does not make a wheel NVIDIA's.
        let package = package.file("nvidia/note", "");
        let package = package.file(&format!("{name}-1.dist-info/METADATA"), metadata);
        dir.write(file_of(name), package.file(&format!("{name}-1.dist-info/RECORD"), "").zip());
    }
    let files = ["a", "b", "c"].map(file_of);
    slim(&dir, &format!("90 --local-version sm90 -o dist {}", files.join(" "))).ok();
    assert!(dir.path("dist/a-1+sm90-py3-none-any.whl").exists());
    for own in &files[1..] {
        assert!(dir.read(format!("dist/{own}")) == dir.read(own), "{own}");
    }
    slim(&dir, &format!("52 {}", files[0])).ok().says("any.whl: not slimmed: no code for sm_52");
}

fn a_bundle_leaves_an_installed_proprietary_distribution_alone() {
    // The second is a directory of `pip install --target`.
    for (site, fields) in [
        ("env/site-packages", "License-Expression: LicenseRef-NVIDIA-Proprietary"),
        ("env/target", "License: Other\nClassifier: License :: NVIDIA Proprietary Software"),
    ] {
        let dir = Dir::new();
        for (name, fields) in [("own", fields), ("free", "License: MIT")] {
            dir.cc(&format!("{site}/{name}/lib{name}.so"), FAT);
            let metadata = format!("Name: {name}\nVersion: 1\n{fields}\n");
            dir.write(format!("{site}/{name}-1.dist-info/METADATA"), &metadata);
            marked::install(&dir, site, name);
            let library = format!("{name}/lib{name}.so");
            let wheel = (Package::new().file(&library, dir.read(format!("{site}/{library}"))))
                .file(&format!("{name}-1.dist-info/METADATA"), metadata);
            dir.write(format!("{name}.whl"), wheel.zip());
        }
        dir.tool("tar", ["-cf", "env.tar", "env"]).ok();
        let is_unchanged = |name: &str| {
            let original = dir.read(format!("{site}/{name}/lib{name}.so"));
            dir.read(format!("out/lib/lib{name}.so")) == original
        };
        let parts = format!("{site}/own {site}/free");
        let files = format!("{site}/own/libown.so {site}/free/libfree.so");
        for sources in [site, "env", "env.tar", &parts, &files, "own.whl free.whl"] {
            bundle(&dir, &format!("--preset cuda --sm 90 --strip {sources}")).ok();
            assert!(is_unchanged("own") && !is_unchanged("free"), "{sources}");
        }
    }
}

fn a_bundle_knows_nvidias_directory_above_its_sources() {
    let dir = Dir::new();
    let lib = "site-packages/nvidia/new/lib";
    dir.cc(&format!("{lib}/libnew.so"), FAT);
    for source in [lib.to_owned(), format!("{lib}/libnew.so")] {
        bundle(&dir, &format!("--preset cuda --sm 90 --strip {source}")).ok();
        assert!(dir.read("out/lib/libnew.so") == dir.read(format!("{lib}/libnew.so")), "{source}");
    }
}

//! Which packages a name stands for. apt's own answer is the judge.

use super::repository::{Repository, chosen, names};
use crate::support::Dir;

tests![
    dependencies_are_those_that_apt_takes,
    versions_are_ordered_as_apt_orders_them,
    experimental_gives_only_what_nothing_else_can,
    the_systems_pins_count,
    a_package_comes_before_those_that_provide_its_name,
    what_cannot_be_met_is_named_with_what_there_is,
    other_gpus_and_the_c_library_are_skipped,
];

#[track_caller]
fn assert_like_apt(repository: &Repository, lines: &[&str], packages: &str, expected: &str) {
    let ours = chosen(repository.resolve(lines, packages));
    assert_eq!(names(&ours), expected, "{packages}");
    assert_eq!(repository.apt_answer(lines, packages), Some(ours), "{packages}");
}

fn dependencies_are_those_that_apt_takes() {
    let dir = Dir::new();
    let repository = Repository::new(&dir);
    let index = repository.index(&[
        "a 1",
        "b 1",
        "b 2",
        "c++ 1+dfsg; Architecture: all",
        "tool 1; Multi-Arch: allowed",
        "foreign 1; Architecture: arm64",
        "plain 1; Pre-Depends: a; Depends: b (>= 2),\n c++, tool:any; Recommends: circle; Suggests: circle",
        "circle 1; Depends: round",
        "round 1; Depends: circle",
        "first 1; Depends: a | b",
        "fallback 1; Depends: gone | foreign | a (>> 1) | b",
        "met 1; Depends: b, a | b",
        "blas-old 1; Provides: blas (= 2), lapack",
        "blas-new 1; Provides: blas (= 3); Conflicts: blas",
        "blas-bare 9; Provides: blas",
        "virtual 1; Depends: blas (>= 3)",
        "fake-a 1; Provides: a",
        "picky 1; Depends: a | b; Conflicts: a",
        "broken 1; Depends: gone",
        "careful 1; Depends: broken | a",
    ]);
    repository.publish("stable", "", &index);
    let line = repository.line("stable");
    for (packages, expected) in [
        ("plain", "a_1 b_2 c++_1+dfsg plain_1 tool_1"),
        ("circle", "circle_1 round_1"),
        ("first", "a_1 first_1"),
        ("first b", "b_2 first_1"),
        ("fallback", "b_2 fallback_1"),
        ("met b=1", "b_1 met_1"),
        ("virtual", "blas-new_1 virtual_1"),
        ("lapack", "blas-old_1"),
        ("picky b", "b_2 picky_1"),
        ("careful", "a_1 careful_1"),
    ] {
        assert_like_apt(&repository, &[&line], packages, expected);
    }
}

fn versions_are_ordered_as_apt_orders_them() {
    let dir = Dir::new();
    let repository = Repository::new(&dir);
    let index = repository.index(&[
        "a 1.9",
        "a 1.10",
        "b 1:0.1",
        "b 2",
        "c 1.0~rc1",
        "c 1.0",
        "d 1.0+b1",
        "d 1.0a",
        "e 1-2-10",
        "e 1-2-9",
        "f 1a",
        "f 1a0~",
    ]);
    repository.publish("stable", "", &index);
    let expected = "a_1.10 b_1_0.1 c_1.0 d_1.0+b1 e_1-2-10 f_1a";
    assert_like_apt(&repository, &[&repository.line("stable")], "a b c d e f", expected);
}

fn experimental_gives_only_what_nothing_else_can() {
    let dir = Dir::new();
    let repository = Repository::new(&dir);
    repository.publish("sid", "", &repository.index(&["blas 6; Depends: hip, z", "hip 6", "z 1"]));
    let index = repository.index(&["blas 7; Depends: hip (>= 7), z", "hip 7", "z 2"]);
    repository.publish("experimental", "NotAutomatic: yes\n", &index);
    let lines = ["experimental", "sid"].map(|suite| repository.line(suite));
    let lines = [&*lines[0], &lines[1]];
    assert_like_apt(&repository, &lines, "blas", "blas_6 hip_6 z_1");
    assert_like_apt(&repository, &lines, "blas/experimental", "blas_7 hip_7 z_1");
    // apt 2 gives up on this one.
    assert_eq!(names(&chosen(repository.resolve(&lines, "hip blas=7"))), "blas_7 hip_7 z_1");
}

fn the_systems_pins_count() {
    let dir = Dir::new();
    let repository = Repository::new(&dir);
    let distribution = repository.index(&[
        "info 5",
        "info 4; Source: tools (3)",
        "other 1",
        "either 1; Depends: info | other",
    ]);
    repository.publish("noble", "Origin: Ubuntu\n", &distribution);
    let vendor = repository.index(&["info 1", "hip 1; Depends: info"]);
    repository.publish("vendor", "Origin: repo.vendor\nLabel: Vendor GPU\n", &vendor);
    let lines = ["noble", "vendor"].map(|suite| repository.line_with("trusted=yes", suite));
    let lines = lines.each_ref().map(String::as_str);
    dir.write("etc/sources.list", lines.join("\n"));

    let pin = |packages: &str, pin: &str, priority: i32| {
        format!("# Why\nPackage: {packages}\nPin: {pin}\nPin-Priority: {priority}\n\n")
    };
    let prefer_vendor = pin("*", "release o=repo.vendor", 600);
    for (pins, package, expected) in [
        (String::new(), "hip", "hip_1 info_5"),
        (prefer_vendor.clone(), "hip", "hip_1 info_1"),
        (pin("*", "release l=Vendor GPU", 600), "hip", "hip_1 info_1"),
        (pin("*", "release o=Ubuntu,a=other", 100), "hip", "hip_1 info_5"),
        (pin("*", "release o=Ubuntu,c=main", 100), "hip", "hip_1 info_1"),
        (pin("*", "release o=Ubuntu,b=s390x", 100), "hip", "hip_1 info_5"),
        (pin("*", "release noble", 100), "hip", "hip_1 info_1"),
        (prefer_vendor + &pin("in* x", "version 4*", 700), "hip", "hip_1 info_4"),
        (pin("in?o", "version [34]", 700), "hip", "hip_1 info_4"),
        (pin("/^(x|INF)/", "version /^4$/", 700), "hip", "hip_1 info_4"),
        (pin("*", "release o=/vendor$/,x=1", 600), "hip", "hip_1 info_1"),
        (pin("*", "release x=1", -1), "hip", "hip_1 info_5"),
        (pin("info:amd64", "version 4", 700), "hip", "hip_1 info_4"),
        (pin("info:any", "version 4", 700), "hip", "hip_1 info_4"),
        (pin("in*:*", "version 4", 700), "hip", "hip_1 info_4"),
        (pin("inf[[:alpha:]]", "version 4", 700), "hip", "hip_1 info_5"),
        (pin("inf[!x] /^x(a|b){,2}/", "version 4", 700), "hip", "hip_1 info_4"),
        (pin("*", "release o=repo[[:punct:]]vendor", 600), "hip", "hip_1 info_1"),
        (pin("in{fo,x}*", "version 4", 700), "hip", "hip_1 info_5"),
        (pin("info:s390x", "version 4", 700), "hip", "hip_1 info_5"),
        (pin("src:tools", "release o=Ubuntu", 700), "hip", "hip_1 info_4"),
        (pin("info", "origin \"127.0.*\"", -1), "either", "either_1 other_1"),
    ] {
        dir.write("etc/preferences.d/vendor-pin", &pins);
        let ours = chosen(repository.resolve(&["system"], package));
        assert_eq!(names(&ours), expected, "{pins}");
        assert_eq!(repository.apt_answer(&lines, package), Some(ours), "{pins}");
    }
    repository.resolve(&["system"], "hip").fails(1, "info 5 in noble that a pin forbids");
    assert_eq!(names(&chosen(repository.resolve(&lines, "hip"))), "hip_1 info_5");

    dir.write("etc/preferences.d/vendor-pin", pin("/(inf/", "version 4", 700));
    repository.resolve(&["system"], "hip").fails(1, "cannot follow the pattern `/(inf/`");

    dir.write("etc/preferences.d/vendor-pin", pin("*", "version 4", 700));
    for setting in [
        "APT::Default-Release \"vendor\";\n",
        "APT::Default-Release \"/^vendor(|-updates)$/\";\n",
        "APT { // Ours\n Get { A \"1\"; };\n Default-Release \"vendor\"; /* Default-Release \"noble\"; */ };\n",
    ] {
        dir.write("etc/apt.conf.d/default", setting);
        let ours = chosen(repository.resolve(&["system"], "hip").says("apt ignores too"));
        assert_eq!(names(&ours), "hip_1 info_1", "{setting}");
        assert_eq!(repository.apt_answer(&lines, "hip"), Some(ours), "{setting}");
    }
}

fn a_package_comes_before_those_that_provide_its_name() {
    let dir = Dir::new();
    let repository = Repository::new(&dir);
    let stable = repository.index(&["app 1; Depends: blas", "imitation 1; Provides: blas"]);
    repository.publish("stable", "", &stable);
    let fields = "NotAutomatic: yes\nButAutomaticUpgrades: yes\n";
    repository.publish("backports", fields, &repository.index(&["blas 1"]));
    let lines = ["stable", "backports"].map(|suite| repository.line_with("trusted=yes", suite));
    assert_like_apt(&repository, &[&lines[0], &lines[1]], "app", "app_1 blas_1");
}

fn what_cannot_be_met_is_named_with_what_there_is() {
    let dir = Dir::new();
    let repository = Repository::new(&dir);
    let index = repository.index(&[
        "rocblas 1; Depends: hip (>= 2)",
        "hip 1",
        "one 1; Provides: any",
        "other 1; Provides: any; Breaks: one (<< 2)",
    ]);
    repository.publish("sid", "", &index);
    let line = repository.line("sid");
    for (packages, message) in [
        ("rocbals", "no package rocbals (did you mean rocblas?)"),
        ("hip=2", "no package hip=2 (there is hip 1 in sid)"),
        (
            "rocblas",
            "rocblas 1 depends on hip (>= 2), which no repository has (there is hip 1 in sid)",
        ),
        ("any", "any is a virtual package; name one of one, other"),
        ("one other", "other 1 in sid cannot go with one 1 in sid"),
    ] {
        repository.resolve(&[&line], packages).fails(1, message);
        assert_eq!(repository.apt_answer(&[&line], packages), None, "{packages}");
    }
    repository.bundle(&[&line], "-n").fails(2, "--package");
    repository.bundle(&[], "-n --package hip").fails(2, "--apt");
}

fn other_gpus_and_the_c_library_are_skipped() {
    let dir = Dir::new();
    let repository = Repository::new(&dir);
    let index = repository.index(&[
        "blas 1; Depends: libc6 (>= 2.999), blas-gfx90a, blas-gfx1100, fft-gfx90a | fft-gfx1100",
        "blas-gfx90a 1; Depends: gone",
        "blas-gfx1100 1",
        "fft-gfx90a 1",
        "rand 1; Depends: rand-gfx1030, rand-gfx1100",
        "rand-gfx1030 1",
        "rand-gfx1100 1",
        "fft-gfx1100 1",
    ]);
    repository.publish("sid", "", &index);
    let ran =
        repository.bundle(&[&repository.line("sid")], "-n --json --gfx gfx1100 --package blas");
    let ran = ran.says("the packages need glibc 2.999, and this machine has 2.");
    assert_eq!(names(&chosen(ran)), "blas-gfx1100_1 blas_1 fft-gfx1100_1");

    // A gfx1031 has no package of its own, and runs gfx1030's code.
    let ran =
        repository.bundle(&[&repository.line("sid")], "-n --json --gfx gfx1031 --package rand");
    assert_eq!(names(&chosen(ran)), "rand-gfx1030_1 rand_1");
}

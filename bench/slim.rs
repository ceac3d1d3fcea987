//! Cutting real librocblas down to one GPU's code.

use std::fs;

use crate::harness::Goal::AtMost;
use crate::harness::{Bench, MIB, Race, Unit, inputs};

pub fn run(bench: &Bench) {
    let rocblas = inputs::rocm_library("librocblas.so.");
    bench.start_from(&rocblas, "lib.so");
    let slim = |flags: &str, output: &'static str| {
        bench
            .ours(&format!("slim --gfx gfx1100 {flags} lib.so -o {output}"))
            .prepare(move || drop(fs::remove_file(bench.path(output))))
            .verify(move |_| {
                bench.tool(&bench.elfpatch, &format!("check {output}"));
                let code = bench.tool(&bench.elfpatch, &format!("show --gpu {output}"));
                assert!(!code.prints("gfx1100").stdout.contains("gfx90a"));
            })
    };
    let cp = bench.peer("cp", "lib.so copy.so").verify(|_| {
        assert_eq!(inputs::size(&bench.path("copy.so")), inputs::size(&rocblas));
        fs::remove_file(bench.path("copy.so")).unwrap();
    });
    let [plain, _, cp] = bench.race(
        Race::new("Slimming librocblas to gfx1100", 5),
        [slim("", "plain.so"), slim("--compress", "small.so").named("elfpatch --compress"), cp],
    );
    bench.target("`slim`: time against `cp`", plain.wall / cp.wall, Unit::Times, AtMost(1.0));
    bench.target("`slim`: peak memory", plain.peak, Unit::Memory, AtMost(128.0 * MIB));
    for (command, output, goal) in
        [("slim", "plain.so", 135e6), ("slim --compress", "small.so", 55e6)]
    {
        let what = format!("`{command}`: size of librocblas");
        bench.target(what, inputs::size(&bench.path(output)), Unit::Size, AtMost(goal));
    }
}

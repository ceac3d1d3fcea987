//! The bundle parser on damaged input.

use elfpatch_amdgpu::fatbin::slim_bundle;
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::fixture::{Bundle, TARGETS, ZLIB, ZSTD};

tests![what_is_accepted_comes_out_slim];

fn what_is_accepted_comes_out_slim() {
    let (bundle, gfx) = (Bundle::new(TARGETS, 20), "gfx1100".parse().unwrap());
    let mut seeds = vec![bundle.aligned(1), bundle.aligned(8)];
    seeds.extend((1..=3).flat_map(|version| [ZLIB, ZSTD].map(|m| bundle.compressed(version, m))));
    let cases = (select(seeds), vec(any::<(Index, u8)>(), 0..4), any::<bool>());
    let config =
        Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    let result = TestRunner::new(config).run(&cases, |(mut bytes, damage, compress)| {
        for (index, byte) in &damage {
            *index.get_mut(&mut bytes) = *byte;
        }
        match slim_bundle(&bytes, &gfx, compress) {
            Ok(slim) => assert_eq!(slim_bundle(&slim, &gfx, compress).unwrap(), slim),
            Err(error) => assert!(!damage.is_empty(), "{error}"),
        }
        Ok(())
    });
    result.unwrap();
}

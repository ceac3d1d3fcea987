//! Random edits of random files agree with a simple model, and the files still run.

mod fixture;
mod model;
mod step;

use elfpatch_patcher::{Options, patch_bytes, patch_file};
use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::fixture::{Fixture, SUBJECT};
use self::model::{Metadata, Model};
use self::step::Step;
use super::judge::assert_sound;
use crate::support::{Dir, tool};

tests![
    edits_of_bfd_output_agree_with_the_model,
    edits_of_gold_output_agree_with_the_model,
    edits_of_lld_output_agree_with_the_model,
    edits_of_mold_output_agree_with_the_model,
];

fn edits_agree_with_the_model(linker: &'static str) {
    tool(&format!("ld.{linker}"));
    tool("cc");
    tool("readelf");
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut runner = TestRunner::new(Config {
        cases: setting("PROPTEST_CASES", 12),
        rng_seed: RngSeed::Fixed(setting("PROPTEST_RNG_SEED", 1).into()),
        max_shrink_iters: 100,
        failure_persistence: None,
        ..Config::default()
    });
    let cases = (Fixture::any(linker), vec(Step::any(), 1..8));
    let outcome = runner.run(&cases, |(fixture, steps)| {
        run_case(&fixture, &steps);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn run_case(fixture: &Fixture, steps: &[Step]) {
    let dir = Dir::new();
    fixture.build(&dir);
    let mut model = Model::new(&dir, fixture.exports);
    for step in steps {
        let edits = model.take(step);
        let (in_memory, _) = patch_bytes(&dir.read(SUBJECT), &edits).unwrap();
        patch_file(&dir.path(SUBJECT), &edits, &Options::new()).unwrap();
        assert!(dir.read(SUBJECT) == in_memory, "patch_file and patch_bytes differ");

        assert_sound(&dir, SUBJECT);
        assert_eq!(Metadata::read(&dir), model.metadata);
        let (names, output) = model.lookups();
        assert_eq!(fixture.run(&dir, &names), output);
    }
}

fn edits_of_bfd_output_agree_with_the_model() {
    edits_agree_with_the_model("bfd");
}

fn edits_of_gold_output_agree_with_the_model() {
    edits_agree_with_the_model("gold");
}

fn edits_of_lld_output_agree_with_the_model() {
    edits_agree_with_the_model("lld");
}

fn edits_of_mold_output_agree_with_the_model() {
    edits_agree_with_the_model("mold");
}

//! A test runner in which a test that lacks its tool counts as ignored, not as passed.

use std::panic;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

pub type Test = (&'static str, fn());

/// Lists a module's tests.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[$crate::support::harness::Test] =
            &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
}

/// Lists an area's modules.
macro_rules! modules {
    ($($module:ident),* $(,)?) => {
        pub const MODULES: &[&[$crate::support::harness::Test]] = &[$($module::TESTS),*];
    };
}

struct Skipped(String);

/// Ends the current test as ignored, for this reason.
pub fn skip(reason: impl Into<String>) -> ! {
    panic::resume_unwind(Box::new(Skipped(reason.into())))
}

pub fn run(areas: &[&[&[Test]]]) -> ExitCode {
    let trials =
        areas.concat().concat().into_iter().map(|(name, test)| {
            Trial::ignorable_test(name.trim_start_matches("suite::"), move || {
                match panic::catch_unwind(test).map_err(|payload| payload.downcast::<Skipped>()) {
                    Ok(()) => Ok(Completion::Completed),
                    Err(Ok(skipped)) => Ok(Completion::ignored_with(skipped.0)),
                    Err(Err(payload)) => panic::resume_unwind(payload),
                }
            })
        });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

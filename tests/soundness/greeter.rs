//! Edits that fit nowhere in a program, and that show when it runs.

use super::judge::{edit, longer_interpreter};
use crate::support::Dir;

/// What an edited program prints before its own output.
pub const GREETING: &str = "greetings\n";

/// Gives `program` a longer interpreter, and a library that only a new run path leads to.
#[track_caller]
pub fn add_greeter(dir: &Dir, program: &str) {
    dir.cc("greeter/libgreeter.so", "-shared -fPIC @soundness/greeter.c");
    edit(dir, &format!("set-interpreter {}", longer_interpreter(dir, program)), program);
    edit(dir, &format!("rpath add $ORIGIN{}/greeter", "/.".repeat(100)), program);
    edit(dir, "add-needed libgreeter.so", program);
}

/// `program` prints `output`, and still does with the greeter added.
#[track_caller]
pub fn assert_takes_greeter(dir: &Dir, program: &str, output: &str) {
    assert_eq!(dir.exec(program).ok().stdout, output);
    add_greeter(dir, program);
    assert_eq!(dir.exec(program).ok().stdout, format!("{GREETING}{output}"));
}

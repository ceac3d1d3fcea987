//! `--help`, usage errors and completions.

use crate::support::Dir;

tests![wrong_usage_exits_2, completions_name_the_commands];

fn wrong_usage_exits_2() {
    Dir::new().elfpatch(["no-such-command"]).fails(2, "no-such-command");
}

fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Dir::new().elfpatch(["completions", shell]).ok().prints("completions");
    }
}

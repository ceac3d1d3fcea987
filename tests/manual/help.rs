//! Usage errors, man pages and completions. cli/commands/manual/tests.rs checks the examples.

use crate::support::{Dir, ELFPATCH, Run, tool};

tests![
    wrong_usage_exits_2,
    bash_completes_commands_and_flags,
    fish_completes_commands_and_flags,
    zsh_reads_its_completions,
    every_command_gets_a_man_page_with_its_flags_and_example,
    man_pages_into_a_file_is_an_error,
];

fn wrong_usage_exits_2() {
    Dir::new().elfpatch(["no-such-command"]).fails(2, "no-such-command");
}

/// A directory with the shell's completions in a file named `_elfpatch`.
fn completions(shell: &str) -> Dir {
    let dir = Dir::new();
    dir.write("_elfpatch", dir.elfpatch(["completions", shell]).ok().stdout);
    dir
}

fn bash_completes_commands_and_flags() {
    let script = r#". ./_elfpatch
        COMP_WORDS=(elfpatch "$@") COMP_CWORD=$#
        _elfpatch elfpatch "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    let dir = completions("bash");
    dir.tool("bash", ["-c", script, "bash", "comp"]).ok().prints("completions");
    dir.tool("bash", ["-c", script, "bash", "gfx", "--js"]).ok().prints("--json");
}

fn fish_completes_commands_and_flags() {
    let dir = completions("fish");
    std::os::unix::fs::symlink(ELFPATCH, dir.path("elfpatch")).unwrap();
    let script = "set -p PATH $PWD; source _elfpatch
        complete -C 'elfpatch comp'; complete -C 'elfpatch gfx --js'";
    let mut fish = dir.command(tool("fish"));
    fish.env("HOME", dir.root()).args(["--no-config", "-c", script]);
    fish.run().ok().prints("completions\t").prints("--json\t");
}

fn zsh_reads_its_completions() {
    let script = "set -e; zsh -n _elfpatch
        fpath=($PWD $fpath); autoload compinit; compinit -u -D; print $_comps[elfpatch]";
    completions("zsh").tool("zsh", ["-fc", script]).ok().prints("_elfpatch");
}

fn every_command_gets_a_man_page_with_its_flags_and_example() {
    let dir = Dir::new();
    dir.elfpatch(["man", "share/man1"]).ok();
    let help = dir.elfpatch(["--help"]).ok().stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap().lines();
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in commands.filter(|name| !matches!(*name, "" | "help")) {
        let page = String::from_utf8(dir.read(format!("share/man1/elfpatch-{command}.1"))).unwrap();
        let page = page.replace("\\-", "-");
        let (options, examples) = page.split_once(".SH EXAMPLES\n.nf").unwrap();
        assert!(options.contains("--quiet"), "{page}");
        assert!(examples.contains(&format!("elfpatch {command}")), "{page}");
    }
}

fn man_pages_into_a_file_is_an_error() {
    let dir = Dir::new();
    dir.write("file", "");
    dir.elfpatch(["man", "file"]).fails(1, "file: File exists");
}

//! The patterns in apt's pins: globs, and regular expressions between slashes.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

/// The memory for one compiled pattern. A real one takes a few hundred bytes.
const MAX_SIZE: usize = 64 << 10;

/// Letter case does not matter to it.
pub(super) struct Pattern(Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let refused = || {
            format!(
                "elfpatch cannot follow the pattern `{text}`; correct it, or give --apt the \
                 repositories in place of `system`"
            )
        };
        let expression = match text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            Some(expression) => expression.replace("{,", "{0,"),
            None => expression_for(text),
        };
        let mut builder = Regex::builder();
        builder.syntax(syntax::Config::new().case_insensitive(true).unicode(false).utf8(false));
        builder.configure(Regex::config().utf8_empty(false).nfa_size_limit(Some(MAX_SIZE)));
        builder.build(&expression).map(Self).map_err(|_| refused())
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

/// The regular expression for a glob as `fnmatch` reads it: with named classes, and without braces.
fn expression_for(glob: &str) -> String {
    let mut expression = String::from("^");
    let mut rest = glob;
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match (first, rest.split_once(']')) {
            ('*', _) => expression += ".*",
            ('?', _) => expression += ".",
            ('[', Some((_, after))) => {
                // A named class, such as `[:digit:]`, has brackets of its own.
                let mut after = after;
                while rest[..rest.len() - after.len()].ends_with(":]")
                    && let Some((_, later)) = after.split_once(']')
                {
                    after = later;
                }
                let class = &rest[..rest.len() - after.len()];
                expression += "[";
                expression += &class.strip_prefix('!').map_or(class.into(), |it| format!("^{it}"));
                rest = after;
            }
            _ => {
                for byte in first.to_string().bytes() {
                    expression += &format!("\\x{byte:02x}");
                }
            }
        }
    }
    expression + "$"
}

//! The patterns in apt's pins: globs, and regular expressions between slashes.

use globset::Glob;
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
            Some(expression) => expression.to_owned(),
            // The glob library would take a class such as `[[:digit:]]` for its letters.
            None if text.contains("[:") => return Err(refused()),
            None => Glob::new(text).map_err(|_| refused())?.regex().to_owned(),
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

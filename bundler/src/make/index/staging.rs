//! What `bundle` reads of its inputs, and which members it guesses will be wanted.

use std::path::{Path, PathBuf};

use elfpatch_archive::format::Scope;

use super::facts::Facts;
use crate::make::inputs::Input;
use crate::make::manifest::Settings;

/// It stages all but what a name shows to be excluded, for another GPU, or only for building.
pub struct Staging<'a> {
    /// The settings of each bundle that is being made.
    pub bundles: &'a [Settings],
    /// The outputs and their workspaces, which are never part of a source.
    pub skip: Vec<PathBuf>,
}

struct InputScope<'a>(&'a Staging<'a>, &'a Input);

impl Staging<'_> {
    /// What to read of an input.
    pub fn scope<'a>(&'a self, input: &'a Input) -> impl Scope + 'a {
        InputScope(self, input)
    }

    /// Whether an `exclude` matches the member at `path`.
    pub fn excludes(&self, input: &Input, path: &str) -> bool {
        let settings = &self.bundles[0];
        let place = settings.vendor.place(origin(input, path));
        [path, origin(input, path)]
            .iter()
            .any(|name| settings.excluder(&input.source, [name, &place]).is_some())
    }

    /// Whether the member at `path` is likely to be wanted.
    pub fn expects(&self, input: &Input, path: &str, facts: &Facts) -> bool {
        let settings = &self.bundles[0];
        let origin = origin(input, path);
        let place = &settings.vendor.place(origin);
        let is_wanted = || {
            let is_library = facts.elf().is_some_and(|elf| elf.is_library)
                && !settings.vendor.verbatim.matches(place);
            (settings.dev || !settings.vendor.dev_files.matches(place))
                || is_library
                || settings.vendor.licenses.matches(place)
                || settings.vendor.is_known_data(place)
                || !settings.includers(&input.source, [origin, place]).is_empty()
        };
        self.bundles.iter().any(|settings| settings.gfx_keeps(place))
            && settings.excluder(&input.source, [origin, place]).is_none()
            && is_wanted()
    }
}

fn origin<'a>(input: &Input, path: &'a str) -> &'a str {
    input.strip_prefix.as_ref().and_then(|prefix| prefix.strip(path)).unwrap_or(path)
}

impl Scope for InputScope<'_> {
    fn chooses(&self, name: &str) -> bool {
        self.0.bundles[0].vendor.site_packages.matches(name)
    }

    fn skips(&self, path: &Path) -> bool {
        self.0.skip.iter().any(|skipped| skipped == path)
    }

    fn does_without(&self, path: &str) -> bool {
        let settings = &self.0.bundles[0];
        settings.excluder(&self.1.source, [path, &settings.vendor.place(path)]).is_some()
    }

    fn follows_links_out(&self) -> bool {
        true
    }
}

//! The directories that a CMake package refuses to load without.
//!
//! A file from `configure_package_config_file` checks each with `set_and_check`, used or not. On a
//! system, `bin` is there even if the package has no program.

use std::collections::BTreeMap;
use std::fs;

use elfpatch_archive::path;
use elfpatch_archive::text::MAX_TEXT;

use super::bundle::Bundle;
use super::tree::Tree;
use crate::error::{Context, Error};
use crate::record::{Entry, Relation, Role};

/// Wheels, Git and Bazel keep no empty directory, so each gets this file.
const PLACEHOLDER: &str = ".keep";

impl Bundle<'_> {
    /// The places of the sources' files in such directories, if the plan has none of them. Each is
    /// given with the CMake file that asks.
    pub fn wanted_by_cmake(&self) -> Result<BTreeMap<String, String>, Error> {
        let mut wanted = BTreeMap::new();
        for config in self.cmake_configs() {
            let file = self.staged(config);
            let text = fs::read(&file).context("read", &file)?;
            for directory in checked_directories(config, &String::from_utf8_lossy(&text)) {
                if path::below(&self.plan.files, &directory).next().is_some() {
                    continue;
                }
                for (rest, _) in path::below(&self.index.files, &directory) {
                    let place = path::join(&directory, rest);
                    if self.settings.gfx_keeps(&place) {
                        wanted.insert(place, config.to_owned());
                    }
                }
            }
        }
        Ok(wanted)
    }

    fn cmake_configs(&self) -> impl Iterator<Item = &str> {
        let configs = self.plan.files.iter().filter(|(path, planned)| {
            let is_named = path.ends_with("-config.cmake") || path.ends_with("Config.cmake");
            is_named && self.index.blobs[&planned.blob()].size <= MAX_TEXT
        });
        configs.map(|(path, _)| path.as_str())
    }
}

/// Makes those directories that no package has a file in.
pub fn add_directories(bundle: &Bundle, tree: &mut Tree) -> Result<(), Error> {
    for config in bundle.cmake_configs() {
        let file = tree.root.join(config);
        let text = fs::read(&file).context("read", &file)?;
        for directory in checked_directories(config, &String::from_utf8_lossy(&text)) {
            let path = path::join(&directory, PLACEHOLDER);
            let is_entry = |dir: &str| tree.record.files.iter().any(|entry| entry.path == dir);
            if tree.root.join(&directory).exists() || path::ancestors(&path).any(is_entry) {
                continue;
            }
            let cause = Some(Relation::DataOf.by(config));
            tree.add(Entry { path, role: Role::Dev, cause, ..Entry::default() }, b"")?;
        }
    }
    Ok(())
}

/// The directories in the bundle that the file at `config` checks for.
fn checked_directories(config: &str, text: &str) -> Vec<String> {
    let mut prefixes = calls(text, "get_filename_component").filter_map(|(variable, value)| {
        let up = value.strip_prefix("${CMAKE_CURRENT_LIST_DIR}/")?;
        (variable == "PACKAGE_PREFIX_DIR").then_some(up)
    });
    let Some(prefix) = prefixes.next().and_then(|up| path::follow(path::parent(config), up)) else {
        return Vec::new();
    };
    let directories = calls(text, "set_and_check").filter_map(|(variable, value)| {
        // The macro checks files too, and only the variable's name tells them apart.
        let is_directory = variable.to_ascii_uppercase().trim_end_matches('S').ends_with("DIR");
        let inner = value.strip_prefix("${PACKAGE_PREFIX_DIR}/")?;
        if !is_directory || inner.contains('$') {
            return None;
        }
        path::follow(&prefix, inner.trim_start_matches('/'))
    });
    directories.filter(|directory| !directory.is_empty()).collect()
}

/// The first two arguments of each call of `command` that starts a line.
fn calls<'a>(text: &'a str, command: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.match_indices('(').filter_map(move |(at, _)| {
        let line = text[..at].trim_end();
        let start = line.len().checked_sub(command.len())?;
        let (before, name) = line.split_at_checked(start)?;
        if !name.eq_ignore_ascii_case(command) {
            return None;
        }
        let before = before.trim_end_matches([' ', '\t', '\u{feff}']);
        if !before.is_empty() && !before.ends_with('\n') {
            return None;
        }
        let arguments = text[at + 1..].split(['(', ')']).next()?;
        let (variable, rest) = arguments.trim_start().split_once(char::is_whitespace)?;
        let value = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => rest.split_whitespace().next()?,
        };
        Some((variable, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_directories_inside_the_bundle_are_found() {
        let text = r#"get_filename_component(PACKAGE_PREFIX_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../" ABSOLUTE)
            set_and_check( a_BIN_DIR "${PACKAGE_PREFIX_DIR}/bin" )
            SET_AND_CHECK (a_INCLUDE_DIRS
                ${PACKAGE_PREFIX_DIR}/include/a/)
            # set_and_check(a_OLD_DIR "${PACKAGE_PREFIX_DIR}/old")
            set_and_check(a_EXECUTABLE "${PACKAGE_PREFIX_DIR}/bin/a")
            set_and_check(a_SOME_DIR "${PACKAGE_PREFIX_DIR}/${some}")
            set_and_check(a_OUTER_DIR "${PACKAGE_PREFIX_DIR}/../outer")"#;
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let found = checked_directories("lib/cmake/a/a-config.cmake", &text);
            assert_eq!(found, ["bin", "include/a"]);
        }
    }
}

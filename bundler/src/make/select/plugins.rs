//! Plugins: libraries that a program finds by their path, or by listing their directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use elfpatch_archive::{path, text};

use super::closure::Closure;
use super::companions::first_word;
use super::libraries::{Library, is_in_plugin_root, is_library_directory};
use crate::make::index::{Facts, File, Kind};
use crate::record::{Relation, Role};

impl<'a> Closure<'a> {
    /// Keeps, each at its own place, the plugins that share their name with another.
    pub fn keep_namesakes(&mut self) {
        for &file in &self.offered.namesakes {
            let is_default = self.index.packages[&file.package].input.source.include.is_empty();
            let name = path::file_name(&file.at.place);
            if is_default && !self.settings.leaves_to_host(name) {
                let cause = Relation::AskedFor.by("default, since no --lib is given");
                self.keep_file(file, &file.at.place, Role::Data, cause);
            }
        }
    }

    /// The places of kept libraries, outside `lib/` itself, where a program may look for them.
    pub fn plugin_places(&self) -> Vec<(String, &'a Library<'a>)> {
        let programs = self.program_directories();
        let mut directories = programs.clone();
        let mut places = Vec::new();
        // Nothing is linked to a plugin, so whatever uses it may go by its path.
        for library in self.kept_libraries().filter(|library| !self.is_linked(library)) {
            for file in library.files.iter().filter(|file| file.is_direct) {
                let place = &file.at.place;
                let directory = path::parent(place);
                if self.index.packages[&file.package].kind == Kind::Wheel {
                    places.push((place.clone(), library));
                } else if is_in_plugin_root(place) || is_in_prefix_of(&programs, place) {
                    if !is_library_directory(directory) {
                        directories.insert(directory);
                    } else if place.starts_with("lib/") {
                        places.push((place.clone(), library));
                    }
                }
            }
        }
        // A listing of such a directory also shows its links, and the plugins that others need.
        for library in self.kept_libraries() {
            let listed = library.files.iter().map(|file| &file.at.place);
            let listed = listed.filter(|place| directories.contains(path::parent(place)));
            places.extend(listed.map(|place| (place.clone(), library)));
        }
        places.retain(|(place, _)| path::parent(place) != "lib");
        places
    }

    /// The plugins of kept libraries and programs that the bundle lacks, by their directory.
    pub fn left_out_plugins(&self) -> BTreeMap<&'a str, Vec<&'a File>> {
        let programs = self.program_directories();
        let mut words = BTreeSet::new();
        for library in self.kept_libraries() {
            words.insert(first_word(library.soname));
        }
        for (path, kept) in &self.found.files {
            if self.is_program(kept.file) {
                words.insert(first_word(path::file_name(path)));
            }
        }
        words.remove("");
        // As in `lib/ggml/backends0`, whose owner is libggml.
        let has_owner = |directory: &str| {
            let mut names = path::names(directory).skip(1);
            is_in_plugin_root(directory) && names.any(|name| words.contains(&first_word(name)))
        };

        let mut lacking = BTreeMap::<&str, Vec<_>>::new();
        let mut picked = BTreeSet::new();
        for file in self.possible_plugins() {
            let directory = path::parent(&file.at.place);
            if path::file_name(directory) == "lib" {
                continue;
            }
            if self.has_file(file) {
                picked.insert(directory);
            } else if is_beside(&programs, directory) || has_owner(directory) {
                lacking.entry(directory).or_default().push(file);
            }
        }
        // Where the user has picked some plugins, the others are left out on purpose.
        lacking.retain(|directory, _| !picked.contains(directory));
        lacking
    }

    /// The shared objects that no file of any package is linked to, and that the settings allow.
    fn possible_plugins(&self) -> impl Iterator<Item = &'a File> {
        let settings = self.settings;
        let programs = self.program_directories();
        let is_plugin = move |file: &&File| {
            let place = &file.at.place;
            let name = path::file_name(place);
            let above = path::parent(path::parent(place));
            let Some(elf) = self.index.facts(file).elf() else { return false };
            file.is_direct
                && elf.is_library
                && self.offered.fits(elf)
                && settings.vendor.names_library(place)
                && settings.gfx_keeps(place)
                && (programs.contains(above) || !settings.vendor.dev_files.matches(above))
                && !settings.leaves_to_host(name)
                && !settings.remove.matches(place)
                && !settings.remove.matches(&format!("lib/{name}"))
                && !self.offered.is_needed(elf.soname.as_deref().unwrap_or(name))
        };
        self.index.all_files().filter(is_plugin)
    }

    fn has_file(&self, file: &File) -> bool {
        match self.offered.at(file) {
            Some(library) => self.has(library),
            None => self.found.files.values().any(|kept| !kept.blobs.is_disjoint(&file.blobs)),
        }
    }

    /// The directories of the programs that are kept.
    fn program_directories(&self) -> BTreeSet<&'a str> {
        let kept = self.found.files.values();
        let programs = kept.filter(|kept| kept.role != Role::Dev && self.is_program(kept.file));
        programs.map(|kept| path::parent(&kept.file.at.place)).collect()
    }

    fn is_program(&self, file: &File) -> bool {
        match self.index.facts(file) {
            Facts::Elf(elf) => !elf.is_library,
            facts => matches!(facts, Facts::Executable),
        }
    }
}

/// The warning about the plugins that are left out, if there are any.
pub fn warning(left_out: &BTreeMap<&str, Vec<&File>>) -> Option<String> {
    let counts = left_out.iter().map(|(directory, files)| match *directory {
        "" => format!("{} in the top directory", files.len()),
        _ => format!("{} in {directory}", files.len()),
    });
    (!left_out.is_empty()).then(|| {
        format!(
            "plugins of a kept library or program are left out: {}; --include keeps them, and \
             --exclude silences this",
            text::some_of(Vec::from_iter(counts))
        )
    })
}

/// Whether a place is below the parent of a program's directory, as `plugins/x.so` is for `bin`.
fn is_in_prefix_of(programs: &BTreeSet<&str>, place: &str) -> bool {
    programs.iter().any(|directory| Path::new(place).starts_with(path::parent(directory)))
}

/// Whether a directory is a program's, or lies in it as `bin/backends` does.
fn is_beside(programs: &BTreeSet<&str>, directory: &str) -> bool {
    let parent = path::parent(directory);
    programs.contains(directory) || (!parent.is_empty() && programs.contains(parent))
}

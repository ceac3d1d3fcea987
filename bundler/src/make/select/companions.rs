//! The files that lie beside a library, and that no rule names.
//!
//! A package that is laid out to run keeps them where its code looks. A distribution's directories
//! are shared by many programs, so there they are left out, and a warning says so.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_archive::{path, text};

use super::closure::Closure;
use super::libraries::Library;
use crate::make::index::{Facts, File, Kind};
use crate::record::{Cause, Relation, Role};

/// One file or directory beside some libraries, or in the `share` of their prefix.
#[derive(Default)]
struct Group<'a> {
    /// Each with its path in the bundle if it moves along with the libraries.
    files: Vec<(&'a File, String)>,
    has_library: bool,
    /// Whether it has a `lib` or a `bin` of its own.
    is_prefix: bool,
}

impl<'a> Closure<'a> {
    /// Keeps the files at some places, each for the kept file that names its directory.
    pub fn keep_named(&mut self, named: &BTreeMap<String, String>) {
        let index = self.index;
        for (place, by) in named {
            for file in &index.files[place] {
                self.keep_companion(file, place, Relation::DataOf.by(by));
            }
        }
        self.follow();
    }

    /// Keeps the companions of the kept libraries, and of the plugins among those companions.
    pub fn keep_companions(&mut self) {
        let mut done = BTreeSet::new();
        let mut left_out = BTreeMap::<String, Vec<&'a File>>::new();
        loop {
            let mut by_directory = BTreeMap::<_, Vec<_>>::new();
            let libraries = self.found.libraries.values().map(|kept| kept.library);
            for library in libraries.filter(|library| {
                done.insert(library.soname) && !self.settings.vendor.names_host(library.soname)
            }) {
                let own = library.files.iter().filter(|file| file.is_direct);
                own.for_each(|&file| {
                    by_directory
                        .entry((file.package, path::parent(&file.at.place)))
                        .or_default()
                        .push(library)
                });
            }
            if by_directory.is_empty() {
                break;
            }
            for ((package, directory), libraries) in
                by_directory.into_iter().filter(|((_, dir), _)| !dir.is_empty())
            {
                self.keep_beside(package, directory, &libraries, &mut left_out);
            }
            self.follow();
        }
        let kept = BTreeSet::from_iter(self.found.files.values().flat_map(|kept| &kept.blobs));
        // Where the user has picked some files, the others are left out on purpose.
        let is_picked = |File { package, at, .. }: &File| {
            let source = &self.index.packages[package].input.source;
            !self.settings.includers(source, [&at.origin, &at.place]).is_empty()
        };
        left_out.retain(|_, files| {
            files.iter().any(|file| file.blobs.iter().all(|id| !kept.contains(id)))
                && !files.iter().any(|file| is_picked(file))
        });
        // A whole system's tree also has the host's data, such as time zones and certificates.
        let words = BTreeSet::from_iter(self.found.libraries.keys().map(|name| first_word(name)));
        for (name, files) in &left_out {
            let is_named_alike = words.contains(&first_word(path::file_name(name)));
            for &file in files.iter().filter(|file| file.is_direct) {
                let is_packaged = self.index.packages[&file.package].identity.version.is_some();
                if is_packaged || is_named_alike {
                    self.found.left_out.push(file);
                }
            }
        }
        if !left_out.is_empty() {
            self.found.warnings.push(format!(
                "these lie beside a kept library, but no rule says that it reads them, so they are left \
                 out: {}; --include keeps them, and --exclude silences this",
                text::some_of(left_out.keys())
            ));
        }
    }

    fn keep_beside(
        &mut self,
        number: usize,
        directory: &str,
        libraries: &[&'a Library<'a>],
        left_out: &mut BTreeMap<String, Vec<&'a File>>,
    ) {
        let (settings, package) = (self.settings, &self.index.packages[&number]);
        let origin = libraries[0]
            .files
            .iter()
            .find(|file| file.package == number)
            .map_or("", |file| &file.at.origin);
        let is_distributions = origin.starts_with("usr/lib") || origin.contains("-linux-gnu/");
        let keeps_named =
            package.kind != Kind::Other || settings.preset.is_some() && !is_distributions;
        let keeps_unknown = package.kind != Kind::Other || keeps_named && settings.libs.is_empty();
        // A library that only its path leads to stays reachable there, and so its companions stay too.
        let moves = path::file_name(directory) == "lib"
            || !settings.has_links
            || libraries.iter().any(|l| self.is_linked(l));

        let (groups, neighbours) = self.groups(number, directory);
        for (name, group) in groups {
            let word = Some(first_word(path::file_name(&name)))
                .filter(|word| !group.is_prefix && neighbours.contains(word));
            let owner = match &word {
                Some(word) => libraries.iter().find(|library| first_word(library.soname) == *word),
                None => libraries.first().filter(|_| !group.has_library),
            };
            let Some(owner) = owner else { continue };
            for (file, moved) in group.files {
                let is_code = self.index.facts(file).elf().is_some();
                let is_kept =
                    (if word.is_some() { keeps_named } else { keeps_unknown && !is_code })
                        && self.keep_companion(
                            file,
                            if moves { &moved } else { &file.at.place },
                            Relation::DataOf.by(owner.path()),
                        );
                if !is_kept && !is_code {
                    left_out.entry(name.clone()).or_default().push(file);
                }
            }
        }
    }

    /// A package's groups around `directory`, by their place, and the first words of its libraries there.
    fn groups(
        &self,
        package: usize,
        directory: &str,
    ) -> (BTreeMap<String, Group<'a>>, BTreeSet<String>) {
        let (settings, mut groups, mut neighbours) =
            (self.settings, BTreeMap::<_, Group>::new(), BTreeSet::new());
        let share = (path::file_name(directory) == "lib")
            .then(|| (path::join(path::parent(directory), "share"), "share"));
        for (from, to) in [(directory.to_owned(), "lib")].into_iter().chain(share) {
            for (rest, files) in path::below(&self.index.files, &from) {
                for file in files.iter().filter(|file| file.package == package) {
                    let (library, moved, place) =
                        (self.offered.at(file), path::join(to, rest), &file.at.place);
                    let (top, inner) = rest.split_once('/').unwrap_or((rest, ""));
                    if inner.is_empty()
                        && (library.is_some() || settings.vendor.names_library(place))
                    {
                        neighbours.insert(first_word(top));
                        continue;
                    }
                    let lists = [
                        &settings.vendor.dev_files,
                        &settings.vendor.clutter,
                        &settings.vendor.licenses,
                        &settings.vendor.verbatim,
                    ];
                    let is_known =
                        lists.iter().any(|list| list.matches(place) || list.matches(&moved))
                            || settings.vendor.is_known_data(&moved);
                    if !is_known && settings.gfx_keeps(place) {
                        let group = groups.entry(path::join(&from, top)).or_default();
                        group.has_library |= library.is_some();
                        group.is_prefix |= inner.starts_with("lib/") || inner.starts_with("bin/");
                        group.files.push((file, moved));
                    }
                }
            }
        }
        (groups, neighbours)
    }

    /// Keeps a file unless that would make the bundle fail, and says whether it did.
    pub(super) fn keep_companion(&mut self, file: &'a File, path: &str, cause: Cause) -> bool {
        let size = |file: &File| file.blobs.first().map(|id| self.index.blobs[id].size);
        if let Some(kept) = self.found.files.get(path).filter(|kept| kept.blobs != file.blobs) {
            return size(kept.file) == size(file);
        }
        let library = self.offered.at(file);
        let obstacle = match (library, self.index.facts(file)) {
            (Some(library), _) if self.has(library) => None,
            (Some(library), _) if !self.offered.fits(library.elf) => return false,
            (_, Facts::Unreadable { .. }) => return false,
            (_, Facts::Elf(elf)) if self.offered.fits(elf) => {
                self.obstacle(elf, &self.settings.fixups_for(path), &file.at.place)
            }
            _ => None,
        };
        match &obstacle {
            Some(lacking) => self
                .found
                .warnings
                .push(format!("{path} is left out: it needs {lacking}, which no source has")),
            None => self.keep_file(file, path, Role::Data, cause),
        }
        obstacle.is_none()
    }
}

/// `acme` for `libacme_core.so.1`, `acme.images` and `Acme-2`.
pub fn first_word(name: &str) -> String {
    let name = name.strip_prefix("lib").unwrap_or(name);
    name.chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_ascii_lowercase()
}

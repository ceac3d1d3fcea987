//! The data that a library is known to read: what a preset names, and its kpack archives.

use std::collections::BTreeMap;

use elfpatch_archive::path;

use super::closure::Closure;
use super::libraries::Library;
use crate::elf::{Elf, GpuCode};
use crate::glob::PathGlob;
use crate::make::index::File;
use crate::record::{Kernels, Relation, Role};
use crate::vendor::LibraryRule;

impl<'a> Closure<'a> {
    pub(super) fn keep_data(&mut self, library: &Library, rule: &LibraryRule) {
        let globs = rule.data.iter().map(|glob| (glob, Role::Data));
        for (glob, role) in globs.chain(rule.kernels.iter().map(|glob| (glob, Role::Kernels))) {
            let files = self.files_for(glob);
            for (path, file) in &files {
                self.keep_file(file, path, role, Relation::DataOf.by(library.path()));
            }
            if role == Role::Kernels {
                let kernels = Kernels { library: library.path(), directory: glob.clone() };
                self.found
                    .kernels
                    .push((kernels, files.into_iter().map(|(_, file)| file).collect()));
            }
        }
    }

    /// The files that `glob` matches, each with its path in the bundle. If it matches no place, they
    /// are those of the first fallback that has any.
    fn files_for(&self, glob: &PathGlob) -> Vec<(String, &'a File)> {
        let files = self.matching(glob).map(|file| (file.at.place.clone(), file));
        let mut fallbacks = self.settings.vendor.fallbacks.iter().filter_map(|fallback| {
            // Of several releases side by side, the last by name.
            let mut by_directory = BTreeMap::<_, Vec<_>>::new();
            for file in self.matching(&fallback.from) {
                let (place, rest) = (&file.at.place, fallback.from.strip(&file.at.place)?);
                let path = path::join(&fallback.to, rest);
                if glob.matches(&path) {
                    by_directory
                        .entry(&place[..place.len() - rest.len()])
                        .or_default()
                        .push((path, file));
                }
            }
            by_directory.into_values().next_back()
        });
        Some(Vec::from_iter(files))
            .filter(|files| !files.is_empty())
            .or_else(|| fallbacks.next())
            .unwrap_or_default()
    }

    fn matching(&self, glob: &PathGlob) -> impl Iterator<Item = &'a File> {
        let start = glob.literal_start();
        let near = self
            .index
            .files
            .range(start.to_owned()..)
            .take_while(move |(place, _)| place.starts_with(start));
        near.filter(|(place, _)| glob.matches(place)).flat_map(|(_, files)| files)
    }

    /// Keeps the archives that the file at `path` seeks its GPU code in. They keep their position
    /// relative to it, wherever its package has it.
    pub(super) fn keep_archives(&mut self, path: &str, own: &[&File], elf: &Elf) {
        let GpuCode::Archives(search_paths) = &elf.gpu else { return };
        let (mut globs, mut archives) = (Vec::new(), Vec::new());
        for search_path in search_paths.iter().filter(|search_path| !search_path.starts_with('/')) {
            let Some(wanted) = path::follow(path::parent(path), search_path) else { continue };
            globs.push(archive_glob(&wanted));
            let (up, _) = search_path
                .split_at(search_path.len() - search_path.trim_start_matches("../").len());
            for directory in own.iter().map(|file| path::parent(&file.at.place)) {
                let (from, to) =
                    (path::follow(directory, up), path::follow(path::parent(path), up));
                let glob = path::follow(directory, search_path)
                    .and_then(|place| archive_glob(&place).parse().ok());
                let Some(((from, to), glob)) = from.zip(to).zip(glob) else { continue };
                for file in Vec::from_iter(self.matching(&glob)) {
                    let moved = path::join(&to, &path::relative(&from, &file.at.place));
                    self.keep_file(file, &moved, Role::Kernels, Relation::DataOf.by(path));
                    archives.push(file);
                }
            }
        }
        let glob =
            if let [only] = &globs[..] { only.clone() } else { format!("{{{}}}", globs.join(",")) };
        match glob.parse().ok().filter(|_| !globs.is_empty()) {
            Some(directory) => {
                self.found.kernels.push((Kernels { library: path.to_owned(), directory }, archives))
            }
            None => self.found.gpu_gaps.push(format!(
                "{path}: it seeks its GPU code outside the bundle, in {}",
                search_paths.join(", ")
            )),
        }
    }
}

/// A search path without a target names a list of archives, which lie beside it.
fn archive_glob(search_path: &str) -> String {
    let escaped = globset::escape(search_path).replace(',', "[,]");
    match escaped.strip_suffix(".kpm") {
        Some(stem) => format!("{stem}{{.kpm,[-_]gfx*}}"),
        None => escaped.replace("@GFXARCH@", "{gfx*,amdgcnspirv}"),
    }
}

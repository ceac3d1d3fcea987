//! Whether each library and program would load, and from inside the bundle.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use elfpatch_patcher::inspect::{self, Resolution, Resolver, Tree};
use rayon::prelude::*;

use super::Checker;
use super::files::Loadable;
use super::symbols::Exports;
use crate::path;

impl Checker<'_> {
    pub(super) fn check_loading(&mut self, files: &[Loadable], host_root: Option<&Path>) {
        let resolver = host_root.map_or_else(Resolver::new, |root| Resolver::new().root(root));
        // The shim preloads an unmodified bundle's libraries, so they are found by name.
        let preloading =
            resolver.clone().library_path(self.root.join("lib").as_os_str().as_bytes());
        let examined = Vec::from_par_iter(files.par_iter().map(|file| {
            let path = self.root.join(&file.path);
            let resolver = if file.is_unmodified { &preloading } else { &resolver };
            Ok::<_, elfpatch_patcher::FileError>((
                inspect::check_file(&path)?,
                resolver.resolve(&path)?,
            ))
        }));
        let mut exports = Exports::default();
        for (file, examined) in files.iter().zip(examined) {
            match examined {
                Ok((structure, tree)) => {
                    for fault in structure.faults {
                        self.fault(&file.path, fault.rule, fault.message);
                    }
                    self.check_dependencies(file, &tree, host_root);
                    self.check_symbols(file, &tree, files, &mut exports, host_root.is_some());
                }
                Err(failure) => self.fault(&file.path, "unreadable", failure.error),
            }
            self.check_run_paths(file);
        }
        self.check_copies(files);
    }

    pub(super) fn is_hosts(&self, name: &[u8]) -> bool {
        self.record.host.iter().any(|library| library.name.as_bytes() == name)
    }

    fn check_dependencies(&mut self, file: &Loadable, tree: &Tree, host_root: Option<&Path>) {
        for dependency in &tree.objects[0].dependencies {
            let name = dependency.name.escape_ascii();
            let found = match dependency.resolution {
                Resolution::Found { object, .. } => Some(&tree.objects[object].real_path),
                _ => None,
            };
            let is_inside = found.is_some_and(|path| path.starts_with(&self.root));
            let is_interpreter = file.info.interpreter.as_ref() == Some(&dependency.name);
            let (rule, place) = match host_root {
                _ if is_inside => ("missing-version", "the bundle".to_owned()),
                _ if !is_interpreter && !self.is_hosts(&dependency.name) => {
                    let message = format!("it needs {name}, which it does not find in the bundle");
                    self.fault(&file.path, "unresolved-library", message);
                    continue;
                }
                Some(root) => ("host", root.display().to_string()),
                None => continue,
            };
            if found.is_none() {
                self.fault(&file.path, rule, format_args!("it needs {name}, which {place} lacks"));
            } else if !dependency.is_met() {
                let versions = dependency.missing_versions.join(&b", "[..]);
                let message = format!(
                    "it needs {} of {name}, which the one in {place} lacks",
                    versions.escape_ascii()
                );
                self.fault(&file.path, rule, message);
            }
        }
    }

    fn check_run_paths(&mut self, file: &Loadable) {
        let lists =
            file.info.rpath.iter().chain(&file.info.runpath).filter(|list| !list.is_empty());
        for entry in lists.flat_map(|list| list.split(|&byte| byte == b':')) {
            let entry = String::from_utf8_lossy(entry);
            let rest = entry.strip_prefix("$ORIGIN").or_else(|| entry.strip_prefix("${ORIGIN}"));
            let inside =
                rest.and_then(|rest| path::follow(path::parent(&file.path), &format!(".{rest}")));
            let message = match &*entry {
                _ if inside.is_some() => continue,
                "" => {
                    "its run path has an empty entry, which means the current directory".to_owned()
                }
                entry => format!("its run path entry {entry} leads outside the bundle"),
            };
            self.find(!file.is_unmodified, &file.path, "leads-outside", message);
        }
    }

    fn check_copies(&mut self, files: &[Loadable]) {
        let mut first = BTreeMap::new();
        for file in files {
            let Some(soname) = &file.info.soname else { continue };
            let other = *first.entry(soname).or_insert(&file.path);
            if *other != file.path {
                let message =
                    format!("it is a second copy of {}, beside {other}", soname.escape_ascii());
                self.fault(&file.path, "two-copies", message);
            }
        }
    }
}

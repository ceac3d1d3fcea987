//! Whether every symbol that a file imports is defined by a library that is loaded with it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use elfpatch_patcher::Symbol;
use elfpatch_patcher::inspect::{Resolution, Tree};

use super::Checker;
use super::files::Loadable;
use crate::manifest::is_system_library;

/// How many symbols a finding names.
const SHOWN: usize = 5;

/// The names that each file defines, with their versions. A file is read once.
#[derive(Default)]
pub struct Exports(HashMap<PathBuf, Definitions>);

type Definitions = HashMap<Vec<u8>, Vec<Option<Vec<u8>>>>;

impl Exports {
    /// Drops the imports that the file at `path` satisfies.
    fn resolve(&mut self, path: &Path, imports: &mut Vec<Symbol>) {
        if imports.is_empty() {
            return;
        }
        let definitions = self.0.entry(path.to_owned()).or_insert_with(|| {
            let mut definitions = Definitions::new();
            for symbol in
                Symbol::read_all(path).into_iter().flatten().filter(|symbol| symbol.defined)
            {
                definitions.entry(symbol.name).or_default().push(symbol.version);
            }
            definitions
        });
        imports.retain(|import| {
            let fits = |version: &Option<_>| {
                version.is_none() || import.version.is_none() || *version == import.version
            };
            !definitions.get(&import.name).is_some_and(|versions| versions.iter().any(fits))
        });
    }
}

impl Checker<'_> {
    /// Without `judges_host`, the host's libraries in `tree` are this machine's. They only tell
    /// which of the imports without a version are the host's business.
    pub(super) fn check_symbols(
        &mut self,
        file: &Loadable,
        tree: &Tree,
        files: &[Loadable],
        exports: &mut Exports,
        judges_host: bool,
    ) {
        let direct = &tree.objects[0].dependencies;
        // A library or a version that is missing is a finding of its own.
        let is_judged = |library: &Vec<u8>| {
            direct.iter().any(|dependency| dependency.name == *library && dependency.is_met())
                && (judges_host || !self.is_hosts(library))
        };
        // The host's copy of such a library may define more than this machine's, if that has one.
        let is_unseen = |name: &[u8]| {
            !judges_host
                && self.is_hosts(name)
                && !is_system_library(&String::from_utf8_lossy(name))
        };
        let dependencies = tree.objects.iter().flat_map(|object| &object.dependencies);
        let (unseen, seen): (Vec<_>, _) = dependencies.partition(|needed| is_unseen(&needed.name));
        let sees_all =
            seen.iter().all(|needed| matches!(needed.resolution, Resolution::Found { .. }));
        let mut imports = Symbol::read_all(&tree.objects[0].real_path).unwrap_or_default();
        imports.retain(|symbol| {
            !symbol.defined && !symbol.weak && symbol.library.as_ref().map_or(sees_all, is_judged)
        });
        for object in &tree.objects[1..] {
            exports.resolve(&object.real_path, &mut imports);
        }
        let Some(all) = names(&imports) else { return };

        // A library may count on the program that loads it, or on another library of that program.
        for other in files {
            exports.resolve(&self.root.join(&other.path), &mut imports);
        }
        let is_plugin = file.info.interpreter.is_none() && crate::path::parent(&file.path) != "lib";
        let may_be_hosts =
            !unseen.is_empty() && imports.iter().all(|symbol| symbol.library.is_none());
        match names(&imports) {
            Some(rest) if may_be_hosts => {
                let message = format!("it counts on the host for {rest}; --root judges that");
                self.warn(&file.path, "unresolved-symbol", message);
            }
            Some(rest) if !is_plugin => {
                self.fault(&file.path, "unresolved-symbol", format_args!("nothing defines {rest}"));
            }
            _ => {
                let message = format!("it counts on whatever loads it for {all}");
                self.warn(&file.path, "unresolved-symbol", message);
            }
        }
    }
}

fn names(symbols: &[Symbol]) -> Option<String> {
    let mut names =
        Vec::from_iter(symbols.iter().take(SHOWN).map(|symbol| match &symbol.version {
            Some(version) => format!("{}@{}", symbol.name.escape_ascii(), version.escape_ascii()),
            None => symbol.name.escape_ascii().to_string(),
        }));
    if symbols.len() > SHOWN {
        names.push(format!("and {} more", symbols.len() - SHOWN));
    }
    (!names.is_empty()).then(|| names.join(", "))
}

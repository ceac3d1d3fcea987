//! What each edit means, said with lists of strings.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_patcher::{Edits, Position, RunPathEdit, RunPathTag};

use super::fixture::{LIBRARIES, PROVIDED, SUBJECT};
use super::step::{Entry, Needed, RunPath, Step, Symbols};
use crate::soundness::readelf::{self, Readelf, Symbol};
use crate::support::Dir;

#[derive(Debug, PartialEq)]
pub struct Metadata {
    needed: Vec<String>,
    soname: Option<String>,
    interpreter: Option<String>,
    run_path: Option<(RunPathTag, Vec<String>)>,
    execstack: bool,
    symbols: Vec<Symbol>,
}

impl Metadata {
    pub fn read(dir: &Dir) -> Self {
        let elf = Readelf::new(dir, SUBJECT);
        let run_path = |name, tag| {
            let value = elf.strings(name).pop()?;
            Some((tag, value.split_terminator(':').map(String::from).collect()))
        };
        Self {
            needed: elf.strings("NEEDED"),
            soname: elf.strings("SONAME").pop(),
            interpreter: elf.interpreter(),
            run_path: run_path("RUNPATH", RunPathTag::Runpath)
                .or(run_path("RPATH", RunPathTag::Rpath)),
            execstack: elf.execstack(),
            symbols: readelf::symbols(dir, SUBJECT),
        }
    }
}

pub struct Model {
    pub metadata: Metadata,
    library_directory: String,
    /// The library that the imports' versions are needed from.
    provider: &'static str,
    /// The names of the subject's imports, in the order of its source.
    imports: Vec<String>,
    /// The name of the export that returns N, at N.
    exports: Vec<String>,
    retired_exports: Vec<String>,
}

impl Model {
    pub fn new(dir: &Dir, exports: usize) -> Self {
        Self {
            metadata: Metadata::read(dir),
            library_directory: dir.path("lib").display().to_string(),
            provider: LIBRARIES[0],
            imports: (0..3).map(|n| format!("import_{n}")).collect(),
            exports: (0..exports).map(|n| format!("export_{n}")).collect(),
            retired_exports: Vec::new(),
        }
    }

    /// Names for the subject to look up, and what it must then print.
    pub fn lookups(&self) -> (Vec<String>, String) {
        let imports = self.imports.iter().map(|name| name.replace("import_", ""));
        let exports = (0..self.exports.len()).map(|n| n.to_string());
        let retired = self.retired_exports.iter().map(|_| "-1".into());
        let output = imports.chain(exports).chain(retired).map(|line| line + "\n").collect();
        ([&self.exports[..], &self.retired_exports].concat(), output)
    }

    /// Takes a step, and returns the edits that do the same to the file.
    pub fn take(&mut self, step: &Step) -> Edits {
        let mut edits = Edits::new();
        if let Some(needed) = &step.needed {
            self.edit_needed(needed, &mut edits);
        }
        if let Some((run_path, tag)) = &step.run_path {
            self.edit_run_path(run_path, *tag, &mut edits);
        }
        if let Some(symbols) = &step.symbols {
            self.edit_symbols(symbols, &mut edits);
        }
        let metadata = &mut self.metadata;
        if let Some(length) = step.soname_length {
            edits.set_soname(metadata.soname.insert("s".repeat(length)).as_str());
        }
        if let (Some(padding), Some(path)) = (step.interpreter_padding, &mut metadata.interpreter) {
            *path = "/.".repeat(padding) + path.trim_start_matches("/.");
            edits.set_interpreter(path.as_str());
        }
        if let Some(executable) = step.execstack {
            metadata.execstack = executable;
            edits.execstack(executable);
        }
        edits
    }

    fn edit_needed(&mut self, edit: &Needed, edits: &mut Edits) {
        let needed = &mut self.metadata.needed;
        match *edit {
            Needed::Add(name, position) => {
                edits.add_needed(name, position);
                needed.retain(|other| other != name);
                let index = if position == Position::First { 0 } else { needed.len() };
                needed.insert(index, name.into());
            }
            Needed::Remove(name) => {
                edits.remove_needed(name);
                needed.retain(|other| other != name);
                if name == self.provider {
                    for symbol in &mut self.metadata.symbols {
                        symbol.version.take_if(|version| version == "PROVIDER_1");
                    }
                }
            }
            Needed::Replace(_, new) if needed.iter().any(|name| name == new) => {}
            Needed::Replace(old, new) => {
                edits.replace_needed(old, new);
                if let Some(name) = needed.iter_mut().find(|name| *name == old) {
                    *name = new.into();
                    if old == self.provider {
                        self.provider = new;
                    }
                }
            }
        }
    }

    fn edit_run_path(&mut self, edit: &RunPath, tag: Option<RunPathTag>, edits: &mut Edits) {
        let spell = |entries: &[Entry]| -> Vec<String> {
            let spell = |entry: &Entry| match *entry {
                Entry::Real => self.library_directory.clone(),
                Entry::Relative => "$ORIGIN/relative".into(),
                Entry::Missing(depth) => "/missing".repeat(depth),
            };
            entries.iter().map(spell).collect()
        };
        let list = |entries: &[Entry]| spell(entries).join(":").into_bytes();
        let without = |mut entries: Vec<String>, dropped: &[String]| {
            entries.retain(|entry| !dropped.contains(entry));
            entries
        };

        let (old_tag, mut old) =
            self.metadata.run_path.take().unwrap_or((RunPathTag::Runpath, Vec::new()));
        let (edit, new) = match edit {
            RunPath::Set(entries) => (RunPathEdit::Set(list(entries)), spell(entries)),
            RunPath::Append(entries) => {
                let added = without(spell(entries), &old);
                (RunPathEdit::Append(list(entries)), [old, added].concat())
            }
            RunPath::Prepend(entries) => {
                let kept = without(old, &spell(entries));
                (RunPathEdit::Prepend(list(entries)), [spell(entries), kept].concat())
            }
            RunPath::RemoveEntries(entries) => {
                (RunPathEdit::RemoveEntries(list(entries)), without(old, &spell(entries)))
            }
            RunPath::Remove => (RunPathEdit::Remove, Vec::new()),
            RunPath::Shrink => {
                let used = self.metadata.needed.iter().any(|name| LIBRARIES.contains(&&**name));
                old.retain(|entry| {
                    !entry.starts_with('/') || used && *entry == self.library_directory
                });
                (RunPathEdit::Shrink { allowed_prefixes: Vec::new() }, old)
            }
        };
        edits.run_path(edit);
        if let Some(tag) = tag {
            edits.run_path_tag(tag);
        }
        self.metadata.run_path = (!new.is_empty()).then_some((tag.unwrap_or(old_tag), new));
    }

    fn edit_symbols(&mut self, edit: &Symbols, edits: &mut Edits) {
        let mut renames = BTreeMap::new();
        match edit {
            Symbols::RenameExports(exports, padding) => {
                let names: BTreeSet<_> = exports.iter().map(|at| at.get(&self.exports)).collect();
                for old in names {
                    let new = format!("{}new_{}", "_".repeat(*padding), self.retired_exports.len());
                    self.retired_exports.push(old.clone());
                    renames.insert(old.clone(), new);
                }
            }
            Symbols::SwapExports(one, other) => {
                let (one, other) = (one.get(&self.exports), other.get(&self.exports));
                renames.extend([(one.clone(), other.clone()), (other.clone(), one.clone())]);
            }
            Symbols::RenameImport(import, name) => {
                let provided = (0..PROVIDED).map(|n| format!("import_{n}"));
                let unused: Vec<_> = provided.filter(|name| !self.imports.contains(name)).collect();
                renames.insert(import.get(&self.imports).clone(), name.get(&unused).clone());
            }
            Symbols::ClearVersion(at) => {
                let names = [&self.imports[..], &self.exports[..1]].concat();
                let name = at.get(&names);
                edits.clear_version(name.as_str());
                let symbol = self.metadata.symbols.iter_mut().find(|symbol| symbol.name == *name);
                symbol.unwrap().version = None;
            }
        }

        for (old, new) in &renames {
            edits.rename_symbol(old.as_str(), new.as_str());
        }
        let symbols = self.metadata.symbols.iter_mut().map(|symbol| &mut symbol.name);
        for name in symbols.chain(&mut self.imports).chain(&mut self.exports) {
            if let Some(new) = renames.get(name) {
                name.clone_from(new);
            }
        }
        self.metadata.symbols.sort();
    }
}

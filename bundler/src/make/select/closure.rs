//! Closing over dependencies: from the roots to every library and file that they need.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use elfpatch_archive::path;

use super::libraries::{Libraries, Library};
use crate::elf::Elf;
use crate::glob::NameGlob;
use crate::make::index::{BlobId, Facts, File, Index};
use crate::make::manifest::{Fixup, Settings};
use crate::record::{Cause, HostLibrary, Kernels, Relation, Role};

/// Names, each with the files or flags that want it.
pub type Wants = BTreeMap<String, BTreeSet<String>>;

pub struct Closure<'a> {
    pub settings: &'a Settings,
    pub index: &'a Index<'a>,
    pub offered: &'a Libraries<'a>,
    pub found: Found<'a>,
    /// What has been kept, and has yet to be followed.
    queue: VecDeque<Task<'a>>,
    /// What the bundle could do without. It waits until all else has been followed.
    wishes: VecDeque<(&'a Library<'a>, Cause)>,
    /// Whether the wishes have been started on.
    is_optional: bool,
}

#[derive(Default)]
pub struct Found<'a> {
    /// By their soname.
    pub libraries: BTreeMap<&'a str, KeptLibrary<'a>>,
    /// Other names, in `lib/`, by which a library is asked for.
    pub aliases: BTreeMap<String, (&'a Library<'a>, Cause)>,
    /// By their path in the bundle.
    pub files: BTreeMap<String, KeptFile<'a>>,
    /// For each path, the libraries that the file is linked to.
    pub linked: HashMap<String, Vec<&'a Library<'a>>>,
    pub linked_sonames: BTreeSet<&'a str>,
    /// For each path, the directories of the modules that the file is linked to.
    pub module_directories: HashMap<String, BTreeSet<&'a str>>,
    pub host: BTreeMap<String, HostLibrary>,
    pub kernels: Vec<(Kernels, Vec<&'a File>)>,
    /// The required names that no source has.
    pub missing: Wants,
    /// The optional names that no source has.
    pub absent: Wants,
    /// The paths that `remove` kept out.
    pub removed: BTreeSet<String>,
    /// The wanted files that cannot be read.
    pub unreadable: Vec<&'a File>,
    /// The data beside kept libraries that no rule keeps, and that may be theirs.
    pub left_out: Vec<&'a File>,
    /// What is known to keep a library from its GPU code, whichever GPU is chosen.
    pub gpu_gaps: Vec<String>,
    pub used_globs: BTreeSet<&'a str>,
    pub warnings: Vec<String>,
    /// Whether a kept library keeps its bytes, so that it has neither our run path nor hooks.
    pub has_unmodified: bool,
    /// The libraries that are known to have all they need.
    sound: BTreeSet<&'a str>,
}

pub struct KeptLibrary<'a> {
    pub library: &'a Library<'a>,
    pub cause: Cause,
    /// Whether only something that can do without it leads to it.
    pub is_optional: bool,
}

pub struct KeptFile<'a> {
    pub file: &'a File,
    pub blobs: BTreeSet<BlobId>,
    pub role: Role,
    pub cause: Cause,
}

enum Task<'a> {
    Library(&'a Library<'a>),
    /// Another ELF file, with its path in the bundle.
    File(String, &'a File, &'a Elf),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Optional,
}

impl<'a> Closure<'a> {
    pub fn new(settings: &'a Settings, index: &'a Index, offered: &'a Libraries) -> Self {
        let (found, queue, wishes) = Default::default();
        Self { settings, index, offered, found, queue, wishes, is_optional: false }
    }

    /// Keeps what the settings name.
    pub fn keep_roots(&mut self) {
        let (settings, index, offered) = (self.settings, self.index, self.offered);
        for root in &settings.libs {
            self.open(root, &Relation::AskedFor.by(format!("--lib {root}")), Need::Required);
        }
        for file @ File { package, at, .. } in index.all_files() {
            let globs =
                settings.includers(&index.packages[package].input.source, [&at.origin, &at.place]);
            self.found.used_globs.extend(globs.iter().map(|&glob| glob.as_str()));
            if let Some(glob) = globs.first() {
                self.keep_file(
                    file,
                    &at.place,
                    Role::Included,
                    Relation::IncludedBy.by(format!("--include {glob}")),
                );
            } else if settings.dev && settings.vendor.dev_files.matches(&at.place) {
                self.keep_file(file, &at.place, Role::Dev, Relation::IncludedBy.by("--dev"));
            }
        }
        if settings.libs.is_empty() {
            // What a named file needs has the more telling reason.
            self.follow_queue();
            for library in offered.iter().filter(|library| library.is_default) {
                self.keep(library, Relation::AskedFor.by("default, since no --lib is given"));
            }
            let is_default = |file: &&File| index.packages[&file.package].gives_roots();
            let unreadable =
                offered.unreadable.iter().filter(|(name, _)| !settings.leaves_to_host(name));
            self.found.unreadable.extend(unreadable.map(|(_, &file)| file).filter(is_default));
        }
    }

    /// Follows all that has been kept, breadth first, so that each reason is a shortest one.
    pub fn follow(&mut self) {
        self.follow_queue();
        self.is_optional = true;
        while let Some((library, cause)) = self.wishes.pop_front() {
            match self.obstacle(library.elf, &library.fixups, &library.files[0].at.place) {
                Some(lacking) => self.found.warnings.push(format!(
                    "{} is left out: it is optional, and needs {lacking}, which no source has",
                    library.soname
                )),
                None => _ = self.keep(library, cause),
            }
            self.follow_queue();
        }
        self.found
            .aliases
            .retain(|_, (library, _)| self.found.libraries.contains_key(library.soname));
    }

    fn follow_queue(&mut self) {
        while let Some(task) = self.queue.pop_front() {
            match task {
                Task::Library(library) => {
                    self.follow_elf(
                        &library.path(),
                        &library.files[0].at.place,
                        library.elf,
                        &library.fixups,
                    );
                    self.follow_rules(library);
                    self.keep_archives(&library.path(), &library.files, library.elf);
                    for (directory, blobs) in &library.variants {
                        let path = format!("lib/{directory}/{}", library.name);
                        if let Some(elf) =
                            blobs.first().and_then(|id| self.index.blobs[id].facts.elf())
                        {
                            self.follow_elf(&path, &path, elf, &library.fixups);
                        }
                    }
                }
                Task::File(path, file, elf) => {
                    self.follow_elf(&path, &file.at.place, elf, &self.settings.fixups_for(&path));
                    self.keep_archives(&path, &[file], elf);
                }
            }
        }
    }

    /// Whether the lookups of all the libraries that are kept so far go through a shim.
    pub fn is_all_hooked(&self) -> bool {
        self.settings.is_hooked() && !self.found.has_unmodified
    }

    pub fn has(&self, library: &Library) -> bool {
        self.found.libraries.contains_key(library.soname)
    }

    /// Whether `path` stays out because the manifest removes it.
    pub fn removes(&mut self, path: &str) -> bool {
        let removes = self.settings.remove.matches(path);
        self.found.removed.extend(removes.then(|| path.to_owned()));
        removes
    }

    fn may_keep(&mut self, library: &Library) -> bool {
        !self.settings.leaves_to_host(library.soname) && !self.removes(&library.path())
    }

    /// Keeps a library with all it needs, and says whether it is in.
    fn keep(&mut self, library: &'a Library<'a>, cause: Cause) -> bool {
        if !self.has(library) && self.may_keep(library) {
            self.found.libraries.insert(
                library.soname,
                KeptLibrary { library, cause, is_optional: self.is_optional },
            );
            let owner = self.index.owner(&library.blobs);
            self.found.has_unmodified |= self.settings.leaves_unmodified(owner);
            self.queue.push_back(Task::Library(library));
        }
        self.has(library)
    }

    /// Keeps a library later on, if the sources have all that it needs. Says whether it may be kept.
    pub fn wish(&mut self, library: &'a Library<'a>, cause: Cause) -> bool {
        let may_keep = self.offered.fits(library.elf) && self.may_keep(library);
        self.wishes.extend((may_keep && !self.has(library)).then_some((library, cause)));
        may_keep
    }

    /// Keeps a file at `path`. A library goes to `lib/` all the same, and `path` becomes a link.
    pub fn keep_file(&mut self, file: &'a File, path: &str, role: Role, cause: Cause) {
        let settings = self.settings;
        if !settings.gfx_keeps(&file.at.place) || self.removes(path) {
            return;
        }
        if let Some(kept) = self.found.files.get_mut(path) {
            kept.blobs.extend(&file.blobs);
            if role < kept.role {
                (kept.role, kept.cause) = (role, cause);
            }
            return;
        }
        match (self.offered.at(file), self.index.facts(file)) {
            // Such a name becomes a link only if something else needs the library.
            (Some(_), _) if role == Role::Dev => {}
            (Some(library), _) => _ = self.keep(library, cause.clone()),
            _ if settings.vendor.verbatim.matches(path) => {}
            (None, Facts::Elf(elf)) if self.offered.fits(elf) => {
                self.queue.push_back(Task::File(path.to_owned(), file, elf))
            }
            (None, Facts::Unreadable { .. }) => self.found.unreadable.push(file),
            (None, _) => {}
        }
        self.found
            .files
            .insert(path.to_owned(), KeptFile { file, blobs: file.blobs.clone(), role, cause });
    }

    /// Follows the file at `path` in the bundle, which its package has at `place`.
    fn follow_elf(&mut self, path: &str, place: &str, elf: &'a Elf, fixups: &[&Fixup]) {
        let (settings, needed_by) = (self.settings, Relation::NeededBy.by(path));
        for name in self.needed(elf, fixups) {
            if settings.leaves_to_host(&name) {
                self.host_supplies(&name, path, Need::Required).add_versions(&elf.versions);
            } else if let Some(library) =
                self.offered.named(&name).filter(|library| self.keep(library, needed_by.clone()))
            {
                self.alias(&name, library, &needed_by);
                self.found.linked_sonames.insert(library.soname);
                self.found.linked.entry(path.to_owned()).or_default().push(library);
            } else if let Some(module) = self.offered.module(&name, place, elf) {
                self.keep_file(module, &module.at.place, Role::Data, needed_by.clone());
                self.found
                    .module_directories
                    .entry(path.to_owned())
                    .or_default()
                    .insert(path::parent(&module.at.place));
            } else {
                self.lacks(&name, path, Need::Required);
            }
        }
        for note in elf.notes.iter().filter(|note| !note.soname.is_empty()) {
            let need = if note.priority.as_deref() == Some("required") {
                Need::Required
            } else {
                Need::Optional
            };
            let cause = Relation::OpenedBy.by(path);
            let mut offered =
                note.soname.iter().filter_map(|name| Some((name, self.offered.named(name)?)));
            if let Some(name) = note.soname.iter().find(|name| settings.leaves_to_host(name)) {
                self.host_supplies(name, path, need);
            } else if let Some((name, library)) =
                offered.find(|(_, library)| !settings.remove.matches(&library.path()))
            {
                self.take(library, &cause, need);
                self.alias(name, library, &cause);
            } else {
                self.lacks(&note.soname.join(" or "), path, need);
            }
        }
    }

    /// A file's DT_NEEDED entries once it is patched, less the shim.
    pub(super) fn needed(&self, elf: &Elf, fixups: &[&Fixup]) -> Vec<String> {
        let kept = elf
            .needed
            .iter()
            .filter(|name| !fixups.iter().any(|fixup| fixup.remove_needed.contains(name)));
        let replaced = kept.map(|name| {
            fixups.iter().rev().find_map(|fixup| fixup.replace_needed.get(name)).unwrap_or(name)
        });
        let all = replaced.chain(fixups.iter().flat_map(|fixup| &fixup.add_needed));
        // A library without a soname is needed by the path that the linker was given.
        let is_unmodified = self.settings.leaves_unmodified(elf.owner);
        let names = all.map(|name| if is_unmodified { name } else { path::file_name(name) });
        let shim = self.settings.shim().map(|shim| shim.soname());
        names.filter(|&name| Some(name) != shim).map(str::to_owned).collect()
    }

    fn follow_rules(&mut self, library: &'a Library<'a>) {
        let cause = Relation::OpenedBy.by(library.path());
        for rule in self.settings.vendor.rules_for(library.soname) {
            rule.dlopen.iter().for_each(|name| self.open(name, &cause, Need::Required));
            rule.optional.iter().for_each(|name| self.open(name, &cause, Need::Optional));
            self.keep_data(library, rule);
        }
    }

    /// Keeps the libraries that a root or a `dlopen` name stands for.
    pub fn open(&mut self, glob: &NameGlob, cause: &Cause, need: Need) {
        let (settings, name, is_root) =
            (self.settings, glob.as_str(), cause.relation == Relation::AskedFor);
        let mut kept = self.offered.matching(glob);
        kept.retain(|library| {
            (is_root || self.offered.fits(library.elf)) && self.take(library, cause, need)
        });
        let by = if is_root { cause.by.split(' ').next().unwrap_or_default() } else { &cause.by };
        match kept.last() {
            Some(&library) => {
                // The shim's dlopen finds `libx.so.N` for `libx.so`. The loader's needs a link.
                let is_found = if is_root {
                    glob.matches(library.soname)
                } else {
                    self.is_all_hooked() && glob.matches(library.name)
                };
                if glob.is_literal() && name != library.name && !is_found {
                    self.found.aliases.insert(name.to_owned(), (library, cause.clone()));
                }
            }
            None if !is_root && settings.host.iter().any(|host| host.overlaps(glob)) => {
                _ = self.host_supplies(name, by, need)
            }
            None => self.lacks(name, by, need),
        }
    }

    fn take(&mut self, library: &'a Library<'a>, cause: &Cause, need: Need) -> bool {
        if need == Need::Required {
            self.keep(library, cause.clone())
        } else {
            self.wish(library, cause.clone())
        }
    }

    /// Makes a library available under exactly this name.
    fn alias(&mut self, name: &str, library: &'a Library<'a>, cause: &Cause) {
        // Files that need a library whose soname is changed are patched to follow.
        if name != library.name && name != library.soname {
            self.found.aliases.entry(name.to_owned()).or_insert((library, cause.clone()));
        }
    }

    fn host_supplies(&mut self, name: &str, by: &str, need: Need) -> &mut HostLibrary {
        let library =
            self.found.host.entry(name.to_owned()).or_insert_with(|| HostLibrary::new(name));
        library.needed_by.insert(by.to_owned());
        library.optional &= need == Need::Optional;
        library
    }

    fn lacks(&mut self, name: &str, by: &str, need: Need) {
        let Found { missing, absent, .. } = &mut self.found;
        let wants = if need == Need::Required { missing } else { absent };
        wants.entry(name.to_owned()).or_default().insert(by.to_owned());
    }

    /// A library that a file needs, directly or not, and that no source has. Nothing is kept.
    pub fn obstacle(&mut self, elf: &Elf, fixups: &[&Fixup], place: &str) -> Option<String> {
        let (settings, offered, mut seen) = (self.settings, self.offered, BTreeSet::new());
        let mut names = self.needed(elf, fixups);
        names.retain(|name| offered.module(name, place, elf).is_none());
        while let Some(name) = names.pop().as_deref() {
            match offered.named(name) {
                _ if settings.leaves_to_host(name) => {}
                Some(library)
                    if self.has(library)
                        || self.found.sound.contains(library.soname)
                        || !seen.insert(library.soname) => {}
                Some(library) if !settings.remove.matches(&library.path()) => {
                    let opened =
                        settings.vendor.rules_for(library.soname).flat_map(|rule| &rule.dlopen);
                    let first = |glob: &NameGlob| {
                        offered
                            .matching(glob)
                            .first()
                            .map_or(glob.as_str(), |found| found.soname)
                            .to_owned()
                    };
                    names.extend(
                        self.needed(library.elf, &library.fixups)
                            .into_iter()
                            .chain(opened.map(first)),
                    );
                }
                _ => return Some(name.to_owned()),
            }
        }
        self.found.sound.extend(seen);
        None
    }
}

//! Closing over dependencies: from the roots to every library and file that they need.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use elfpatch_patcher::{Info, Machine};
use serde::Deserialize;

use super::libraries::{Libraries, Library};
use crate::catalog::{Catalog, File};
use crate::manifest::{Fixup, Manifest, NameGlob, any_matches};
use crate::path;
use crate::record::{HostLibrary, Role};

/// Names, each with the files that want it.
pub type Wants = BTreeMap<String, BTreeSet<String>>;

/// Who wants the names that `libs` gives.
pub const ROOTS: &str = "--lib";

#[derive(Default)]
pub struct Closure<'a> {
    /// Each after the libraries that it is linked to.
    pub libraries: Vec<&'a Library<'a>>,
    /// Other names, in `lib/`, by which a library is asked for.
    pub aliases: BTreeMap<String, &'a Library<'a>>,
    pub files: Vec<(&'a File, Role)>,
    pub host: BTreeMap<String, HostLibrary>,
    /// The required names that no source has.
    pub missing: Wants,
    /// The optional names that no source has.
    pub absent: Wants,
    /// The paths that `remove` kept out.
    pub removed: BTreeSet<String>,
    /// That of the first ELF file. Files for other machines are data.
    pub machine: Option<Machine>,
    sonames: BTreeSet<&'a str>,
}

struct Search<'a> {
    catalog: &'a Catalog<'a>,
    manifest: &'a Manifest,
    files: &'a [File],
    offered: &'a Libraries<'a>,
    found: Closure<'a>,
    /// What is opened at run time waits until what is linked has been followed, so that the
    /// libraries are found in an order that can be loaded.
    later: VecDeque<Later<'a>>,
}

enum Later<'a> {
    Notes(String, &'a Info),
    Rules(&'a Library<'a>),
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

/// One feature of `.note.dlopen`, which any of its names provides.
#[derive(Deserialize)]
struct Note {
    soname: Vec<String>,
    priority: Option<String>,
}

impl<'a> Closure<'a> {
    pub fn new(catalog: &'a Catalog, files: &'a [File], offered: &'a Libraries) -> Self {
        let (manifest, found, later) = (catalog.manifest, Self::default(), VecDeque::new());
        let mut search = Search { catalog, manifest, files, offered, found, later };
        for root in &manifest.libs {
            search.open(root, ROOTS, Need::Required);
        }
        for library in
            offered.iter().filter(|library| library.is_default && manifest.libs.is_empty())
        {
            search.keep(library);
        }
        for file in files {
            if manifest.includes(catalog.inputs[file.input].source, &file.origin, &file.place) {
                search.keep_file(file, Role::Included);
            } else if manifest.dev && any_matches(&manifest.dev_files, &file.place) {
                search.keep_file(file, Role::Dev);
            }
        }
        while let Some(later) = search.later.pop_front() {
            match later {
                Later::Notes(path, info) => search.follow_notes(&path, info),
                Later::Rules(library) => search.follow_rules(library),
            }
        }
        search.found
    }

    pub fn has(&self, library: &Library) -> bool {
        self.sonames.contains(library.soname)
    }

    /// Whether `path` stays out because the manifest removes it.
    pub fn removes(&mut self, manifest: &Manifest, path: &str) -> bool {
        let removes = any_matches(&manifest.remove, path);
        self.removed.extend(removes.then(|| path.to_owned()));
        removes
    }
}

impl<'a> Search<'a> {
    /// Keeps a library with all it needs, and says whether it is in.
    fn keep(&mut self, library: &'a Library<'a>) -> bool {
        let manifest = self.manifest;
        if manifest.leaves_to_host(library.soname) || self.found.removes(manifest, &library.path())
        {
            return false;
        }
        if self.found.sonames.insert(library.soname) {
            self.follow_elf(library.path(), library.info, &library.fixups);
            self.found.libraries.push(library);
            self.later.push_back(Later::Rules(library));
        }
        true
    }

    fn keep_file(&mut self, file: &'a File, role: Role) {
        let (manifest, place) = (self.manifest, &file.place);
        if !manifest.gfx_keeps(place) || self.found.removes(manifest, place) {
            return;
        }
        self.found.files.push((file, role));
        let staged = file.blobs.first().and_then(|id| self.catalog.blobs[id].staged.as_ref());
        match (self.offered.at(file), staged.and_then(|staged| staged.elf.as_deref())) {
            // Such a name becomes a link if something else needs the library.
            (Some(_), _) if role == Role::Dev => {}
            (Some(library), _) => _ = self.keep(library),
            (None, Some(info))
                if self.found.machine.is_none_or(|machine| machine == info.machine)
                    && !manifest.is_verbatim(place) =>
            {
                self.follow_elf(place.clone(), info, &manifest.fixups_for(place));
            }
            (None, _) => {}
        }
    }

    fn follow_elf(&mut self, path: String, info: &'a Info, fixups: &[&Fixup]) {
        self.found.machine.get_or_insert(info.machine);
        let shim = self.manifest.shim().map(|shim| shim.soname());
        for name in needed_after(info, fixups).iter().filter(|&name| Some(&**name) != shim) {
            // A library without a soname is needed by the path that the linker was given.
            let name = if self.manifest.is_unmodified() { name } else { path::file_name(name) };
            if self.manifest.leaves_to_host(name) {
                self.host_supplies(name, &path, Need::Required).add_versions(info);
            } else if !self.link(name) {
                self.lacks(name, &path, Need::Required);
            }
        }
        self.later.push_back(Later::Notes(path, info));
    }

    fn follow_notes(&mut self, path: &str, info: &Info) {
        let notes = info.dlopen_notes.iter().map(|json| serde_json::from_slice::<Vec<Note>>(json));
        for Note { soname: names, priority } in notes.flatten().flatten() {
            let required = priority.as_deref() == Some("required");
            let need = if required { Need::Required } else { Need::Optional };
            if let Some(name) = names.iter().find(|name| self.manifest.leaves_to_host(name)) {
                self.host_supplies(name, path, need);
            } else if !names.is_empty() && !names.iter().any(|name| self.link(name)) {
                self.lacks(&names.join(" or "), path, need);
            }
        }
    }

    fn follow_rules(&mut self, library: &Library<'a>) {
        for rule in self.manifest.rules_for(library.soname) {
            for (names, need) in [(&rule.dlopen, Need::Required), (&rule.optional, Need::Optional)]
            {
                names.iter().for_each(|name| self.open(name, &library.path(), need));
            }
            for file in self.files.iter().filter(|file| rule.owns(&file.place)) {
                let is_kernel = rule.kernels.as_ref().is_some_and(|dir| dir.matches(&file.place));
                self.keep_file(file, if is_kernel { Role::Kernels } else { Role::Data });
            }
        }
    }

    /// Makes a library available under exactly this name, and says whether that could be done.
    fn link(&mut self, name: &str) -> bool {
        let Some(library) = self.offered.named(name).filter(|library| self.keep(library)) else {
            return false;
        };
        // Files that need a library whose soname is changed are patched to follow.
        if name != library.name && name != library.soname {
            self.found.aliases.insert(name.to_owned(), library);
        }
        true
    }

    /// Keeps the libraries that a root or a `dlopen` name stands for.
    fn open(&mut self, glob: &NameGlob, by: &str, need: Need) {
        let (manifest, name) = (self.manifest, glob.as_str());
        let mut kept = self.offered.matching(glob);
        kept.retain(|library| self.keep(library));
        match kept.last() {
            Some(&library) => {
                // The shim's dlopen finds `libx.so.N` for `libx.so`. The loader's needs a link.
                let is_found = match by {
                    ROOTS => glob.matches(library.soname),
                    _ => manifest.is_hooked() && glob.matches(library.name),
                };
                if glob.is_literal() && name != library.name && !is_found {
                    self.found.aliases.insert(name.to_owned(), library);
                }
            }
            None if by != ROOTS && manifest.host.iter().any(|host| host.overlaps(glob)) => {
                self.host_supplies(name, by, need);
            }
            None => self.lacks(name, by, need),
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
        let Closure { missing, absent, .. } = &mut self.found;
        let wants = if need == Need::Required { missing } else { absent };
        wants.entry(name.to_owned()).or_default().insert(by.to_owned());
    }
}

/// A file's DT_NEEDED entries once its fix-ups are applied.
fn needed_after(info: &Info, fixups: &[&Fixup]) -> Vec<String> {
    let names = info.needed.iter().map(|name| String::from_utf8_lossy(name).into_owned());
    let kept = names.filter(|name| !fixups.iter().any(|fixup| fixup.remove_needed.contains(name)));
    let replaced = kept.map(|name| {
        fixups
            .iter()
            .rev()
            .find_map(|fixup| fixup.replace_needed.get(&name).cloned())
            .unwrap_or(name)
    });
    replaced.chain(fixups.iter().flat_map(|fixup| fixup.add_needed.clone())).collect()
}

//! Every file of every package, with its facts, and every path that leads to it.

mod blob;
mod conda;
mod digests;
mod facts;
mod installed;
mod links;
mod listing;
mod own_files;
mod package;
mod prefix;
mod python;
mod roots;
mod staging;
mod store;

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_archive::format::{MAX_ENTRIES, Refusal};
use elfpatch_archive::path;
use elfpatch_patcher::links::MAX_HOPS;

pub use blob::BlobId;
pub use facts::{COMMON_LICENSES, Facts};
pub use installed::owners;
use links::{Node, Tree};
pub use listing::{Listed, Listing};
use own_files::OwnFiles;
pub use package::{Kind, Location, Package};
pub use prefix::Prefix;
pub use python::split_scheme;
pub use staging::Staging;
pub use store::Store;

use super::inputs::Input;
use super::manifest::Settings;
use crate::error::Error;
use crate::glob::PathGlob;

/// It does not depend on the order of a package's members, but that a later one replaces an
/// earlier one of the same path.
#[derive(Default)]
pub struct Index<'a> {
    /// By the number of their input.
    pub packages: BTreeMap<usize, Package<'a>>,
    pub blobs: BTreeMap<BlobId, Blob<'a>>,
    /// By their place. Excluded ones are left out.
    pub files: BTreeMap<String, Vec<File>>,
    /// The symlinks that lead nowhere, each with its package and its target.
    pub dangling: Vec<(Location, usize, &'a str)>,
}

/// A regular file of a package.
pub struct Blob<'a> {
    /// Of several hard links, the first by name that is not excluded.
    pub at: Location,
    pub size: u64,
    pub executable: bool,
    pub facts: &'a Facts,
    /// The directory that it was built in, if conda lists one.
    pub placeholder: Option<&'a str>,
    /// Whether it names the place from which its conda environment was moved, and that is unknown.
    pub has_unknown_prefix: bool,
    pub excluded_by: Option<&'a PathGlob>,
}

/// A path by which a package reaches a regular file.
pub struct File {
    pub package: usize,
    pub at: Location,
    /// Several if it is a link to a path that several packages have.
    pub blobs: BTreeSet<BlobId>,
    /// Whether there is no symlink on the way.
    pub is_direct: bool,
}

impl<'a> Index<'a> {
    /// `packages` gives each input with its number and its listing.
    pub fn new(
        settings: &'a Settings,
        packages: impl IntoIterator<Item = (usize, (&'a Input, &'a Listing))>,
    ) -> Result<Self, Error> {
        let (mut index, mut tree) = (Self::default(), Tree::default());
        let packages = Vec::from_iter(packages);
        let own_files = OwnFiles::around(packages.iter().map(|&(_, package)| package));
        for (number, (input, listing)) in packages {
            let package = Package::new(settings, input, listing, &own_files)?;
            let added = index.add(&mut tree, number, &package, listing);
            added.map_err(|refusal| Error::input(&input.label, refusal))?;
            index.packages.insert(number, package);
        }
        index.add_linked_files(&tree)?;
        let files = index.files.values().flatten().map(|file| (file.package, &*file.at.place));
        roots::expand_metapackages(settings, &mut index.packages, files);
        Ok(index)
    }

    pub fn all_files(&self) -> impl Iterator<Item = &File> {
        self.files.values().flatten()
    }

    pub fn facts(&self, file: &File) -> &'a Facts {
        self.blobs[file.blobs.first().expect("a file has a blob")].facts
    }

    pub fn name(&self, package: usize) -> &str {
        &self.packages[&package].identity.name
    }

    /// The vendor whose own a file is, under a licence that allows no changes. Any of these copies of
    /// it may show that.
    pub fn owner(&self, copies: &BTreeSet<BlobId>) -> Option<&'static str> {
        copies.iter().find_map(|id| {
            let blob = &self.blobs[id];
            let by_contents = blob.facts.elf().and_then(|elf| elf.owner);
            by_contents.or_else(|| self.packages[&id.package].owner_of(&blob.at))
        })
    }

    /// Names a file for a message.
    pub fn describe(&self, id: BlobId) -> String {
        let label = self.packages[&id.package].input.label.display();
        format!("{} ({} in {label})", self.name(id.package), self.blobs[&id].at.origin)
    }

    fn add(
        &mut self,
        tree: &mut Tree<'a>,
        number: usize,
        package: &Package<'a>,
        listing: &'a Listing,
    ) -> Result<(), Refusal> {
        let (nodes, directories) = contents(number, listing)?;
        for directory in directories {
            tree.directories.insert(directory);
            tree.by_place.entry(package.place_of(directory)).or_default().insert(directory);
        }
        for (path, node) in nodes {
            let Some(at) = package
                .locate(path)
                .filter(|at| !at.place.is_empty() || matches!(node, Node::Symlink(_)))
            else {
                continue;
            };
            let excluded_by = package.excluder(&at);
            if excluded_by.is_none() {
                tree.nodes.entry(path).or_default().push((number, node));
                tree.by_place.entry(at.place.clone()).or_default().insert(path);
            }
            let Node::File(id) = node else { continue };
            let Listed::File { size, executable, ref facts } = listing.members[&id.ordinal].1
            else {
                continue;
            };
            if self.blobs.get(&id).is_none_or(|known| known.excluded_by.is_some()) {
                let placeholder = package.placeholders.get(path).copied();
                self.blobs.insert(
                    id,
                    Blob {
                        at: at.clone(),
                        size,
                        executable,
                        facts,
                        placeholder,
                        has_unknown_prefix: package.with_unknown_prefix.contains(path),
                        excluded_by,
                    },
                );
            }
            if excluded_by.is_none() {
                let file = File { package: number, at, blobs: [id].into(), is_direct: true };
                self.files.entry(file.at.place.clone()).or_default().push(file);
            }
        }
        Ok(())
    }

    /// Adds the paths that have a symlink on their way, as `find -L` would list them.
    fn add_linked_files(&mut self, tree: &Tree<'a>) -> Result<(), Error> {
        let links = tree
            .nodes
            .iter()
            .flat_map(|(&path, nodes)| nodes.iter().map(move |&node| (path, node)));
        let mut counts = BTreeMap::<usize, usize>::new();
        for (start, (number, node)) in
            links.filter(|(_, (_, node))| matches!(node, Node::Symlink(_)))
        {
            let package = &self.packages[&number];
            // Each: a path through the link, its node and that node's package, and the links so far.
            let mut pending = vec![(start.to_owned(), node, number, vec![start])];
            while let Some((path, node, owner, way)) = pending.pop() {
                let Some(at) = package.locate(&path).filter(|at| package.excluder(at).is_none())
                else {
                    continue;
                };
                let ends = match node {
                    Node::File(id) => links::Ends { files: [id].into(), directories: [].into() },
                    Node::Symlink(target) => {
                        tree.resolve(&self.packages, owner, way[way.len() - 1], target)
                    }
                };
                if let (Node::Symlink(target), [_], true) =
                    (node, &way[..], ends.files.is_empty() && ends.directories.is_empty())
                {
                    self.dangling.push((at.clone(), number, target));
                }
                for directory in ends.directories {
                    // `a/b -> ..` has no end, and `lib64 -> lib` adds nothing once both are placed.
                    let is_above = |link: &&str| {
                        directory.is_empty() || path::ancestors(link).any(|dir| dir == directory)
                    };
                    if way.iter().any(is_above)
                        || way.len() > MAX_HOPS
                        || package.place_of(directory) == at.place
                    {
                        continue;
                    }
                    for (rest, nodes) in path::below(&tree.nodes, directory) {
                        let (&real, _) = tree
                            .nodes
                            .get_key_value(path::join(directory, rest).as_str())
                            .expect("it is below");
                        let way = || [&way[..], &[real]].concat();
                        pending.extend(
                            nodes.iter().map(|&(owner, node)| {
                                (path::join(&path, rest), node, owner, way())
                            }),
                        );
                        let count = counts.entry(number).or_default();
                        *count += nodes.len();
                        if *count > MAX_ENTRIES {
                            return Err(Error::input(&package.input.label, Refusal::ManyEntries));
                        }
                    }
                }
                if !ends.files.is_empty() && !at.place.is_empty() {
                    let file = File { package: number, at, blobs: ends.files, is_direct: false };
                    self.files.entry(file.at.place.clone()).or_default().push(file);
                }
            }
        }
        Ok(())
    }
}

/// A package's files and symlinks once it is unpacked, and its directories.
fn contents(
    package: usize,
    listing: &Listing,
) -> Result<(BTreeMap<&str, Node<'_>>, BTreeSet<&str>), Refusal> {
    let (mut nodes, mut directories, mut early_links) =
        (BTreeMap::new(), BTreeSet::new(), Vec::new());
    for (&ordinal, (path, listed)) in &listing.members {
        let mut directory = if let Listed::Directory = listed { path } else { path::parent(path) };
        while directories.insert(directory) {
            directory = path::parent(directory);
        }
        if directories.len() > MAX_ENTRIES {
            return Err(Refusal::ManyEntries);
        }
        let node = match listed {
            Listed::File { .. } => Node::File(BlobId { package, ordinal }),
            Listed::Symlink(target) => Node::Symlink(target),
            Listed::HardLink(to) if nodes.contains_key(to.as_str()) => nodes[to.as_str()],
            Listed::HardLink(to) => {
                early_links.push((path, to));
                continue;
            }
            Listed::Directory => continue,
        };
        nodes.insert(path.as_str(), node);
    }
    for (path, to) in early_links {
        nodes.extend(nodes.get(to.as_str()).map(|&node| (path.as_str(), node)));
    }
    Ok((nodes, directories))
}

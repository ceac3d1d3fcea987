//! The inputs merged into one tree of files.
//!
//! Symlinks are followed here, in memory, and across packages. No archive's symlink is ever written
//! to disk, so none can send a later member outside the output.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

use super::package::{Name, Target};
use super::{BlobId, Catalog};
use crate::source::entry_count;
use crate::{Error, path};

/// As many symlinks as Linux follows in one path.
const MAX_HOPS: usize = 40;

/// A path by which an input reaches a file: its own, a link's, or one through a directory link.
pub struct File {
    pub input: usize,
    pub origin: String,
    pub place: String,
    /// Several if it is a link to a path that several packages have.
    pub blobs: BTreeSet<BlobId>,
}

struct Tree<'a>(BTreeMap<&'a str, Vec<&'a Name>>);

impl Catalog<'_> {
    /// Every path that leads to a file. Dangling links are left out.
    pub fn files(&self) -> Result<Vec<File>, Error> {
        let mut tree = Tree(BTreeMap::new());
        for name in self.packages.values().flat_map(|package| &package.names) {
            tree.0.entry(&name.place).or_default().push(name);
        }
        let mut files = Vec::new();
        for (&index, package) in &self.packages {
            let input = &self.inputs[index];
            let paths = package.names.iter().flat_map(|name| {
                [("", name)].into_iter().chain(tree.below(name)).map(move |path| (name, path))
            });
            for (count, (name, (rest, reached))) in (1..).zip(paths) {
                entry_count(count).map_err(|problem| input.error(problem))?;
                let [origin, place] = [&name.origin, &name.place].map(|dir| path::join(dir, rest));
                let blobs = tree.blobs(reached);
                if !blobs.is_empty()
                    && (rest.is_empty() || !self.manifest.excludes(input.source, &origin, &place))
                {
                    files.push(File { input: index, origin, place, blobs });
                }
            }
        }
        Ok(files)
    }
}

impl<'a> Tree<'a> {
    fn at(&self, place: &str) -> impl Iterator<Item = &'a Target> + use<'a, '_> {
        self.0.get(place).into_iter().flatten().take(MAX_HOPS).map(|name| &name.target)
    }

    fn blobs(&self, name: &'a Name) -> BTreeSet<BlobId> {
        let places = self.leads_to(name);
        let targets = places.iter().flat_map(|place| self.at(place)).chain([&name.target]);
        let blob = |target: &Target| match *target {
            Target::Blob(id) => Some(id),
            Target::Link(_) => None,
        };
        targets.filter_map(blob).collect()
    }

    /// If `name` is a link to a directory, the names in it, each with its path from there.
    fn below(&self, name: &'a Name) -> impl Iterator<Item = (&'a str, &'a Name)> {
        // `lib64 -> lib` is a link to itself once both are placed, and `a/b -> ..` has no end.
        let is_above = |dir: &String| format!("{}/", name.place).starts_with(dir);
        let dirs = self.leads_to(name).into_iter().map(|dir| dir + "/");
        dirs.filter(move |dir| !is_above(dir)).flat_map(|dir| {
            let after = self.0.range::<str, _>((Included(dir.as_str()), Unbounded));
            let inside =
                after.map_while(move |(place, names)| Some((place.strip_prefix(&dir)?, names)));
            inside.flat_map(|(rest, names)| names.iter().map(move |&name| (rest, name)))
        })
    }

    /// The places on a symlink's way.
    fn leads_to(&self, name: &Name) -> Vec<String> {
        let Target::Link(first) = &name.target else { return Vec::new() };
        let mut places = vec![first.clone()];
        for hop in 0..MAX_HOPS {
            let Some(place) = places.get(hop).cloned() else { break };
            for start in path::ancestors(&place).chain([place.as_str()]) {
                for target in self.at(start) {
                    let Target::Link(to) = target else { continue };
                    let next = path::join(to, place[start.len()..].trim_start_matches('/'));
                    if places.len() < MAX_HOPS && !places.contains(&next) {
                        places.push(next);
                    }
                }
            }
        }
        places
    }
}

//! An input once it has been read: what it is called, and the paths that it has.

use std::collections::{BTreeMap, BTreeSet};

use super::{Blob, BlobId, Catalog, Found};
use crate::manifest::any_matches;
use crate::source::{Identity, Input};
use crate::{Error, path};

pub struct Package {
    pub identity: Identity,
    /// The Python distributions in it: a wheel has one, a site-packages many.
    distributions: BTreeSet<Identity>,
    /// In the package's own order.
    pub(super) names: Vec<Name>,
}

/// A path that an input has, and that the manifest does not exclude.
pub(super) struct Name {
    pub origin: String,
    pub place: String,
    pub target: Target,
}

pub(super) enum Target {
    Blob(BlobId),
    /// A symlink, with the place that it leads to.
    Link(String),
}

/// A member as a pass lists it.
pub(super) enum Listed {
    File(Blob),
    Symlink { origin: String, place: String, to: String },
    HardLink { origin: String, place: String, to: String },
}

impl Package {
    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.distributions.iter().chain([&self.identity])
    }
}

impl Catalog<'_> {
    pub(super) fn add(&mut self, found: Found<Listed>) -> Result<(), Error> {
        let (manifest, input) = (self.manifest, &self.inputs[found.input]);
        let (mut names, mut files) = (Vec::new(), BTreeMap::new());
        for (id, listed) in found.members {
            names.extend(match listed {
                Listed::File(blob) => {
                    let (origin, place) = (blob.origin.clone(), blob.place.clone());
                    files.insert(origin.clone(), id);
                    self.blobs.insert(id, blob);
                    Some(Name { origin, place, target: Target::Blob(id) })
                }
                Listed::HardLink { origin, place, to } => {
                    files.get(&to).map(|&id| Name { origin, place, target: Target::Blob(id) })
                }
                Listed::Symlink { origin, place, to } => {
                    Some(Name { origin, place, target: Target::Link(to) })
                }
            });
        }
        if let Some(prefix) =
            input.source.strip_prefix.as_ref().filter(|_| !input.prefix_is_optional)
            && names.iter().all(|name| any_matches(&manifest.licenses, &name.place))
        {
            return Err(
                input.error(format!("it has nothing under `{prefix}`; correct `strip-prefix`"))
            );
        }
        names.retain(|Name { origin, place, .. }| {
            !place.is_empty() && !manifest.excludes(input.source, origin, place)
        });
        let distributions = BTreeSet::from_iter(files.keys().filter_map(|path| distribution(path)));
        let identity = identify(input, found.identity, &distributions);
        self.packages.insert(found.input, Package { identity, distributions, names });
        Ok(())
    }
}

/// The Python distribution that a path in its `NAME-VERSION.dist-info` stands for.
fn distribution(path: &str) -> Option<Identity> {
    let (name, version) = path.split_once('/')?.0.strip_suffix(".dist-info")?.split_once('-')?;
    Some(Identity { name: name.replace('_', "-"), version: Some(version.to_owned()) })
}

/// What to call an input: by its own metadata, else by its index's, else by its file name.
fn identify(input: &Input, own: Option<Identity>, distributions: &BTreeSet<Identity>) -> Identity {
    let wheel = distributions.first().filter(|_| !input.is_directory());
    let mut identity = own.or(input.identity.clone()).or(wheel.cloned()).unwrap_or_else(|| {
        let suffixes = [".tar", ".tgz", ".txz", ".zip", ".whl"];
        let stem = suffixes.iter().find_map(|suffix| Some(input.name.rsplit_once(suffix)?.0));
        Identity { name: stem.unwrap_or(&input.name).to_owned(), version: None }
    });
    identity.name = input.source.name.clone().unwrap_or(identity.name);
    // It becomes the name of the directory with the package's licences.
    if !path::is_file_name(&identity.name) {
        identity.name = format!("_{}", identity.name.replace(['/', '\0'], "_"));
    }
    identity
}

//! An input once it has been read: what it is called, and the paths that it has.

use std::collections::{BTreeMap, BTreeSet};

use super::{Blob, BlobId, Catalog, Found};
use crate::manifest::{Manifest, any_matches};
use crate::source::{Identity, Input};
use crate::{Error, path};

/// The directories by which a prefix is known.
const PREFIX_ENTRIES: [&str; 7] = ["bin", "include", "lib", "lib64", "opt", "share", "usr"];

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

/// A member as a pass lists it. A link has the origin that it leads to.
pub(super) enum Listed {
    File(Blob),
    Symlink { origin: String, to: String },
    HardLink { origin: String, to: String },
}

impl Listed {
    fn origin(&self) -> &str {
        let (Self::File(Blob { origin, .. })
        | Self::Symlink { origin, .. }
        | Self::HardLink { origin, .. }) = self;
        origin
    }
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
        let origins = Vec::from_iter(found.members.values().map(Listed::origin));
        let wrapper = wrapper(manifest, input, &origins);
        let place_of = |path: &str| {
            let place = manifest.place(path);
            // A layout rule that names the wrapper comes first.
            let inner =
                wrapper.as_ref().filter(|_| place == path).and_then(|w| path.strip_prefix(w));
            inner.map_or(place, |inner| manifest.place(inner))
        };
        for (id, listed) in found.members {
            let (origin, place) = (listed.origin().to_owned(), place_of(listed.origin()));
            let target = match listed {
                Listed::File(blob) => {
                    let excluded =
                        blob.excluded || manifest.excludes(input.source, &origin, &place);
                    files.insert(origin.clone(), id);
                    self.blobs.insert(id, Blob { place: place.clone(), excluded, ..blob });
                    Some(Target::Blob(id))
                }
                Listed::HardLink { to, .. } => files.get(&to).copied().map(Target::Blob),
                Listed::Symlink { to, .. } => Some(Target::Link(place_of(&to))),
            };
            names.extend(target.map(|target| Name { origin, place, target }));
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

/// The one directory, such as `acme-1.2/`, in which an archive has a whole prefix, unless the
/// manifest or its preset has a use for that directory.
fn wrapper(manifest: &Manifest, input: &Input, origins: &[&str]) -> Option<String> {
    let (top, _) = origins.first()?.split_once('/')?;
    let wrapper = format!("{top}/");
    let inner = origins.iter().map(|origin| origin.strip_prefix(&wrapper));
    let inner = inner.collect::<Option<Vec<_>>>()?;
    let mut entries = inner.iter().filter_map(|path| Some(path.split_once('/')?.0));
    let is_known = PREFIX_ENTRIES.contains(&top)
        || manifest.place(top) != top
        || any_matches(&manifest.dev_files, top)
        || input.strip_prefix.is_some()
        || input.is_directory();
    (!is_known && entries.any(|entry| PREFIX_ENTRIES.contains(&entry))).then_some(wrapper)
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

//! Whether the components in a bundle come from one release.

use std::collections::{BTreeMap, BTreeSet};

use super::Plan;
use crate::Error;
use crate::manifest::any_matches;

/// A major and a minor version.
type Release = (u32, u32);

impl Plan<'_> {
    /// A warning if the releases differ, or an error if the manifest asks for that.
    pub(super) fn judge_releases(&self) -> Result<Option<String>, Error> {
        let mut releases = BTreeMap::<Release, BTreeSet<&str>>::new();
        let mut prefixes = BTreeMap::new();
        for id in self.blobs() {
            let prefix: &mut Option<_> = prefixes.entry(id.input).or_default();
            *prefix = prefix.or_else(|| of_prefix(&self.catalog.blobs[&id].origin));
        }
        for (input, prefix) in prefixes {
            for package in self.catalog.packages[&input].identities() {
                if any_matches(&self.manifest.same_release, &package.name)
                    && let Some(release) = prefix.or_else(|| of_version(package.version.as_ref()?))
                {
                    releases.entry(release).or_default().insert(&package.name);
                }
            }
        }
        if releases.len() < 2 {
            return Ok(None);
        }
        let groups = Vec::from_iter(releases.into_iter().map(|((major, minor), names)| {
            format!("{major}.{minor} ({})", Vec::from_iter(names).join(", "))
        }));
        let mix = format!("components come from different releases: {}", groups.join(", "));
        if self.manifest.strict_versions {
            return Err(Error::Unsatisfied(format!("{mix}; use packages of one release")));
        }
        Ok(Some(mix))
    }
}

/// The release that a path under `opt/rocm-6.3.4` is from.
fn of_prefix(origin: &str) -> Option<Release> {
    of_version(origin.strip_prefix("opt/rocm-")?.split('/').next()?)
}

/// The release that a package's version names. AMD's debs have the component's own version first,
/// and end in the release: rocBLAS `4.3.0.60304-76` is from ROCm 6.3.4.
fn of_version(version: &str) -> Option<Release> {
    let version = version.split_once(':').map_or(version, |(_epoch, rest)| rest);
    let dotted = version.split(|c: char| c != '.' && !c.is_ascii_digit()).next()?;
    match Vec::from_iter(dotted.split('.').map_while(|number| number.parse::<u32>().ok()))[..] {
        [_, _, _, .., release @ 10_000..1_000_000] => Some((release / 10_000, release / 100 % 100)),
        [major, minor, ..] => Some((major, minor)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_packagers_version_names_its_release() {
        for (version, release) in [
            ("4.3.0.60304-76~22.04", Some((6, 3))),
            ("18.0.0.25012.60304-76", Some((6, 3))),
            ("6.4.43484", Some((6, 4))),
            ("1:7.1.1+dfsg-4", Some((7, 1))),
            ("7.10.0a20251015", Some((7, 10))),
            ("7", None),
        ] {
            assert_eq!(of_version(version), release, "{version}");
        }
    }
}

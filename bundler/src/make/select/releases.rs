//! Whether the components in a bundle come from one release.

use std::collections::{BTreeMap, BTreeSet};

use super::closure::Closure;
use super::fault::Fault;
use super::plan::Plan;

/// A major and a minor version.
type Release = (u32, u32);

impl Closure<'_> {
    /// A warning if the releases differ, or an error if the manifest asks for that.
    pub fn judge_releases(&self, plan: &Plan) -> Result<Option<String>, Fault> {
        let mut releases = BTreeMap::<Release, BTreeSet<&str>>::new();
        let mut prefixes = BTreeMap::new();
        for id in plan.blobs() {
            let prefix: &mut Option<_> = prefixes.entry(id.package).or_default();
            *prefix = prefix.or_else(|| self.release_in_path(&self.index.blobs[&id].at.origin));
        }
        for (input, prefix) in prefixes {
            for package in self.index.packages[&input].identities() {
                if self.settings.vendor.same_release.matches(&package.name)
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
        if self.settings.strict_versions {
            return Err(Fault::Releases { mix });
        }
        Ok(Some(format!(
            "{mix}; that is usual if one distribution ships them together, and otherwise untested"
        )))
    }

    fn release_in_path(&self, origin: &str) -> Option<Release> {
        of_version(
            origin
                .strip_prefix(self.settings.vendor.release_prefix.as_ref()?)?
                .split('/')
                .next()?,
        )
    }
}

/// The release that a package's version names. It may start with the component's own version, and
/// end in the release as one number: `4.3.0.60304-76` is from release 6.3.4.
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

//! apt's preferences, which give some packages another priority. Vendors' install guides use them to
//! put the vendor's packages before the distribution's of the same names.

use url::Url;

use super::control::{self, Paragraph};
use super::index::{Deb, Suite};
use super::pattern::Pattern;

/// The priority that apt gives the suite in `APT::Default-Release`.
const DEFAULT_RELEASE_PRIORITY: i32 = 990;

/// One paragraph of a preferences file.
pub(super) struct Pin {
    /// `None` for a pin that is for all packages.
    packages: Option<Vec<Name>>,
    /// All must hold.
    conditions: Vec<(Property, Pattern)>,
    priority: i32,
}

/// One word of a pin's `Package` field.
struct Name {
    pattern: Pattern,
    /// Whether it is written `src:NAME`, and stands for all that a source package builds.
    is_of_source: bool,
}

/// What a pin can ask about a package.
enum Property {
    Version,
    /// The host in the repository's URL.
    Host,
    /// Any of these fields of the Release file.
    Release(&'static [&'static str]),
    Component,
    Arch,
}

/// A package's priority. The first pin that names it wins, then the first pin for all packages.
pub(super) fn priority(pins: &[Pin], deb: &Deb, suite: &Suite) -> i32 {
    let naming = pins.iter().filter(|pin| pin.packages.iter().flatten().any(|it| it.names(deb)));
    let general = pins.iter().filter(|pin| pin.packages.is_none());
    match naming.chain(general).find(|pin| pin.holds(deb, suite)) {
        Some(pin) => pin.priority,
        None => suite.release.priority.into(),
    }
}

/// The pins of a preferences file, for packages of `arch`. `skip` is told of each that apt ignores.
pub(super) fn parse(text: &str, arch: &str, skip: impl Fn(&str)) -> Result<Vec<Pin>, String> {
    let mut pins = Vec::new();
    control::read(text.as_bytes(), |paragraph| {
        match Pin::parse(&paragraph, arch)? {
            Some(pin) => pins.push(pin),
            None => {
                let packages = paragraph.words("Package").join(" ");
                skip(&format!("the pin for `{packages}` is of a kind that apt ignores too"));
            }
        }
        Ok(())
    })?;
    Ok(pins)
}

impl Pin {
    pub fn for_default_release(name: &str) -> Result<Self, String> {
        let conditions = release_conditions(name)?;
        Ok(Self { packages: None, conditions, priority: DEFAULT_RELEASE_PRIORITY })
    }

    /// `None` for a paragraph that apt ignores.
    fn parse(paragraph: &Paragraph, arch: &str) -> Result<Option<Self>, String> {
        let words = paragraph.words("Package");
        let is_general = words == ["*"];
        let pin = paragraph.words("Pin").join(" ").replace('"', "");
        let (kind, value) = pin.split_once(' ').unwrap_or((&pin, ""));
        let conditions = match kind.to_ascii_lowercase().as_str() {
            "version" if !is_general => vec![(Property::Version, Pattern::new(value)?)],
            "origin" => vec![(Property::Host, Pattern::new(value)?)],
            "release" => release_conditions(value)?,
            _ => return Ok(None),
        };
        if words.is_empty() {
            return Err("this pin needs the field Package".into());
        }
        let priority = match paragraph.get("Pin-Priority").unwrap_or_default().trim() {
            "never" => i32::MIN,
            text => {
                // apt reads the number at the start, so a remark may follow it.
                let number = text.split([' ', '\t', '#']).next().unwrap_or_default();
                number.parse().map_err(|_| "this pin needs a number in Pin-Priority")?
            }
        };
        let mut names = Vec::new();
        for word in &words {
            names.extend(Name::parse(word, arch)?);
        }
        let packages = if is_general { None } else { Some(names) };
        Ok(Some(Self { packages, conditions, priority }))
    }

    fn holds(&self, deb: &Deb, suite: &Suite) -> bool {
        self.conditions.iter().all(|(property, pattern)| property.fits(pattern, deb, suite))
    }
}

impl Name {
    /// Reads `[src:]PATTERN[:ARCH]`. `None` if it is for another architecture.
    fn parse(word: &str, arch: &str) -> Result<Option<Self>, String> {
        let source = word.strip_prefix("src:");
        let word = source.unwrap_or(word);
        let (pattern, own_arch) = word.rsplit_once(':').unwrap_or((word, arch));
        if !own_arch.split('-').all(|part| ["*", "any", "linux", arch].contains(&part)) {
            return Ok(None);
        }
        Ok(Some(Self { pattern: Pattern::new(pattern)?, is_of_source: source.is_some() }))
    }

    fn names(&self, deb: &Deb) -> bool {
        let is_by_source = self.is_of_source && !deb.source.is_empty();
        self.pattern.matches(if is_by_source { &deb.source } else { &deb.name })
    }
}

impl Property {
    fn fits(&self, pattern: &Pattern, deb: &Deb, suite: &Suite) -> bool {
        let place = deb.index.strip_suffix("/Packages").unwrap_or_default();
        let (component, arch) = place.rsplit_once("/binary-").unwrap_or_default();
        match self {
            Self::Version => pattern.matches(&deb.version),
            Self::Host => {
                let url = Url::parse(&suite.repository.url).ok();
                pattern.matches(url.as_ref().and_then(Url::host_str).unwrap_or_default())
            }
            Self::Release(names) => {
                let mut values = names.iter().filter_map(|&name| suite.release.fields.get(name));
                values.any(|value| pattern.matches(value))
            }
            Self::Component => pattern.matches(component),
            Self::Arch => pattern.matches(arch),
        }
    }
}

/// Reads a list such as `o=Debian,n=sid`, or the name of a release.
fn release_conditions(list: &str) -> Result<Vec<(Property, Pattern)>, String> {
    if list == "*" {
        return Ok(Vec::new());
    }
    if !list.contains('=') {
        let property = Property::Release(&["Suite", "Codename", "Version"]);
        return Ok(vec![(property, Pattern::new(list)?)]);
    }
    let mut conditions = Vec::new();
    for (key, pattern) in list.split(',').filter_map(|item| item.trim().split_once('=')) {
        let property = match key.to_ascii_lowercase().as_str() {
            "a" => Property::Release(&["Suite"]),
            "n" => Property::Release(&["Codename"]),
            "o" => Property::Release(&["Origin"]),
            "l" => Property::Release(&["Label"]),
            "v" => Property::Release(&["Version"]),
            "c" => Property::Component,
            "b" => Property::Arch,
            _ => continue,
        };
        conditions.push((property, Pattern::new(pattern)?));
    }
    // apt passes over the keys that it does not know, and a list of only those matches nothing.
    if conditions.is_empty() {
        conditions.push((Property::Release(&[]), Pattern::new("*")?));
    }
    Ok(conditions)
}

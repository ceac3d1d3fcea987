//! Environment markers, such as `sys_platform == 'linux' and python_version < '3.11'`.

use std::cmp::Ordering;

const MAX_DEPTH: usize = 32;
const LATEST_PATCH: u32 = 99;
const MALFORMED: &str = "its marker cannot be read";

/// CPython on Linux. A comparison of something that is not known here counts as true.
#[derive(Clone, Copy)]
pub(super) struct Environment<'a> {
    pub machine: &'a str,
    pub python: Option<&'a str>,
    /// The dependency groups that are installed.
    pub groups: &'a [String],
    /// Whether every extra and every group counts as installed.
    pub wants_extras: bool,
}

impl Environment<'_> {
    pub fn admits(&self, marker: &str) -> Result<bool, &'static str> {
        let mut rest = marker;
        let value = self.any_of(&mut rest, 0)?;
        if next(&mut rest).is_empty() { Ok(value) } else { Err(MALFORMED) }
    }

    fn any_of(&self, rest: &mut &str, depth: usize) -> Result<bool, &'static str> {
        let mut value = self.all_of(rest, depth)?;
        while take(rest, "or") {
            value |= self.all_of(rest, depth)?;
        }
        Ok(value)
    }

    fn all_of(&self, rest: &mut &str, depth: usize) -> Result<bool, &'static str> {
        let mut value = self.term(rest, depth)?;
        while take(rest, "and") {
            value &= self.term(rest, depth)?;
        }
        Ok(value)
    }

    fn term(&self, rest: &mut &str, depth: usize) -> Result<bool, &'static str> {
        if depth < MAX_DEPTH && take(rest, "(") {
            let value = self.any_of(rest, depth + 1)?;
            return if take(rest, ")") { Ok(value) } else { Err(MALFORMED) };
        }
        let left = next(rest);
        let is_negated = take(rest, "not");
        let operator = next(rest);
        let right = next(rest);
        if [left, right]
            .iter()
            .any(|word| matches!(*word, "extras" | "extra" | "dependency_groups"))
        {
            let is_default = |group: &String| self.value(left) == Some(group);
            let is_installed = right == "dependency_groups" && self.groups.iter().any(is_default);
            return Ok(self.wants_extras || is_installed != (is_negated || operator == "!="));
        }
        let is_version = [left, right].iter().any(|word| word.starts_with("python_"));
        let python = self.python_version(left).or_else(|| self.python_version(right));
        let value = |word| match &python {
            Some(version) if self.python_version(word).is_some() => Some(version.as_str()),
            _ => self.value(word),
        };
        let (Some(left), Some(right)) = (value(left), value(right)) else {
            return if right.is_empty() { Err(MALFORMED) } else { Ok(true) };
        };
        let order = if is_version { compare_versions(left, right) } else { left.cmp(right) };
        match operator {
            "in" => Ok(right.contains(left) != is_negated),
            "==" | "===" => Ok(order.is_eq()),
            "!=" => Ok(order.is_ne()),
            "<" => Ok(order.is_lt()),
            "<=" => Ok(order.is_le()),
            ">" => Ok(order.is_gt()),
            ">=" => Ok(order.is_ge()),
            "~=" => {
                let (series, _) = right.rsplit_once('.').ok_or(MALFORMED)?;
                Ok(order.is_ge() && compare_versions(left, &format!("{series}.*")).is_eq())
            }
            _ => Err(MALFORMED),
        }
    }

    /// The value of a variable for Python's version. `3.12` stands for its latest release.
    fn python_version(&self, variable: &str) -> Option<String> {
        let mut numbers = self.python?.split('.');
        let major = numbers.next()?;
        let minor = numbers.next()?;
        let patch = numbers.next().map_or(LATEST_PATCH.to_string(), str::to_owned);
        match variable {
            "python_version" => Some(format!("{major}.{minor}")),
            "python_full_version" => Some(format!("{major}.{minor}.{patch}")),
            _ => None,
        }
    }

    /// The text of a quoted string, or the value of a variable.
    fn value<'a>(&'a self, word: &'a str) -> Option<&'a str> {
        match word {
            "sys_platform" => Some("linux"),
            "platform_system" => Some("Linux"),
            "os_name" => Some("posix"),
            "implementation_name" => Some("cpython"),
            "platform_python_implementation" => Some("CPython"),
            "platform_machine" => Some(self.machine),
            _ => word.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"']),
        }
    }
}

/// Whether a requirement's marker holds on Linux on this machine, such as `x86_64`, for every
/// Python in use and with no extra.
pub fn marker_always_holds(marker: &str, machine: &str) -> bool {
    (8..=20).all(|minor| {
        let python = format!("3.{minor}");
        let environment =
            Environment { machine, python: Some(&python), groups: &[], wants_extras: false };
        environment.admits(marker) == Ok(true)
    })
}

/// Whether some release of a Python such as `3.12` is in a range such as `>=3.10,<3.13`.
pub(super) fn is_in_range(python: &str, range: &str) -> bool {
    let series = Vec::from_iter(python.split('.').take(2)).join(".");
    let admits = |release: &str, clause: &str| {
        let version = clause.trim_start_matches(['<', '>', '=', '!', '~', ' ']);
        let operator = &clause[..clause.len() - version.len()];
        let marker = format!("python_full_version {operator} '{}'", version.trim());
        let environment =
            Environment { machine: "", python: Some(release), groups: &[], wants_extras: false };
        environment.admits(&marker) != Ok(false)
    };
    let mut releases = (0..=LATEST_PATCH).map(|patch| format!("{series}.{patch}"));
    releases.any(|release| range.split(',').all(|clause| admits(&release, clause)))
}

/// Compares the first three numbers. A missing one is 0, and `*` equals any. Suffixes are ignored.
fn compare_versions(left: &str, right: &str) -> Ordering {
    let number = |part: &str| {
        let digits = part.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        digits.parse::<u32>().unwrap_or(0)
    };
    for position in 0..3 {
        let left = left.split('.').nth(position).unwrap_or("0");
        let right = right.split('.').nth(position).unwrap_or("0");
        if left == "*" || right == "*" {
            break;
        }
        let order = number(left).cmp(&number(right));
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

/// Takes the next token off the front if it is this one.
fn take(rest: &mut &str, token: &str) -> bool {
    let mut after = *rest;
    let is_next = next(&mut after) == token;
    if is_next {
        *rest = after;
    }
    is_next
}

/// Takes a token off the front. At the end, it is empty.
fn next<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_start();
    let length = match text.chars().next() {
        Some(quote @ ('\'' | '"')) => text[1..].find(quote).map(|end| end + 2),
        Some('<' | '>' | '=' | '!' | '~') => text.find(|c| !"<>=!~".contains(c)),
        Some('a'..='z') => text.find(|c: char| !c.is_ascii_lowercase() && c != '_'),
        other => other.map(char::len_utf8),
    };
    let (token, after) = text.split_at(length.unwrap_or(text.len()));
    *rest = after;
    token
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_must_hold_some_release_of_the_python() {
        for range in ["", ">=3.9", "==3.12.*", "== 3.12.3", ">=3.12.2, <3.13", "~=3.12.0"] {
            assert!(is_in_range("3.12", range), "{range}");
        }
        for range in [">=3.13", "==3.11.*", ">=3.9,<3.12", "~=3.11.0", "!=3.12.*"] {
            assert!(!is_in_range("3.12", range), "{range}");
        }
    }

    #[test]
    fn markers_are_judged_for_cpython_on_linux() {
        let groups = ["main".to_owned()];
        let environment = Environment {
            machine: "x86_64",
            python: Some("3.9"),
            groups: &groups,
            wants_extras: false,
        };
        for (marker, expected) in [
            ("platform_machine=='x86_64' and sys_platform == \"linux\"", true),
            ("os_name == 'nt' and python_version > '3' or 'arm' not in platform_machine", true),
            ("os_name == 'nt' and (python_version > '3' or 'arm' not in platform_machine)", false),
            ("python_full_version >= '3.10'", false),
            ("python_full_version == '3.9.*' and platform_release > '5'", true),
            ("python_version > '3' and python_version != '3' and '3.10' > python_version", true),
            ("python_full_version >= '3.9.2' and python_full_version > '3.9.0a1'", true),
            ("python_full_version ~= '3.8.0' or python_version <= '3'", false),
            ("python_version ~= '3.8' and python_version in '3.8 3.9'", true),
            ("'main' in dependency_groups", true),
            ("'dev' in dependency_groups or 'gpu' in extras", false),
        ] {
            assert_eq!(environment.admits(marker), Ok(expected), "{marker}");
        }
        for malformed in ["", "(os_name == 'nt'", "os_name == 'nt' x", &"(".repeat(99)] {
            assert_eq!(environment.admits(malformed), Err(MALFORMED), "{malformed}");
        }
    }
}

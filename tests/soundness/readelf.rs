//! A file as GNU readelf sees it.

use std::ops::Range;

use crate::support::Dir;

pub struct Segment {
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub executable: bool,
    pub align: u64,
}

pub struct Section {
    pub name: String,
    pub bytes: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Symbol {
    pub name: String,
    pub version: Option<String>,
    pub defined: bool,
}

/// The headers and the dynamic table.
pub struct Readelf(String);

impl Readelf {
    #[track_caller]
    pub fn new(dir: &Dir, file: &str) -> Self {
        Self(dir.tool("readelf", ["-W", "-h", "-l", "-S", "-d", file]).ok().stdout)
    }

    /// The number behind a label of the file header, such as `Start of program headers`.
    pub fn header(&self, label: &str) -> u64 {
        let value = self.0.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap();
        value.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn segments(&self, kind: &str) -> Vec<Segment> {
        let rows = self.0.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.filter_map(|row| match row[..] {
            [name, offset, address, _, file_size, memory_size, ref flags @ .., align]
                if name == kind =>
            {
                Some(Segment {
                    offset: hex(offset),
                    address: hex(address),
                    file_size: hex(file_size),
                    memory_size: hex(memory_size),
                    executable: flags.concat().contains('E'),
                    align: hex(align),
                })
            }
            _ => None,
        })
        .collect()
    }

    /// Every section but the null one, in order.
    pub fn sections(&self) -> Vec<Section> {
        let rows = self.0.lines().filter_map(|line| line.strip_prefix("  [")?.split_once("] "));
        rows.skip(2)
            .map(|(_, row)| {
                let row: Vec<_> = row.split_whitespace().collect();
                let (offset, size) = (hex(row[3]) as usize, hex(row[4]) as usize);
                Section { name: row[0].into(), bytes: offset..offset + size }
            })
            .collect()
    }

    /// Where a section lies in the file.
    #[track_caller]
    pub fn section(&self, name: &str) -> Range<usize> {
        self.sections().into_iter().find(|section| section.name == name).expect(name).bytes
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.0.contains(&format!(" ({tag}) "))
    }

    /// The strings of the dynamic entries with this tag, such as `NEEDED`.
    pub fn strings(&self, tag: &str) -> Vec<String> {
        let tag = format!(" ({tag}) ");
        let entries = self.0.lines().filter(|line| line.contains(&tag));
        entries.map(|line| line.split_once('[').unwrap().1.trim_end_matches(']').into()).collect()
    }

    pub fn interpreter(&self) -> Option<String> {
        let rest = self.0.split_once("[Requesting program interpreter: ")?.1;
        Some(rest.split_once("]\n")?.0.into())
    }

    pub fn execstack(&self) -> bool {
        self.segments("GNU_STACK").iter().any(|segment| segment.executable)
    }
}

/// The global dynamic symbols, sorted, found as the loader finds them: without section headers.
#[track_caller]
pub fn symbols(dir: &Dir, file: &str) -> Vec<Symbol> {
    let listing = dir.tool("readelf", ["-W", "--use-dynamic", "--symbols", file]).ok().stdout;
    let rows = listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let mut symbols: Vec<_> = rows
        .filter_map(|row| match row[..] {
            [_, _, _, _, "GLOBAL" | "WEAK", _, section, name, ..] => Some(Symbol {
                name: name.split('@').next().unwrap().into(),
                version: name.rsplit_once('@').map(|(_, version)| version.into()),
                defined: section != "UND",
            }),
            _ => None,
        })
        .collect();
    symbols.sort();
    symbols
}

#[track_caller]
fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).expect(text)
}

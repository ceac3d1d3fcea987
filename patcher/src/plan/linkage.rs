//! What a file tells the dynamic loader, in a form that is easy to edit, and the way back to tables.

use object::elf::{self, DynamicTag};

use super::draft::Draft;
use super::tables::{self, Anchor, Role};
use super::{dynamic_table, string_table, symbol_table};
use crate::elf::dynamic::{DT_MIPS_XHASH, Dyn, Dynamic, names_a_string};
use crate::elf::strings::Name;
use crate::elf::symbols::Symbols;
use crate::elf::versions::{self, HIDDEN, Need, UNVERSIONED, Versions};
use crate::elf::{Address, Elf, Place};
use crate::error::{Result, malformed};

/// The linkage as the file has it.
pub(crate) struct Original<'a> {
    pub dynamic: Dynamic<'a>,
    pub symbols: Symbols,
    pub versions: Versions<'a>,
    /// Where the linker put the dynamic table, if an earlier edit moved it.
    pub home: Option<Place>,
}

impl<'a> Original<'a> {
    pub fn read(file: &Elf<'a>, dynamic: Dynamic<'a>) -> Result<Self> {
        // Offset 0 is the empty name, and a new name put there would become every nameless symbol's.
        if dynamic.strings.0.first() != Some(&0) {
            return Err(malformed("its string table does not start with the empty name"));
        }
        Ok(Self {
            symbols: Symbols::read(file, &dynamic)?,
            versions: Versions::read(file, &dynamic)?,
            home: dynamic_table::recorded_home(file, &dynamic),
            dynamic,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub tag: DynamicTag,
    pub value: Value<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Word(u64),
    Name(Name<'a>),
    Pointer(Anchor),
    /// An address that is stored as its distance from the entry.
    Relative(Address),
}

impl<'a> Entry<'a> {
    pub fn named(tag: DynamicTag, name: Name<'a>) -> Self {
        Self { tag, value: Value::Name(name) }
    }

    pub fn name(&self) -> Option<&Name<'a>> {
        match &self.value {
            Value::Name(name) => Some(name),
            _ => None,
        }
    }
}

/// The linkage as it will be. Symbols keep their original indices until it is stored.
pub(crate) struct Linkage<'a> {
    pub entries: Vec<Entry<'a>>,
    pub needs: Vec<Need<'a>>,
    /// Each symbol's version index. Empty in a file without versions.
    pub symbol_versions: Vec<u16>,
    pub renamed: Vec<(usize, Name<'a>)>,
}

impl<'a> Linkage<'a> {
    pub fn new(file: &Elf<'a>, original: &Original<'a>, draft: &Draft) -> Self {
        let dynamic = &original.dynamic;
        let mut texts = dynamic.texts.iter();
        let entries = (0..).zip(&dynamic.entries).map(|(slot, &Dyn { tag, value })| {
            let value = if names_a_string(file, tag)
                && let Some((_, text)) = texts.next()
            {
                Value::Name(Name::stored(text, value as u32))
            } else if file.is_mips() && tag == elf::DT_MIPS_RLD_MAP_REL {
                let entry = dynamic.place.address + slot * file.size_of::<Dyn>();
                Value::Relative(Address(entry.0.wrapping_add(value)))
            } else {
                let target =
                    points_to_a_table(file, tag).then(|| file.locate(Address(value), 1, "").ok());
                let anchor = target
                    .flatten()
                    .and_then(|place| tables::anchor(&draft.tables, place.offsets()));
                anchor.map_or(Value::Word(value), Value::Pointer)
            };
            Entry { tag, value }
        });
        Self {
            entries: entries.collect(),
            needs: original.versions.needs.clone(),
            symbol_versions: original.symbols.versions.clone(),
            renamed: Vec::new(),
        }
    }

    pub fn names(&self, tag: DynamicTag) -> impl Iterator<Item = &Name<'a>> {
        self.entries.iter().filter(move |entry| entry.tag == tag).filter_map(Entry::name)
    }

    /// The slot behind the last DT_NEEDED.
    pub fn behind_needed(&self) -> usize {
        self.entries
            .iter()
            .rposition(|entry| entry.tag == elf::DT_NEEDED)
            .map_or(0, |last| last + 1)
    }

    /// Puts `entry` in the place of all the entries that have one of `tags`.
    pub fn put(&mut self, tags: &[DynamicTag], entry: Entry<'a>) {
        let slot = self.entries.iter().position(|old| tags.contains(&old.tag));
        let fresh = if entry.name().is_some() { self.behind_needed() } else { self.entries.len() };
        self.remove(tags);
        self.entries.insert(slot.unwrap_or(fresh), entry);
    }

    pub fn put_word(&mut self, tag: DynamicTag, word: u64) {
        self.put(&[tag], Entry { tag, value: Value::Word(word) });
    }

    pub fn remove(&mut self, tags: &[DynamicTag]) {
        self.entries.retain(|entry| !tags.contains(&entry.tag));
    }

    /// Writes the linkage into the draft's tables.
    pub fn store(
        mut self,
        file: &Elf<'a>,
        original: &Original<'a>,
        draft: &mut Draft<'a>,
    ) -> Result<()> {
        self.settle_versions(original);
        if let Some(strings) = self.store_names(original) {
            self.put_word(elf::DT_STRSZ, strings.len() as u64);
            draft.replace(Some(original.dynamic.strings_place), strings);
        }
        if self.needs != original.versions.needs {
            self.store_needs(file, original, draft);
        }
        symbol_table::store(file, original, &self, draft)?;
        dynamic_table::store(file, self.entries, draft)
    }

    /// Makes needs and symbols agree. The loader checks every needed version, used or not, so one
    /// that lost its last symbol goes; one that never had any (GLIBC_ABI_DT_RELR) is there to be
    /// checked, and stays.
    fn settle_versions(&mut self, original: &Original) {
        if self.needs == original.versions.needs
            && self.symbol_versions == original.symbols.versions
        {
            return;
        }
        let used = |versions: &[u16]| {
            versions.iter().map(|index| index & !HIDDEN).collect::<foldhash::HashSet<_>>()
        };
        let (before, after) = (used(&original.symbols.versions), used(&self.symbol_versions));
        for need in &mut self.needs {
            need.versions.retain(|version| {
                after.contains(&version.index()) || !before.contains(&version.index())
            });
        }
        self.needs.retain(|need| !need.versions.is_empty());

        let left = self.needs.iter().flat_map(|need| &need.versions).map(|version| version.index());
        let left: foldhash::HashSet<u16> = left.collect();
        for index in &mut self.symbol_versions {
            let was_needed =
                original.versions.get(*index).is_some_and(|version| version.library.is_some());
            if was_needed && !left.contains(&(*index & !HIDDEN)) {
                *index = UNVERSIONED;
            }
        }
    }

    /// Gives each new name an offset. Returns the string table, if it changed.
    fn store_names(&mut self, original: &Original) -> Option<Vec<u8>> {
        let Original { dynamic, symbols, versions, .. } = original;
        let in_needs = |needs: &[Need]| -> Vec<u32> {
            let versions =
                needs.iter().flat_map(|need| &need.versions).map(|version| version.name_offset());
            needs.iter().filter_map(|need| need.library.offset).chain(versions).collect()
        };
        let tags: foldhash::HashSet<_> = dynamic.texts.iter().map(|(tag, _)| tag).collect();
        let mut dropped = in_needs(&versions.needs);
        dropped.extend(
            dynamic.entries.iter().filter(|e| tags.contains(&e.tag)).map(|e| e.value as u32),
        );
        let mut kept = in_needs(&self.needs);
        kept.extend(self.entries.iter().filter_map(|entry| entry.name()?.offset));
        kept.sort_unstable();
        dropped.retain(|offset| kept.binary_search(offset).is_err());

        let mut of_symbols: Vec<u32> = symbols.list.iter().map(|symbol| symbol.name).collect();
        dropped.extend(
            self.renamed.iter().map(|&(symbol, _)| std::mem::take(&mut of_symbols[symbol])),
        );
        kept.extend(of_symbols);
        kept.extend(&versions.definition_strings);

        let in_entries = self.entries.iter_mut().filter_map(|entry| match &mut entry.value {
            Value::Name(name) => Some(name),
            _ => None,
        });
        let names = in_entries
            .chain(self.needs.iter_mut().map(|need| &mut need.library))
            .chain(self.renamed.iter_mut().map(|(_, name)| name));
        let new: Vec<_> = names.filter(|name| name.offset.is_none()).collect();
        let changed = !dropped.is_empty() || !new.is_empty();
        changed.then(|| string_table::rebuild(dynamic.strings.0, kept, dropped, new))
    }

    fn store_needs(&mut self, file: &Elf, original: &Original, draft: &mut Draft) {
        draft.replace(
            original.versions.needs_place,
            versions::encode_needs(file.format, &self.needs),
        );
        let table = draft.index_of(Role::VersionNeeds);
        for section in
            draft.sections.iter_mut().filter(|s| s.anchor.map(|anchor| anchor.table) == table)
        {
            section.header.info = self.needs.len() as u32;
        }
        if !self.needs.is_empty() {
            return self.put_word(elf::DT_VERNEEDNUM, self.needs.len() as u64);
        }
        self.remove(&[elf::DT_VERNEED, elf::DT_VERNEEDNUM]);
        // With no versions at all, glibc would index an array that it never allocated.
        if original.versions.definitions_place.is_none() {
            self.remove(&[elf::DT_VERSYM]);
            self.symbol_versions.clear();
        }
    }
}

fn points_to_a_table(file: &Elf, tag: DynamicTag) -> bool {
    match tag {
        elf::DT_STRTAB | elf::DT_SYMTAB | elf::DT_HASH | elf::DT_GNU_HASH => true,
        elf::DT_VERSYM | elf::DT_VERNEED | elf::DT_VERDEF => true,
        elf::DT_REL | elf::DT_RELA | elf::DT_JMPREL => true,
        DT_MIPS_XHASH => file.is_mips(),
        _ => false,
    }
}

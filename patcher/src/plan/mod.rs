//! Deciding which bytes an edit writes. Nothing here writes to a file, and only shrinking a run path
//! and building a resolution cache read the file system.
//!
//! | Stage | Modules | Result |
//! |---|---|---|
//! | Read | `original`, `tables`, `entry`, `draft`, `linkage` | The file's tables, in editable form |
//! | Edit | `needed`, `run_path`, `symbols`, `settings`, `resolution_cache` | An edited [`Linkage`] |
//! | Store | `store` and the three `*_table` modules | A [`Draft`] with each table's new contents |
//! | Place | `fence`, `moves`, `site`, `tail`, `layout` | A [`Layout`] with each table's offset and address |
//! | Compare | `render`, `writes` | The bytes that differ from the file |
//!
//! A module imports only from its own stage and earlier ones.
//!
//! Two terms are used throughout. A *table* is something that only the headers and the dynamic
//! table point to, so that it can move: see [`tables`]. The *annex* is the PT_LOAD that an edit adds
//! behind all others, for the tables that no longer fit where they were.

mod draft;
mod dynamic_table;
mod entry;
mod fence;
mod layout;
mod linkage;
mod moves;
mod needed;
mod original;
mod render;
mod resolution_cache;
mod run_path;
mod settings;
mod site;
mod store;
mod string_table;
mod symbol_table;
mod symbols;
mod tables;
mod tail;
mod writes;

use object::elf;

use draft::Draft;
use layout::{Layout, Request};
use linkage::Linkage;
use original::Original;
pub(crate) use render::Write;
use resolution_cache::Inputs;

use crate::edits::Edits;
use crate::elf::dynamic::Dynamic;
use crate::elf::{Elf, Offset, overlap};
use crate::error::{Error, Result, malformed};
use crate::info::Kind;
use crate::report::{Report, Span, Warning};

pub(crate) struct Plan<'a> {
    pub report: Report,
    /// What differs from the file, in file order and without overlaps. Gaps past its end are zero.
    pub writes: Vec<Write<'a>>,
    /// Where the edited file ends.
    pub end: Offset,
    edited: Option<(Draft<'a>, Layout)>,
}

pub(crate) fn plan<'a>(file: &Elf<'a>, edits: &'a Edits) -> Result<Plan<'a>> {
    edits.validate()?;
    let dynamic = Dynamic::read(file)?;
    let kind = Kind::of(file, dynamic.as_ref());
    refuse_what_cannot_work(file, kind, dynamic.as_ref(), edits)?;
    let original = dynamic.map(|dynamic| Original::read(file, dynamic)).transpose()?;

    let mut report = Report::default();
    let mut draft = Draft::new(file, original.as_ref())?;
    settings::edit_headers(file, edits, &mut draft, &mut report)?;
    let (mut before, mut after) = Default::default();
    if let Some(original) = &original {
        let mut linkage = Linkage::new(file, original, &draft.tables);
        before = Inputs::of(&linkage);
        needed::edit(edits, &mut linkage, &mut report)?;
        symbols::edit(original, edits, &mut linkage, &mut report)?;
        run_path::edit(file, &original.dynamic, edits, &mut linkage, &mut report);
        settings::edit_dynamic(&original.dynamic, edits, &mut linkage, &mut report);
        after = Inputs::of(&linkage);
        store::store(linkage, file, original, &mut draft)?;
    }
    if edits.resolution_cache || before != after {
        resolution_cache::replace(
            file,
            edits.resolution_cache.then_some(&after),
            &mut draft,
            &mut report,
        )?;
    }

    let is_absence =
        |warning: &Warning| matches!(warning, Warning::NoSuchSymbol(_) | Warning::NoSuchLibrary(_));
    if edits.strict && report.warnings.iter().any(is_absence) {
        return Err(Error::Strict(report.warnings.into_iter().filter(is_absence).collect()));
    }
    if report.changes.is_empty() && !edits.spare_header {
        return Ok(Plan { report, writes: Vec::new(), end: file.end(), edited: None });
    }

    let request = Request {
        page_size: edits.page_size.unwrap_or(0),
        spare_header: edits.spare_header,
        is_library: kind == Kind::Library && file.interpreter().is_none(),
    };
    let layout = Layout::new(file, &mut draft, &request)?;
    let were_moved = draft.in_annex(&draft.tables[tables::PROGRAM_HEADERS]);
    if layout.moves_headers(file) && !were_moved {
        report.warnings.push(Warning::HeadersMoved);
    }
    let writes = writes::differences(file, &draft, &layout, edits.keep_old_tables);
    report.spans = writes
        .iter()
        .map(|w| Span { offset: w.offset.0, size: w.bytes.len() as u64, what: w.what })
        .collect();
    Ok(Plan { report, writes, end: layout.end, edited: Some((draft, layout)) })
}

fn refuse_what_cannot_work(
    file: &Elf,
    kind: Kind,
    dynamic: Option<&Dynamic>,
    edits: &Edits,
) -> Result<()> {
    let soname =
        dynamic.and_then(|dynamic| dynamic.texts(elf::DT_SONAME).last()).unwrap_or_default();
    let is_loader =
        ["ld-linux", "ld.so.", "ld64.so."].iter().any(|start| soname.starts_with(start.as_bytes()));
    let needs_nothing = dynamic.is_some_and(|dynamic| dynamic.get(elf::DT_NEEDED).is_none());
    let unsupported = |text: &str| Err(Error::Unsupported(text.into()));
    // A static PIE and the loader relocate themselves, and glibc's code for that aborts on a run
    // path. Removing entries is allowed, because it mends a file that another tool broke.
    match kind {
        Kind::Other
            if edits.need_a_loader()
                || edits.remove_entries()
                || edits.execstack.is_some()
                || edits.spare_header =>
        {
            unsupported("is an object, core or debug file; name a linked program or shared library")
        }
        _ if file.loads().next().is_none() && (edits.execstack.is_some() || edits.spare_header) => {
            Err(malformed("it has no PT_LOAD"))
        }
        // The kernel starts an interpreter whether or not there is a dynamic table for it to read.
        Kind::StaticProgram
            if file.interpreter().is_some() && !edits.add_entries() && !edits.remove_entries() =>
        {
            Ok(())
        }
        Kind::StaticProgram
            if edits.need_a_loader() || edits.remove_entries() && dynamic.is_none() =>
        {
            Err(Error::Static)
        }
        Kind::Library if edits.need_a_loader() && is_loader && needs_nothing => unsupported(
            "is the dynamic loader, which would no longer start; edit the programs that use it",
        ),
        _ => Ok(()),
    }
}

/// A temporary form of the edited file, which uses none of the bytes that the plan overwrites. It
/// keeps the file loadable while those bytes are written.
pub(crate) struct Staged<'a> {
    /// The file header that points to the staged tables.
    pub header: Write<'a>,
    pub segments_offset: Offset,
    /// The staged tables and headers. They lie past the end of both the old file and the new one.
    pub writes: Vec<Write<'a>>,
    pub end: Offset,
}

impl<'a> Plan<'a> {
    /// Returns `None` for a plan that writes nothing.
    pub fn staged<'p>(&'p self, file: &Elf<'p>) -> Result<Option<Staged<'p>>> {
        let Some((draft, layout)) = &self.edited else { return Ok(None) };
        let overwritten = |offsets| {
            self.writes.iter().any(|w| w.offset < file.end() && overlap(&w.offsets(), &offsets))
        };
        let moved = layout
            .places
            .iter()
            .map(|place| place.is_some_and(|place| overwritten(place.offsets())));
        let start = self.end.max(file.end());
        let layout = layout.staged(file, draft, moved.collect(), start)?;

        let mut writes = render::render(file, draft, &layout);
        let header = writes.remove(0);
        writes.retain(|write| write.offset >= start);
        let segments_offset = layout.places[tables::PROGRAM_HEADERS].unwrap_or_default().offset;
        Ok(Some(Staged { header, segments_offset, writes, end: layout.end }))
    }

    /// Writes the whole edited file, front to back.
    pub fn write_all(&self, old: &[u8], out: &mut impl std::io::Write) -> std::io::Result<()> {
        use std::io::Read;

        let mut done = 0;
        let last = Write::new(self.end, Vec::new(), "");
        for write in self.writes.iter().chain([&last]) {
            let within = |offset: u64| offset.min(old.len() as u64) as usize;
            let unchanged = &old[within(done)..within(write.offset.0)];
            out.write_all(unchanged)?;
            std::io::copy(
                &mut std::io::repeat(0).take(write.offset.0 - done - unchanged.len() as u64),
                out,
            )?;
            out.write_all(&write.bytes)?;
            done = write.offsets().end.0;
        }
        Ok(())
    }
}

//! The editor. The input is an ELF file, and the unused end of its `e_ident` chooses the edits.
//!
//! The editor may refuse a file. One that it accepts must not balloon, and if it was sound it must
//! stay so.
#![no_main]

use elfpatch_patcher::{
    Edits, Info, Position, RenamedVersions, RunPathEdit, RunPathTag, Symbol, inspect, patch_bytes,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(&[a, b, c, d, ..]) = bytes.get(12..) else { return };
    // Inverted, so that a seed, which has zeros there, gets every edit.
    let choices = !u32::from_le_bytes([a, b, c, d]);
    let Some(once) = edit(bytes, choices & 0xffff) else { return };
    edit(&once, choices >> 16);
});

fn edit(bytes: &[u8], choices: u32) -> Option<Vec<u8>> {
    let (edited, _) = patch_bytes(bytes, &choose(bytes, choices)?).ok()?;
    // Program headers that must move take up to 256 MiB of padding. Such files are slow to judge.
    assert!(edited.len() < 260 << 20, "{} bytes became {}", bytes.len(), edited.len());
    if edited.len() > 4 << 20 {
        return None;
    }
    if inspect::check(bytes).is_sound() {
        let mut faults = inspect::check(&edited).faults;
        // A PIE without an interpreter looks static to `check` once its last library is removed.
        if Info::parse(bytes).is_ok_and(|info| !info.needed.is_empty()) {
            faults.retain(|fault| fault.rule != "static-run-path");
        }
        assert!(faults.is_empty(), "edits {choices:#06x} broke a sound file: {faults:?}");
        Info::parse(&edited).expect("the editor reads what it writes");
    }
    Some(edited)
}

/// Each bit of `choices` asks for an edit, of names that the file has.
fn choose(bytes: &[u8], choices: u32) -> Option<Edits> {
    let info = Info::parse(bytes).ok()?;
    let symbols = Symbol::parse_all(bytes).unwrap_or_default();
    let mut bits = (0..16).map(|bit| choices >> bit & 1 == 1);
    let mut chosen = || bits.next().unwrap();
    let text = "/text".repeat(if chosen() { 60 } else { 1 });
    let longer = |name: &[u8]| [name, text.as_bytes()].concat();

    let mut edits = Edits::new();
    if chosen() {
        edits.add_needed(longer(b"first"), Position::First).add_needed("last", Position::Last);
    }
    if let (true, Some(name)) = (chosen(), info.needed.last()) {
        edits.remove_needed(&**name);
    }
    if let (true, Some(name)) = (chosen(), info.needed.first()) {
        edits.replace_needed(&**name, longer(name));
    }
    if chosen() {
        edits.set_soname(longer(b"soname"));
    }
    if let (true, Some(path)) = (chosen(), &info.interpreter) {
        edits.set_interpreter(longer(path));
    }
    match (chosen(), chosen()) {
        (true, true) => edits.run_path(RunPathEdit::Append(longer(b"/appended"))),
        (true, false) => edits.run_path(RunPathEdit::Remove),
        (false, true) => edits.run_path_tag(RunPathTag::Rpath),
        (false, false) => &mut edits,
    };
    for defined in [true, false] {
        if let (true, Some(symbol)) = (chosen(), symbols.iter().find(|s| s.defined == defined)) {
            edits.rename_symbol(&*symbol.name, longer(&symbol.name));
        }
    }
    if let (true, Some(symbol)) = (chosen(), symbols.iter().rfind(|s| s.version.is_some())) {
        edits.clear_version(&*symbol.name);
    }
    if chosen() {
        edits.renamed_versions(RenamedVersions::Clear);
    }
    if chosen() {
        edits.execstack(info.execstack != Some(true));
    }
    if chosen() {
        edits.no_default_lib().add_debug_tag();
    }
    Some(edits)
}

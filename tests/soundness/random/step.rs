//! The random choices behind one write. The model turns them into edits that suit the file.

use elfpatch_patcher::{Position, RunPathTag};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use super::fixture::LIBRARIES;

#[derive(Clone, Debug)]
pub struct Step {
    pub needed: Option<Needed>,
    pub run_path: Option<(RunPath, Option<RunPathTag>)>,
    pub symbols: Option<Symbols>,
    pub soname_length: Option<usize>,
    pub interpreter_padding: Option<usize>,
    pub execstack: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum Needed {
    Add(&'static str, Position),
    Remove(&'static str),
    Replace(&'static str, &'static str),
}

#[derive(Clone, Debug)]
pub enum RunPath {
    Set(Vec<Entry>),
    Append(Vec<Entry>),
    Prepend(Vec<Entry>),
    RemoveEntries(Vec<Entry>),
    Remove,
    Shrink,
}

#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// The directory that holds the libraries.
    Real,
    Relative,
    /// A directory that does not exist, this many levels deep.
    Missing(usize),
}

#[derive(Clone, Debug)]
pub enum Symbols {
    /// Gives these exports names that were never used, padded by this much.
    RenameExports(Vec<Index>, usize),
    SwapExports(Index, Index),
    /// Gives an import the name of another of the provider's functions.
    RenameImport(Index, Index),
    ClearVersion(Index),
}

impl Step {
    pub fn any() -> impl Strategy<Value = Self> {
        let tag = select(&[RunPathTag::Rpath, RunPathTag::Runpath][..]);
        (
            option::of(needed()),
            option::of((run_path(), option::weighted(0.3, tag))),
            option::of(symbols()),
            option::weighted(0.2, 1..200usize),
            option::weighted(0.2, 0..100usize),
            option::weighted(0.2, any::<bool>()),
        )
            .prop_map(
                |(needed, run_path, symbols, soname_length, interpreter_padding, execstack)| Self {
                    needed,
                    run_path,
                    symbols,
                    soname_length,
                    interpreter_padding,
                    execstack,
                },
            )
    }
}

fn needed() -> impl Strategy<Value = Needed> {
    let library = || select(&LIBRARIES[..]);
    let position = select(&[Position::First, Position::Last][..]);
    prop_oneof![
        (library(), position).prop_map(|(name, position)| Needed::Add(name, position)),
        library().prop_map(Needed::Remove),
        (library(), library()).prop_map(|(old, new)| Needed::Replace(old, new)),
    ]
}

fn run_path() -> impl Strategy<Value = RunPath> {
    use Entry::{Missing, Real, Relative};
    let entries = || {
        subsequence(&[Real, Relative, Missing(1), Missing(9), Missing(400)][..], 1..4)
            .prop_shuffle()
    };
    prop_oneof![
        entries().prop_map(RunPath::Set),
        entries().prop_map(RunPath::Append),
        entries().prop_map(RunPath::Prepend),
        entries().prop_map(RunPath::RemoveEntries),
        Just(RunPath::Remove),
        Just(RunPath::Shrink),
    ]
}

fn symbols() -> impl Strategy<Value = Symbols> {
    prop_oneof![
        (vec(any::<Index>(), 1..60), 0..100usize)
            .prop_map(|(exports, padding)| Symbols::RenameExports(exports, padding)),
        any::<(Index, Index)>().prop_map(|(one, other)| Symbols::SwapExports(one, other)),
        any::<(Index, Index)>().prop_map(|(import, name)| Symbols::RenameImport(import, name)),
        any::<Index>().prop_map(Symbols::ClearVersion),
    ]
}

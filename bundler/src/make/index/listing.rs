//! What reading an input has found in it.

use std::collections::BTreeMap;

use elfpatch_archive::format::Identity;

use super::facts::Facts;

/// All the members of one input, in its own order.
#[derive(Default)]
pub struct Listing {
    pub identity: Option<Identity>,
    pub members: BTreeMap<usize, (String, Listed)>,
}

pub enum Listed {
    File { size: u64, executable: bool, facts: Facts },
    Directory,
    Symlink(String),
    HardLink(String),
}

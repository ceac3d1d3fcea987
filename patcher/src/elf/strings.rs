//! String tables.

use super::limits;
use crate::error::{Result, malformed};

#[derive(Clone, Copy, Default)]
pub(crate) struct Strings<'a>(pub &'a [u8]);

impl<'a> Strings<'a> {
    pub fn get(self, offset: u64) -> Result<&'a [u8]> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.0.get(offset..));
        let text = rest.and_then(|rest| Some(&rest[..memchr::memchr(0, rest)?]));
        text.ok_or_else(|| malformed("a name is outside its string table"))
    }

    /// Looks up many names, in time that is linear in the table's size.
    pub fn get_all(self, offsets: impl IntoIterator<Item = u64>) -> Result<Vec<&'a [u8]>> {
        let mut total = 0;
        let get = |offset| {
            let text = self.get(offset)?;
            total += text.len() as u64;
            limits::NAME_SHARING.check(total / (self.0.len() as u64).max(4096))?;
            Ok(text)
        };
        offsets.into_iter().map(get).collect()
    }
}

/// A name, and where the string table has it. A new name has no offset yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Name<'a> {
    pub text: std::borrow::Cow<'a, [u8]>,
    pub offset: Option<u32>,
}

impl<'a> Name<'a> {
    pub fn new(text: impl Into<std::borrow::Cow<'a, [u8]>>) -> Self {
        Self { text: text.into(), offset: None }
    }

    pub fn stored(text: &'a [u8], offset: u32) -> Self {
        Self { text: text.into(), offset: Some(offset) }
    }
}

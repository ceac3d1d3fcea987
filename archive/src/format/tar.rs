//! Tarballs, plain or compressed.

use std::cell::Cell;
use std::io::{self, Read};

use tar::EntryType;

use super::member::{Body, Contents, Member};
use super::pass::{Format, Pass, Visitor};
use crate::error::Error;
use crate::refusal::{Budget, MAX_METADATA, Refusal};
use crate::slice::Slice;

/// The oldest tarballs have no magic number, so any file gets the benefit of the doubt.
pub const FORMAT: Format = Format {
    recognises: |_, _| true,
    read: |pass, whole| read(pass, whole, pass.visit).map(|()| None),
};

pub fn read(pass: &Pass, compressed: Slice, visit: Visitor) -> Result<(), Error> {
    let refuse = |error: io::Error| pass.refuse(error);
    let mut budget = Budget::new(compressed.end - compressed.position);
    let mut decoded = pass.decode(compressed.buffered()).map_err(refuse)?;
    let mut head = Vec::new();
    decoded.by_ref().take(512).read_to_end(&mut head).map_err(refuse)?;
    let is_tar = has_magic(&head);
    let allowance = Cell::new(MAX_METADATA);
    let mut archive =
        tar::Archive::new(Metered { inner: head.chain(decoded), allowance: &allowance });

    for (ordinal, entry) in archive.entries().map_err(refuse)?.enumerate() {
        let mut entry = entry.map_err(|error| match ordinal {
            0 if !is_tar => pass.refuse(Refusal::UnknownFormat),
            _ => refuse(error),
        })?;
        let size = entry.size();
        budget.spend(size).map_err(|refusal| pass.refuse(refusal))?;
        allowance.set(size + MAX_METADATA);

        // The crate would take such a member's map of holes for its contents.
        let mut attributes = entry.pax_extensions().map_err(refuse)?.into_iter().flatten();
        if attributes.any(|pair| pair.is_ok_and(|pair| pair.key_bytes().starts_with(b"GNU.sparse")))
        {
            return Err(
                pass.refuse(Refusal::Unsupported { feature: "a sparse file in PAX format".into() })
            );
        }
        let path = entry.path_bytes().into_owned();
        let link = entry.link_name_bytes().unwrap_or_default().into_owned();
        let body = match entry.header().entry_type() {
            EntryType::Symlink => Body::Symlink(pass.link_target(&link)?),
            EntryType::Link => Body::HardLink(pass.member_path(&link)?),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse
                if !path.ends_with(b"/") =>
            {
                let executable = entry.header().mode().map_err(refuse)? & 0o111 != 0;
                Body::File { size, executable, contents: Contents::Stream(&mut entry) }
            }
            // A directory holds no bytes, so one with a bad name is only passed over.
            EntryType::Directory | EntryType::Regular if pass.member_path(&path).is_ok() => {
                Body::Directory
            }
            _ => continue,
        };
        visit(Member { ordinal, path: pass.member_path(&path)?, body })?;
    }
    // The checksum of a compressed stream comes last. A record is padded to a few MiB at most.
    let mut padding = archive.into_inner().inner.take(64 * MAX_METADATA);
    let mut block = Vec::new();
    loop {
        block.clear();
        if padding.by_ref().take(512).read_to_end(&mut block).map_err(refuse)? == 0 {
            return Ok(());
        }
        if has_magic(&block) {
            let feature = "a second tarball appended to the first".into();
            return Err(pass.refuse(Refusal::Unsupported { feature }));
        }
    }
}

/// Whether a block is a member's header.
fn has_magic(block: &[u8]) -> bool {
    block.get(257..262) == Some(b"ustar")
}

/// The stream that the tar crate reads. The crate would hold a long name of any size in memory, and
/// takes a stream that stops between two members for a whole archive.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        if read == 0 && !buffer.is_empty() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it ends too early"));
        }
        let left = self.allowance.get().checked_sub(read as u64);
        self.allowance.set(
            left.ok_or_else(|| io::Error::other(Refusal::LargeHeader { limit: MAX_METADATA }))?,
        );
        Ok(read)
    }
}

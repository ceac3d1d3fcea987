//! Tarballs: plain, or compressed with xz, zstd, gzip or bzip2.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::MtStreamBuilder;
use tar::EntryType;

use super::limits::{self, Budget, MAX_METADATA};
use super::{Body, Contents, Member, Pass, Visitor};
use crate::Error;

const UNKNOWN_FORMAT: &str = "it is not a deb, a wheel, a zip, a tarball, a library or a directory \
    (and a manifest's name ends in .toml)";

pub(super) fn read(pass: &Pass, compressed: impl BufRead, visit: Visitor) -> Result<(), Error> {
    let damaged = |error| pass.input.damaged(error);
    let mut decoded = decoder(compressed, pass.share).map_err(damaged)?;
    let mut head = Vec::new();
    decoded.by_ref().take(512).read_to_end(&mut head).map_err(damaged)?;
    let is_tar = head.get(257..262) == Some(b"ustar");
    let allowance = Cell::new(MAX_METADATA);
    let inner = BufReader::with_capacity(128 << 10, head.chain(decoded));
    let stream = Metered { inner, allowance: &allowance };
    let mut archive = tar::Archive::new(stream);
    let mut budget = Budget::new(pass.input.size);

    for (ordinal, entry) in archive.entries().map_err(damaged)?.enumerate() {
        // The oldest tarballs have no magic number, so they get the benefit of the doubt.
        let mut entry = entry.map_err(|error| match ordinal {
            0 if !is_tar => pass.input.error(UNKNOWN_FORMAT),
            _ => damaged(error),
        })?;
        let size = entry.size();
        budget.spend(size).map_err(|problem| pass.input.error(problem))?;
        allowance.set(size + MAX_METADATA);

        // The crate would take such a member's map of holes for its contents.
        let mut attributes = entry.pax_extensions().map_err(damaged)?.into_iter().flatten();
        if attributes.any(|pair| pair.is_ok_and(|pair| pair.key_bytes().starts_with(b"GNU.sparse")))
        {
            return Err(pass.input.error("it has a sparse file in PAX format; unpack it first"));
        }
        let path = entry.path_bytes().into_owned();
        let link = entry.link_name_bytes().unwrap_or_default().into_owned();
        limits::path_length(link.len()).map_err(|problem| pass.input.error(problem))?;
        let body = match entry.header().entry_type() {
            EntryType::Symlink => Body::Symlink(String::from_utf8_lossy(&link).into_owned()),
            EntryType::Link => Body::HardLink(pass.member_path(&link)?),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse
                if !path.ends_with(b"/") =>
            {
                let executable = entry.header().mode().map_err(damaged)? & 0o111 != 0;
                Body::File { size, executable, contents: Contents::Stream(&mut entry) }
            }
            _ => continue,
        };
        visit(Member { ordinal, path: pass.member_path(&path)?, body })?;
    }
    // The checksum of a compressed stream comes last. A record is padded to a few MiB at most.
    let mut padding = archive.into_inner().inner.take(64 * MAX_METADATA);
    io::copy(&mut padding, &mut io::sink()).map(drop).map_err(damaged)
}

fn decoder<'a>(mut input: impl BufRead + 'a, share: f64) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match input.fill_buf()? {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(Xz::new(input, share)?),
        // pzstd starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(input)?)
        }
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        _ => Box::new(input),
    })
}

/// Decodes the blocks of each of a file's xz streams in parallel.
struct Xz<R> {
    /// Absent once the last stream has ended.
    decoder: Option<XzDecoder<R>>,
    settings: MtStreamBuilder,
}

impl<R: BufRead> Xz<R> {
    fn new(input: R, share: f64) -> io::Result<Self> {
        let mut settings = MtStreamBuilder::new();
        settings
            .threads(rayon::current_num_threads() as u32)
            .memlimit_threading((limits::XZ_THREADS_MEMORY as f64 * share) as u64)
            .memlimit_stop(limits::XZ_STREAM_MEMORY);
        Ok(Self { decoder: Some(XzDecoder::new_stream(input, settings.decoder()?)), settings })
    }
}

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.decoder.take() {
            let read = decoder.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                self.decoder = Some(decoder);
                return Ok(read);
            }
            // Another stream may follow, behind zeros.
            let mut input = decoder.into_inner();
            while input.fill_buf()?.first() == Some(&0) {
                input.consume(1);
            }
            if !input.fill_buf()?.is_empty() {
                self.decoder = Some(XzDecoder::new_stream(input, self.settings.decoder()?));
            }
        }
        Ok(0)
    }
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
        let left = self.allowance.get().checked_sub(read as u64).ok_or_else(|| {
            let limit = format!("a header is larger than the limit of {MAX_METADATA} bytes");
            io::Error::new(io::ErrorKind::InvalidData, limit)
        })?;
        self.allowance.set(left);
        Ok(read)
    }
}

//! RPM packages: a lead, two headers of tagged values, and a compressed cpio archive.

use std::collections::HashMap;
use std::io::{self, Read};

use super::member::{Body, Contents, Identity, Member};
use super::pass::{Format, Pass};
use super::purl::purl;
use super::stated::{Algorithm, FileDigests, Stated};
use crate::error::Error;
use crate::refusal::{Budget, MAX_ENTRIES, MAX_PATH, Refusal};
use crate::slice::Slice;

pub const FORMAT: Format =
    Format { recognises: |magic, _| magic.starts_with(b"\xed\xab\xee\xdb"), read };

const LEAD: u64 = 96;
/// A header takes about 200 bytes for each file.
const MAX_HEADER: u64 = 128 << 20;

/// The tags of the first header, which is called the signature.
const HEADER_SHA256: u32 = 273;
const HEADER_AND_PAYLOAD_MD5: u32 = 1004;

const NAME: u32 = 1000;
const VERSION: u32 = 1001;
const RELEASE: u32 = 1002;
const EPOCH: u32 = 1003;
const VENDOR: u32 = 1011;
const LICENSE: u32 = 1014;
const ARCH: u32 = 1022;
const FILE_SIZES: u32 = 1028;
const FILE_MODES: u32 = 1030;
const FILE_DIGESTS: u32 = 1035;
const FILE_FLAGS: u32 = 1037;
const SOURCE_RPM: u32 = 1044;
const FILE_INODES: u32 = 1096;
const DIRECTORY_INDEXES: u32 = 1116;
const BASE_NAMES: u32 = 1117;
const DIRECTORY_NAMES: u32 = 1118;
const LONG_FILE_SIZES: u32 = 5008;
const FILE_DIGEST_ALGORITHM: u32 = 5011;
const PAYLOAD_DIGEST: u32 = 5092;
const PAYLOAD_DIGEST_ALGORITHM: u32 = 5093;

/// The flag of a file that the package owns but does not hold.
const GHOST: u64 = 1 << 6;

/// The file types in a mode, shifted down to its lowest bits.
const DIRECTORY: u64 = 0o04;
const REGULAR_FILE: u64 = 0o10;
const SYMLINK: u64 = 0o12;

/// What the archive, or the header, says of one member.
#[derive(Clone)]
struct Entry {
    name: Vec<u8>,
    mode: u64,
    size: u64,
    inode: u64,
    /// How many names its inode has. Only the last of them has the bytes.
    names: u64,
}

fn read(pass: &Pass, whole: Slice) -> Result<Option<Identity>, Error> {
    let refuse = |error: io::Error| pass.refuse(error);
    let mut budget = Budget::new(whole.end);
    let mut file = Slice { position: LEAD, ..whole }.buffered();
    let signature = Header::read(&mut file).map_err(refuse)?;
    skip(&mut file, padding(signature.data.len() as u64, 8)).map_err(refuse)?;
    let header = Header::read(&mut file).map_err(refuse)?;
    let header_start = LEAD + signature.size.next_multiple_of(8);
    // Reading these is no progress.
    let from_header = Slice { position: header_start, observer: &(), ..whole };
    let stored = Slice { position: header_start + header.size, ..from_header };
    verify(&signature, &header, from_header, stored.clone())
        .map_err(|refusal| pass.refuse(refusal))?;
    let identity = header
        .identity()
        .ok_or_else(|| pass.refuse(Refusal::damaged("its header names no package")))?;
    let listed = header.files().map_err(|refusal| pass.refuse(refusal))?;

    let digests =
        FileDigests { by_path: header.digests(&listed), has_checksum: stored.has_checksum() };

    let mut payload = pass.decode(file).map_err(refuse)?;
    // The names of each inode that came before the one with its bytes.
    let mut waiting = HashMap::<_, Vec<_>>::new();
    for ordinal in 0.. {
        let Some(entry) = Entry::read(&mut payload, &listed, ordinal).map_err(refuse)? else {
            break;
        };
        budget.spend(entry.size).map_err(|refusal| pass.refuse(refusal))?;
        let path = pass.member_path(entry.name.strip_prefix(b"/").unwrap_or(&entry.name))?;
        let kind = entry.mode >> 12;
        let others = waiting.entry(entry.inode).or_default();
        if kind == REGULAR_FILE && others.len() as u64 + 1 < entry.names {
            others.push((ordinal, path));
            continue;
        }
        let mut contents = payload.by_ref().take(entry.size);
        let body = match kind {
            REGULAR_FILE => Some(Body::File {
                size: entry.size,
                executable: entry.mode & 0o111 != 0,
                contents: Contents::Stream(&mut contents),
            }),
            SYMLINK => {
                let target =
                    bytes(&mut contents, entry.size.min(MAX_PATH as u64 + 1)).map_err(refuse)?;
                Some(Body::Symlink(pass.link_target(&target)?))
            }
            DIRECTORY => Some(Body::Directory),
            _ => None,
        };
        if let Some(body) = body {
            digests.visit(pass, Member { ordinal, path: path.clone(), body })?;
        }
        for (ordinal, other) in others.drain(..) {
            (pass.visit)(Member { ordinal, path: other, body: Body::HardLink(path.clone()) })?;
        }
        let left = contents.limit() + padding(entry.size, 4);
        skip(&mut payload, left).map_err(refuse)?;
    }
    if waiting.values().any(|names| !names.is_empty()) {
        return Err(pass.refuse(Refusal::damaged("a hard link in it has no file")));
    }
    // The checksum of a compressed stream comes last.
    io::copy(&mut payload.take(1 << 20), &mut io::sink()).map_err(refuse)?;
    Ok(Some(identity))
}

/// Compares the header, and the payload as it is stored, with their digests. Those in SHA-1 and
/// SHA-3 only ever come beside one of these, and cover the same bytes.
fn verify(
    signature: &Header,
    header: &Header,
    from_header: Slice,
    payload: Slice,
) -> Result<(), Refusal> {
    let of_header = signature.digest(HEADER_SHA256, Some(Algorithm::Sha256));
    let algorithm = header.algorithm(PAYLOAD_DIGEST_ALGORITHM, Algorithm::Sha256);
    let of_payload = header.digest(PAYLOAD_DIGEST, algorithm);
    if let Some(digest) = &of_header {
        digest.verify("its header", from_header.clone().take(header.size))?;
    }
    if let Some(digest) = &of_payload {
        digest.verify("its payload", payload)?;
    }
    // Before RPM 4.14 there are neither, and one MD5 covers both.
    if (of_header.is_none() || of_payload.is_none())
        && let (data, 16) = signature.values(HEADER_AND_PAYLOAD_MD5)
        && let Some(md5) = data.get(..16)
        && let Some(digest) = Stated::new(Algorithm::Md5, md5)
    {
        digest.verify("its header or payload", from_header)?;
    }
    Ok(())
}

impl Entry {
    /// The next member's header, or `None` at the end. For files over 4 GiB, and from RPM 6 on,
    /// that header is only an index into the package's own list.
    fn read(payload: &mut impl Read, listed: &[Self], ordinal: usize) -> io::Result<Option<Self>> {
        let invalid = || io::Error::other("a header of its cpio archive is invalid");
        let magic = bytes(payload, 6)?;
        let mut number = || {
            let digits = bytes(payload, 8)?;
            u64::from_str_radix(&String::from_utf8_lossy(&digits), 16).map_err(|_| invalid())
        };
        match &magic[..] {
            b"07070X" => {
                let entry = listed.get(number()? as usize).cloned().ok_or_else(invalid)?;
                skip(payload, 2)?;
                Ok(Some(entry))
            }
            b"070701" | b"070702" => {
                let fields = (0..13).map(|_| number()).collect::<io::Result<Vec<_>>>()?;
                let [inode, mode, names, size, length] =
                    [0, 1, 4, 6, 11].map(|field| fields[field]);
                if length > MAX_PATH as u64 {
                    return Err(io::Error::other(Refusal::LongPath));
                }
                let mut name = bytes(payload, length)?;
                name.pop();
                skip(payload, padding(110 + length, 4))?;
                Ok((name != b"TRAILER!!!").then_some(Self { name, mode, size, inode, names }))
            }
            // The stream of an old LZMA payload starts with its settings.
            [0x5d, 0, 0, ..] if ordinal == 0 => {
                Err(io::Error::other(Refusal::Unsupported { feature: "an LZMA payload".into() }))
            }
            _ => Err(invalid()),
        }
    }
}

struct Header {
    /// Each tag's offset in `data`, and its number of values.
    tags: HashMap<u32, (usize, usize)>,
    data: Vec<u8>,
    /// How many bytes of the file it takes.
    size: u64,
}

impl Header {
    fn read(file: &mut impl Read) -> io::Result<Self> {
        let words = |bytes: Vec<u8>| {
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word)))
        };
        let [0x8ead_e801, _, count, size] = words(bytes(file, 16)?)[..] else {
            return Err(io::Error::other("a header is invalid"));
        };
        let table = u64::from(count) * 16;
        let size = u64::from(size);
        if table + size > MAX_HEADER {
            return Err(io::Error::other(Refusal::LargeHeader { limit: MAX_HEADER }));
        }
        let rows = words(bytes(file, table)?);
        let mut tags = HashMap::new();
        for &[tag, _type, offset, count] in rows.as_chunks().0 {
            if (HEADER_SHA256..=PAYLOAD_DIGEST_ALGORITHM).contains(&tag) {
                tags.insert(tag, (offset as usize, count as usize));
            }
        }
        Ok(Self { tags, data: bytes(file, size)?, size: 16 + table + size })
    }

    fn values(&self, tag: u32) -> (&[u8], usize) {
        let (at, count) = self.tags.get(&tag).copied().unwrap_or_default();
        (self.data.get(at..).unwrap_or_default(), count.min(MAX_ENTRIES + 1))
    }

    fn texts(&self, tag: u32) -> Vec<&[u8]> {
        let (data, count) = self.values(tag);
        data.split(|&byte| byte == 0).take(count).collect()
    }

    fn numbers(&self, tag: u32, width: usize) -> Vec<u64> {
        let (data, count) = self.values(tag);
        let number =
            |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        data.chunks_exact(width).take(count).map(number).collect()
    }

    fn identity(&self) -> Option<Identity> {
        let text = |tag| Some(String::from_utf8_lossy(self.texts(tag).first()?).into_owned());
        let version = text(VERSION)
            .zip(text(RELEASE))
            .map(|(version, release)| format!("{version}-{release}"));
        let name = text(NAME)?;
        // The namespace of "Fedora Project" is `fedora`, and that of "Red Hat, Inc." is `redhat`.
        let vendor = text(VENDOR).unwrap_or_default().to_lowercase().replace("red hat", "redhat");
        let namespace = vendor.split([' ', ',']).next().unwrap_or_default();
        let arch = text(ARCH);
        let epoch = self.numbers(EPOCH, 4).first().map(u64::to_string);
        let source = text(SOURCE_RPM);
        let qualifiers = [
            ("arch", arch.as_deref()),
            ("epoch", epoch.as_deref()),
            ("upstream", source.as_deref()),
        ];
        let purl = Some(purl(&["rpm", namespace, &name], version.as_deref(), &qualifiers));
        Some(Identity { name, version, license: text(LICENSE), purl, ..Identity::default() })
    }

    /// The algorithm that a tag names by its number in OpenPGP, unless it is one that we lack.
    fn algorithm(&self, tag: u32, default: Algorithm) -> Option<Algorithm> {
        match self.numbers(tag, 4).first() {
            None => Some(default),
            Some(1) => Some(Algorithm::Md5),
            Some(8) => Some(Algorithm::Sha256),
            Some(9) => Some(Algorithm::Sha384),
            Some(10) => Some(Algorithm::Sha512),
            Some(11) => Some(Algorithm::Sha224),
            Some(_) => None,
        }
    }

    fn digest(&self, tag: u32, algorithm: Option<Algorithm>) -> Option<Stated> {
        Stated::of_hex(algorithm?, self.texts(tag).first()?)
    }

    /// The digest of each of `files` that has one, by its path without the leading slash.
    fn digests(&self, files: &[Entry]) -> HashMap<String, Stated> {
        let algorithm = self.algorithm(FILE_DIGEST_ALGORITHM, Algorithm::Md5);
        let row = |(file, text): (&Entry, &[u8])| {
            let path = file.name.strip_prefix(b"/").unwrap_or(&file.name);
            Some((String::from_utf8_lossy(path).into_owned(), Stated::of_hex(algorithm?, text)?))
        };
        files.iter().zip(self.texts(FILE_DIGESTS)).filter_map(row).collect()
    }

    fn files(&self) -> Result<Vec<Entry>, Refusal> {
        let names = self.texts(BASE_NAMES);
        let directories = self.texts(DIRECTORY_NAMES);
        let indexes = self.numbers(DIRECTORY_INDEXES, 4);
        let inodes = self.numbers(FILE_INODES, 4);
        let flags = self.numbers(FILE_FLAGS, 4);
        let modes = self.numbers(FILE_MODES, 2);
        // A header has one of these two lists.
        let mut sizes = self.numbers(LONG_FILE_SIZES, 8);
        sizes.extend(self.numbers(FILE_SIZES, 4));
        let mut counts = HashMap::<_, u64>::new();
        for (inode, flags) in inodes.iter().zip(flags) {
            *counts.entry(inode).or_default() += u64::from(flags & GHOST == 0);
        }
        let mut budget = MAX_HEADER as usize;
        let entry = |(index, name): (usize, &&[u8])| {
            let mode = *modes.get(index)?;
            let inode = inodes.get(index)?;
            let name = [*directories.get(*indexes.get(index)? as usize)?, name].concat();
            budget = budget.checked_sub(name.len())?;
            // A directory has a size on disk, and none in the archive.
            let size = if mode >> 12 == DIRECTORY { 0 } else { *sizes.get(index)? };
            Some(Entry { name, mode, size, inode: *inode, names: *counts.get(inode)? })
        };
        if names.len() > MAX_ENTRIES {
            return Err(Refusal::ManyEntries);
        }
        let files = names.iter().enumerate().map(entry).collect::<Option<_>>();
        files.ok_or_else(|| Refusal::damaged("the lists of files in its header disagree"))
    }
}

fn padding(size: u64, alignment: u64) -> u64 {
    size.wrapping_neg() % alignment
}

fn bytes(reader: &mut impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    copy(reader, count, &mut bytes)?;
    Ok(bytes)
}

fn skip(reader: &mut impl Read, count: u64) -> io::Result<()> {
    copy(reader, count, &mut io::sink())
}

fn copy(reader: &mut impl Read, count: u64, to: &mut impl io::Write) -> io::Result<()> {
    if io::copy(&mut reader.take(count), to)? < count {
        return Err(io::Error::other("it ends too early"));
    }
    Ok(())
}

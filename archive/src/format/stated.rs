//! The digests that a package states for its parts.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use md5::Md5;
use sha2::digest::DynDigest;
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::member::{Body, Contents, Member};
use super::pass::Pass;
use crate::digest::BUFFER;
use crate::error::{Context, Error};
use crate::refusal::Refusal;

#[derive(Clone, Copy, Debug)]
pub enum Algorithm {
    Md5,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

/// The digest that a package states for one of its parts.
#[derive(Clone, Debug)]
pub struct Stated {
    algorithm: Algorithm,
    digest: Vec<u8>,
}

/// The digests of a package's files, by their paths.
pub struct FileDigests {
    pub by_path: HashMap<String, Stated>,
    /// Whether the compressed stream has a checksum, which covers the files that nobody reads.
    pub has_checksum: bool,
}

impl Algorithm {
    /// The algorithm that Python's `hashlib` calls so.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "md5" => Some(Self::Md5),
            "sha224" => Some(Self::Sha224),
            "sha256" => Some(Self::Sha256),
            "sha384" => Some(Self::Sha384),
            "sha512" => Some(Self::Sha512),
            _ => None,
        }
    }

    fn hasher(self) -> Box<dyn DynDigest> {
        match self {
            Self::Md5 => Box::new(Md5::default()),
            Self::Sha224 => Box::new(Sha224::default()),
            Self::Sha256 => Box::new(Sha256::default()),
            Self::Sha384 => Box::new(Sha384::default()),
            Self::Sha512 => Box::new(Sha512::default()),
        }
    }
}

impl Stated {
    /// `None` for bytes of another length than the algorithm's digests have.
    pub(crate) fn new(algorithm: Algorithm, digest: &[u8]) -> Option<Self> {
        let fits = digest.len() == algorithm.hasher().output_size();
        fits.then(|| Self { algorithm, digest: digest.to_vec() })
    }

    pub(crate) fn of_hex(algorithm: Algorithm, text: &[u8]) -> Option<Self> {
        Self::new(algorithm, &hex::decode(text).ok()?)
    }

    /// `None` for text that is not a SHA-256 in hexadecimal.
    pub fn of_sha256(text: &str) -> Option<Self> {
        Self::of_hex(Algorithm::Sha256, text.as_bytes())
    }

    /// Fails unless `copy`, which holds the bytes of a package's member, has this digest.
    pub fn verify_copy(&self, package: &Path, member: &str, copy: &Path) -> Result<(), Error> {
        let matches = File::open(copy).and_then(|file| self.matches(self.hashing(file)));
        if !matches.context("read", copy)? {
            return Err(Error::input(package, Refusal::Altered { member: member.to_owned() }));
        }
        Ok(())
    }

    /// Reads all of `contents`, which a refusal calls `name`.
    pub(crate) fn verify(&self, name: &str, contents: impl Read) -> Result<(), Refusal> {
        if !self.matches(self.hashing(contents))? {
            return Err(Refusal::damaged(format!("{name} does not match its digest")));
        }
        Ok(())
    }

    fn hashing<R>(&self, inner: R) -> Hashing<R> {
        Hashing { inner, hasher: self.algorithm.hasher(), count: 0 }
    }

    /// Reads what is left, and compares.
    fn matches(&self, mut rest: Hashing<impl Read>) -> io::Result<bool> {
        io::copy(&mut BufReader::with_capacity(BUFFER, &mut rest), &mut io::sink())?;
        let mut digest = vec![0; rest.hasher.output_size()];
        Ok(rest.hasher.finalize_into_reset(&mut digest).is_ok() && digest == self.digest)
    }
}

impl FileDigests {
    /// Visits a member, and compares a file's bytes with their digest if there is one.
    pub fn visit(&self, pass: &Pass, member: Member) -> Result<(), Error> {
        let Member { ordinal, path, body } = member;
        let (size, executable, stream, stated) = match (body, self.by_path.get(&path)) {
            (Body::File { size, executable, contents: Contents::Stream(stream) }, Some(stated)) => {
                (size, executable, stream, stated)
            }
            (body, _) => return (pass.visit)(Member { ordinal, path, body }),
        };
        let mut hashing = stated.hashing(stream);
        let body = Body::File { size, executable, contents: Contents::Stream(&mut hashing) };
        (pass.visit)(Member { ordinal, path: path.clone(), body })?;

        // MD5 is slow, and most of a package of kernels is for other GPUs.
        let was_passed_over = hashing.count < size;
        if was_passed_over && self.has_checksum {
            return Ok(());
        }
        if !stated.matches(hashing).map_err(|error| pass.refuse(error))? {
            return Err(pass.refuse(Refusal::Altered { member: path }));
        }
        Ok(())
    }
}

struct Hashing<R> {
    inner: R,
    hasher: Box<dyn DynDigest>,
    /// The bytes that have been read.
    count: u64,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..read]);
        self.count += read as u64;
        Ok(read)
    }
}

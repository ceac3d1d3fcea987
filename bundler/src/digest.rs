//! Hashing and comparing files, without holding them in memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::error::{Context, Error};

const BUFFER: usize = 128 << 10;

/// The SHA-256 of some bytes, in hexadecimal.
pub fn of_bytes(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// The SHA-256 of a file, in hexadecimal.
pub fn of_file(path: &Path) -> Result<String, Error> {
    let mut hasher = Hasher(Sha256::new());
    io::copy(&mut open(path)?, &mut hasher).context("read", path)?;
    Ok(hex(&hasher.0.finalize()))
}

pub fn same_contents(a: &Path, b: &Path) -> Result<bool, Error> {
    let (mut reader_a, mut reader_b) = (open(a)?, open(b)?);
    loop {
        let bytes_a = reader_a.fill_buf().context("read", a)?;
        let bytes_b = reader_b.fill_buf().context("read", b)?;
        let length = bytes_a.len().min(bytes_b.len());
        if length == 0 || bytes_a[..length] != bytes_b[..length] {
            return Ok(bytes_a.is_empty() && bytes_b.is_empty());
        }
        reader_a.consume(length);
        reader_b.consume(length);
    }
}

fn open(path: &Path) -> Result<BufReader<File>, Error> {
    Ok(BufReader::with_capacity(BUFFER, File::open(path).context("read", path)?))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

struct Hasher(Sha256);

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

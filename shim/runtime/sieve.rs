//! A quick test that rules most names out, so that a `dlopen` which passes through costs next to nothing.

const BITS: usize = 4096;

/// A set of names, which errs only by claiming a few that were never added. Names that agree up to
/// their first dot count as one, so a library's name stands for all its versions.
pub struct Sieve([u8; BITS / 8]);

impl Default for Sieve {
    fn default() -> Self {
        Self([0; BITS / 8])
    }
}

impl Sieve {
    pub fn add(&mut self, name: &[u8]) {
        let bit = bit(name);
        self.0[bit / 8] |= 1 << (bit % 8);
    }

    pub fn add_everything(&mut self) {
        self.0.fill(u8::MAX);
    }

    pub fn may_have(&self, name: &[u8]) -> bool {
        let bit = bit(name);
        self.0[bit / 8] & (1 << (bit % 8)) != 0
    }
}

fn bit(name: &[u8]) -> usize {
    let mut hash = 0usize;
    for &byte in name {
        if byte == b'.' {
            break;
        }
        hash = hash.wrapping_mul(33).wrapping_add(byte.into());
    }
    hash % BITS
}

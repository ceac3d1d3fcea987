//! Positions in the file and in memory, as types that do not mix.

use std::ops::{Add, Range, Sub};

macro_rules! position {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Arithmetic saturates. No file or address space reaches the top, so a value that
        /// overflowed fails the next bounds check.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(pub u64);

        impl $name {
            pub fn align_up(self, alignment: u64) -> Self {
                Self(self.0.checked_next_multiple_of(alignment.max(1)).unwrap_or(u64::MAX))
            }
        }

        impl Add<u64> for $name {
            type Output = Self;

            fn add(self, bytes: u64) -> Self {
                Self(self.0.saturating_add(bytes))
            }
        }

        impl Sub for $name {
            type Output = u64;

            fn sub(self, earlier: Self) -> u64 {
                self.0.saturating_sub(earlier.0)
            }
        }
    };
}

position!(
    /// A position in the file.
    Offset
);
position!(
    /// A position in memory, as linked.
    Address
);

/// A run of bytes that is both in the file and in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub offset: Offset,
    pub address: Address,
    pub size: u64,
}

impl Place {
    pub fn offsets(self) -> Range<Offset> {
        self.offset..self.offset + self.size
    }

    pub fn addresses(self) -> Range<Address> {
        self.address..self.address + self.size
    }

    /// The `size` bytes that start `skip` bytes in.
    pub fn part(self, skip: u64, size: u64) -> Self {
        Self { offset: self.offset + skip, address: self.address + skip, size }
    }
}

/// Whether two ranges share a byte.
pub(crate) fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// The parts of `range` that none of `covers` reaches. `covers` is sorted by start.
pub(crate) fn uncovered(range: Range<Offset>, covers: &[Range<Offset>]) -> Vec<Range<Offset>> {
    let mut gaps = Vec::new();
    let mut next = range.start;
    for cover in covers.iter().filter(|cover| overlap(cover, &range)) {
        gaps.push(next..cover.start);
        next = next.max(cover.end);
    }
    gaps.push(next..range.end);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

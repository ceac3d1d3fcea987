//! Choosing the offset and address of an appended segment.

use super::tables::ALIGN;
use crate::elf::{Address, Elf, Offset, Place, Segment, limits};
use crate::error::{Error, Result, malformed};

/// Linkers align to no larger pages, and a file that claims to gets no more padding for that.
const LARGEST_PAGE: u64 = 2 << 20;

/// Whether a new segment gets the same bias (address minus file offset) as the first PT_LOAD.
///
/// Old kernels assume that bias when they look for the program headers, and old `ldconfig` when it
/// looks for the strings. Keeping it costs padding if the file is shorter than its memory image.
/// See "Loader rules" in docs/architecture.md.
#[derive(Clone, Copy)]
pub(crate) enum SameBias {
    Required,
    /// Only if that takes at most this many bytes of padding.
    IfPaddingAtMost(u64),
}

pub(crate) struct Site {
    pub page_size: u64,
    /// The first page above all other segments.
    floor: Address,
    /// The top of the file's address space, and of its offsets.
    ceiling: u64,
    first: Segment,
    /// Where in its page the segment has to start, if that matters.
    phase: Option<u64>,
}

impl Site {
    pub fn new(
        file: &Elf,
        segments: impl Iterator<Item = Segment>,
        least_page_size: u64,
    ) -> Result<Self> {
        let loads: Vec<Segment> = segments.filter(Segment::is_load).collect();
        let page_size =
            loads.iter().map(|load| load.align).fold(least_page_size.max(4096), u64::max);
        let first = loads.first().filter(|_| page_size.is_power_of_two());
        let first = *first.ok_or_else(|| {
            malformed("it has no loaded segment, or one with an impossible alignment")
        })?;
        let top = loads.iter().map(|load| load.memory().end).fold(Address(0), Address::max);
        let ceiling = if file.format.wide { 1 << 63 } else { 1 << 32 };
        Ok(Self { page_size, floor: top.align_up(page_size), ceiling, first, phase: None })
    }

    /// Makes the site fit for a segment that holds the program headers.
    ///
    /// GNU `strip` 2.40 starts that segment at the very byte at which the file bytes of the PT_LOAD
    /// before it end. It stays whole only if it starts at that position within its page already.
    pub fn hold_headers_behind(&mut self, previous_end: Address) {
        self.phase = Some(previous_end.0 % self.page_size);
    }

    /// The first offset from `start` on at which the segment may start.
    fn in_phase(&self, start: Offset) -> Offset {
        match self.phase {
            Some(phase) => start + phase.wrapping_sub(start.0) % self.page_size.min(LARGEST_PAGE),
            None => start.align_up(ALIGN),
        }
    }

    /// Whether the annex of an earlier edit can keep its offset and address.
    pub fn suits(&self, segment: &Segment, same_bias: SameBias) -> bool {
        segment.address >= self.floor
            && self.in_phase(segment.offset) == segment.offset
            && bias(segment).is_multiple_of(self.page_size)
            && (bias(segment) == bias(&self.first) || !matches!(same_bias, SameBias::Required))
    }

    /// A place for `size` bytes, at or behind `start`.
    pub fn find(&self, start: Offset, size: u64, same_bias: SameBias) -> Result<Place> {
        let start = self.in_phase(start);
        let most = match same_bias {
            SameBias::Required => limits::PADDING.most,
            SameBias::IfPaddingAtMost(most) => most,
        };
        let padding = (self.floor - self.first.address).saturating_sub(start - self.first.offset);
        let offset = self.in_phase(start + padding);
        let biased =
            Place { offset, address: self.first.address + (offset - self.first.offset), size };
        // Behind gigabytes of debug information, the same bias would waste as much address space.
        let is_cheap = padding <= most && biased.address - self.floor <= limits::PADDING.most;
        let is_possible =
            self.first.offset <= start && bias(&self.first).is_multiple_of(self.page_size);
        match same_bias {
            SameBias::Required if padding > most => Err(limits::PADDING.exceeded()),
            SameBias::Required if !is_possible => Err(Error::Unsupported(
                "its first segment is not aligned to the page size; use a smaller page size".into(),
            )),
            SameBias::Required => self.check(biased),
            SameBias::IfPaddingAtMost(_)
                if is_cheap && is_possible && self.check(biased).is_ok() =>
            {
                Ok(biased)
            }
            SameBias::IfPaddingAtMost(_) => self.check(Place {
                offset: start,
                address: self.floor + start.0 % self.page_size,
                size,
            }),
        }
    }

    pub fn check(&self, place: Place) -> Result<Place> {
        if place.addresses().end.0.max(place.offsets().end.0) >= self.ceiling {
            return Err(Error::Unsupported(
                "has no addresses left behind its last segment; link it lower".into(),
            ));
        }
        Ok(place)
    }
}

fn bias(segment: &Segment) -> u64 {
    segment.address.0.wrapping_sub(segment.offset.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_alignment_causes_little_padding() {
        let first = Segment { memory_size: 8, ..Segment::default() };
        let page_size = 1 << 52;
        let mut site =
            Site { page_size, floor: Address(page_size), ceiling: 1 << 63, first, phase: None };
        site.hold_headers_behind(Address(0x771));
        let place = site.find(Offset(0x2010), 8, SameBias::IfPaddingAtMost(0)).unwrap();
        assert_eq!(place.offset, Offset(LARGEST_PAGE + 0x771));
    }

    #[test]
    fn the_bias_of_a_segment_past_the_end_of_the_file_is_not_kept() {
        let first = Segment { offset: Offset(0x9000), memory_size: 8, ..Segment::default() };
        let site = Site {
            page_size: 0x1000,
            floor: Address(0x1000),
            ceiling: 1 << 32,
            first,
            phase: None,
        };
        let place = site.find(Offset(0x2010), 8, SameBias::IfPaddingAtMost(0x4000)).unwrap();
        assert_eq!((place.offset, place.address), (Offset(0x2010), Address(0x1010)));
    }
}

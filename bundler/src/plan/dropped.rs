//! What a plan leaves out, and why.

use std::collections::BTreeSet;

use super::Plan;
use crate::report::{Dropped, Reason};

impl Plan<'_> {
    pub fn dropped(&self) -> Vec<Dropped> {
        let kept = BTreeSet::from_iter(self.blobs());
        let dropped = self.catalog.blobs.iter().filter(|(id, _)| !kept.contains(id));
        let dropped = dropped.map(|(id, blob)| {
            let library = self.libraries.of(id);
            let path = library.map_or(blob.place.clone(), |library| library.path());
            let reason = if blob.excluded || self.closure.removed.contains(&path) {
                Reason::Excluded
            } else if !self.manifest.gfx_keeps(&blob.place) {
                Reason::OtherGpu
            } else if library.is_some_and(|library| self.manifest.leaves_to_host(library.soname)) {
                Reason::Host
            } else {
                Reason::NotNeeded
            };
            let package = self.catalog.package(id.input).to_owned();
            Dropped { package, origin: blob.origin.clone(), size: blob.size, reason }
        });
        dropped.collect()
    }
}

//! The bill of materials, in CycloneDX 1.6. Like the record, it has no time in it.

use std::collections::{BTreeMap, BTreeSet};

use elfpatch_archive::format::{self, Identity};
use serde_json::json;

use super::bundle::Bundle;
use super::tree::Tree;
use crate::error::Error;
use crate::make::index::owners;
use crate::record::{Entry, Relation, Role, SBOM};

pub fn add(bundle: &Bundle, tree: &mut Tree) -> Result<(), Error> {
    if !bundle.settings.sbom {
        return Ok(());
    }
    let components = parts(bundle).into_iter().map(|(identity, sha256)| {
        let Identity { name, version, license, purl, .. } = &identity;
        let generic = || format::purl(&["generic", name], version.as_deref(), &[]);
        let purl = purl.clone().unwrap_or_else(generic);
        let mut component = json!({ "type": "library", "name": name, "purl": purl });
        if let Some(version) = version {
            component["version"] = json!(version);
        }
        if let Some(sha256) = sha256 {
            component["hashes"] = json!([{ "alg": "SHA-256", "content": sha256 }]);
        }
        // Packages state their licence in words of their own, which need not be SPDX's.
        if let Some(license) = license {
            component["licenses"] = json!([{ "license": { "name": license } }]);
        }
        component
    });
    let tool =
        json!({ "type": "application", "name": "elfpatch", "version": env!("CARGO_PKG_VERSION") });
    let sbom = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": { "tools": { "components": [tool] } },
        "components": Vec::from_iter(components),
    });
    let cause = Some(Relation::AskedFor.by("--sbom"));
    tree.add(
        Entry { path: SBOM.to_owned(), role: Role::Metadata, cause, ..Entry::default() },
        format!("{sbom:#}\n").as_bytes(),
    )
}

/// Each source that gave a file, with its hash, and each package in a source that owns such a file.
fn parts(bundle: &Bundle) -> BTreeSet<(Identity, Option<String>)> {
    let mut kept = BTreeMap::<usize, BTreeSet<&str>>::new();
    for id in bundle.plan.blobs() {
        let (member, _) = &bundle.store.listings[id.package].members[&id.ordinal];
        kept.entry(id.package).or_default().insert(member);
    }
    let mut parts = BTreeSet::new();
    for (number, members) in kept {
        let package = &bundle.index.packages[&number];
        parts.insert((package.identity.clone(), package.input.sha256.clone()));
        for owner in owners(&bundle.store.listings[number], &members) {
            // A wheel's own distribution is the source.
            if owner.purl != package.identity.purl {
                parts.insert((owner, None));
            }
        }
    }
    parts
}

//! Deciding what a bundle holds, and why. Nothing here touches the file system.

mod closure;
mod companions;
mod data;
mod dropped;
mod fault;
mod gpus;
mod judge;
mod libc;
mod libraries;
mod linkage;
mod names;
mod packages;
mod placement;
mod plan;
mod plugins;
mod releases;
#[cfg(test)]
mod tests;
mod wheels;

use std::collections::BTreeMap;

use closure::Closure;
pub use fault::Fault;
pub use libc::GCONV;
pub use libraries::Libraries;
pub use packages::used_packages;
pub use plan::{Linkage, Plan, Planned};

use super::index::Index;
use super::manifest::Settings;
use crate::record::Absent;

/// Plans the bundle that `settings` describe. `libraries` are those of the same settings and index.
/// `named` are the places of more files to keep, each with the kept file that names its directory.
pub fn select<'a>(
    settings: &'a Settings,
    index: &'a Index,
    libraries: &'a Libraries,
    named: &BTreeMap<String, String>,
) -> Plan<'a> {
    let mut closure = Closure::new(settings, index, libraries);
    closure.keep_roots();
    if settings.libs.is_empty() {
        closure.keep_namesakes();
    }
    closure.keep_libc();
    closure.follow();
    closure.keep_whole_wheels();
    closure.keep_linker_scripts();
    closure.keep_named(named);
    closure.keep_companions();

    let mut plan = placement::place(&mut closure);
    for file in plan.files.values_mut() {
        file.owner = index.owner(&file.blobs);
        file.is_unmodified = settings.leaves_unmodified(file.owner);
    }
    linkage::link(&closure, &mut plan);
    (plan.preloads, plan.loader, plan.machine) =
        (closure.preloads(), closure.loader(), libraries.machine);
    (plan.gpu_optional, plan.dropped) = (closure.gpu_optional(), closure.dropped(&plan));

    plan.gpu_code = closure.gpu_code();
    plan.cuda_code = closure.cuda_code();

    let plugins = closure.left_out_plugins();
    let judged = closure.fault(&plan).map_or(Ok(()), Err).and_then(|()| {
        let mut warnings = closure.judge_gpus(&plan)?;
        warnings.extend(closure.judge_sm()?);
        warnings.extend(closure.judge_releases(&plan)?.into_iter().chain(closure.doubts(&plan)));
        warnings.extend(plugins::warning(&plugins));
        Ok(warnings)
    });
    let found = closure.found;
    match judged {
        Ok(warnings) => plan.warnings = [warnings, found.warnings, plan.warnings].concat(),
        Err(fault) => plan.fault = Some(fault),
    }
    let left_out = found.left_out.into_iter().chain(plugins.into_values().flatten());
    plan.left_out = left_out.map(|file| &file.at).collect();
    plan.host = found.host.into_values().collect();
    plan.absent =
        found.absent.into_iter().map(|(name, wanted_by)| Absent { name, wanted_by }).collect();
    plan.kernels = found.kernels.into_iter().map(|(kernels, _)| kernels).collect();
    plan
}

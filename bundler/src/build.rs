//! One run, from a manifest to a published bundle.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::Error;
use crate::catalog::{Catalog, Forecast};
use crate::output::{Output, Workspace};
use crate::plan::{Libraries, Plan};
use crate::report::{Report, Status};
use crate::source::{Input, Inputs};
use crate::write::{self, ShimFiles};
use crate::{Manifest, digest};

/// Archives up to this size are read before the others.
const SMALL_ARCHIVE: u64 = 16 << 20;

/// How to run. None of it changes the bytes of a bundle.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Downloads nothing and leaves the output alone. The bundle is made in a temporary directory.
    pub dry_run: bool,
    /// Fails rather than download.
    pub offline: bool,
    /// Where downloads are kept, in place of `$XDG_CACHE_HOME/elfpatch`.
    pub cache: Option<PathBuf>,
    /// Replaces a previous bundle even if it is up to date, or holds files that are not its own.
    pub force: bool,
}

/// Follows a run. It is called from many threads. `()` ignores everything.
pub trait Observer: Sync {
    /// So many bytes of a package have been downloaded.
    fn download(&self, _package: &str, _done: u64, _total: Option<u64>) {}

    /// So many more bytes of archives are going to be unpacked. The first call comes before
    /// anything is written beside the output.
    fn expect(&self, _bytes: u64) {}

    /// So many more have been.
    fn advance(&self, _bytes: u64) {}

    /// Whether to clean up and fail with [`Error::Cancelled`]. It is asked while unpacking.
    fn cancelled(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// Makes the bundle that `manifest` describes, in the directory `output`.
///
/// The output must be absent, empty or a bundle. It is replaced in one step, or not at all.
pub fn bundle(
    manifest: &Manifest,
    output: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Report, Error> {
    let manifest = &manifest.completed()?;
    let shim = ShimFiles::load(manifest)?;
    let output = Output::new(output, options.force)?;
    if !options.dry_run {
        output.tidy()?;
    }
    let previous = output.previous()?.filter(|_| !options.dry_run);
    let Inputs { available: inputs, to_fetch } = Inputs::gather(manifest, options, observer)?;
    let recipe = recipe(manifest, &inputs, shim.as_ref());

    // A directory has no hash. Hashing it would cost more than bundling it and comparing the result.
    let previous = previous.filter(|record| record.recipe == recipe && output.is_intact(record));
    let previous = match previous {
        Some(record) if !inputs.iter().any(Input::is_directory) => {
            return Ok(Report::new(Status::UpToDate, record, Vec::new()));
        }
        previous => previous,
    };

    observer.expect(inputs.iter().map(|input| input.size).sum());
    let workspace = if options.dry_run { Workspace::temporary()? } else { output.workspace()? };

    let (scratch, skip) = (workspace.scratch(), [output.path.clone(), workspace.dir.clone()]);
    let mut catalog = Catalog::new(manifest, &inputs, &scratch, &skip, observer);
    unpack(&mut catalog)?;

    with_plan(&catalog, |plan| {
        if !to_fetch.is_empty() {
            let report = Report::new(Status::DryRun, write::outline(plan), plan.dropped());
            return Ok(Report { to_fetch, ..report });
        }
        let warnings = plan.judge()?;
        let record = write::write(plan, shim.as_ref(), &workspace.tree(), recipe, warnings)?;
        let status = if observer.cancelled() {
            return Err(Error::Cancelled);
        } else if options.dry_run {
            Status::DryRun
        } else if previous.is_some_and(|previous| previous == record) {
            Status::UpToDate
        } else {
            output.publish(&workspace)?;
            Status::Written
        };
        Ok(Report::new(status, record, plan.dropped()))
    })?
}

/// Reads every input, until all that the plan keeps is staged.
fn unpack(catalog: &mut Catalog) -> Result<(), Error> {
    // The small packages tell, at little cost, which of the large ones' kernel files are wanted.
    let (small, large): (Vec<_>, _) =
        (0..catalog.inputs.len()).partition(|&input| catalog.inputs[input].size <= SMALL_ARCHIVE);
    for wave in [small, large].iter().filter(|wave| !wave.is_empty()) {
        let wanted = with_plan(catalog, |plan| plan.wanted_names())?;
        catalog.read(wave, &Forecast::new(catalog.manifest, &wanted))?;
    }
    // A program that is staged late may need libraries that nothing else does.
    loop {
        let unstaged = with_plan(catalog, |plan| plan.unstaged())?;
        if unstaged.is_empty() {
            return Ok(());
        }
        catalog.stage(&unstaged)?;
    }
}

fn with_plan<T>(catalog: &Catalog, then: impl FnOnce(&Plan) -> T) -> Result<T, Error> {
    let files = catalog.files()?;
    let libraries = Libraries::new(catalog, &files);
    Ok(then(&Plan::new(catalog, &files, &libraries)))
}

/// A hash of all that decides a bundle's bytes, but for the contents of directories.
fn recipe(manifest: &Manifest, inputs: &[Input], shim: Option<&ShimFiles>) -> String {
    let mut settings = manifest.clone();
    (settings.sources, settings.shim_file, settings.shim_rules) = Default::default();
    let inputs = inputs.iter().map(|Input { name, sha256, strip_prefix, source, .. }| {
        json!([name, sha256, strip_prefix, source.name, source.include, source.exclude])
    });
    let shim = shim.map(|shim| (digest::of_bytes(&shim.library), shim.rules.to_string()));
    let recipe = json!([env!("CARGO_PKG_VERSION"), settings, Vec::from_iter(inputs), shim]);
    digest::of_bytes(recipe.to_string().as_bytes())
}

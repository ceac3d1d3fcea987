//! One run, from a manifest to published bundles. Each step happens once, in one direction.

mod downloads;
mod implied;
mod index;
mod inputs;
pub(crate) mod manifest;
mod options;
pub(crate) mod output;
mod remote;
mod report;
mod select;
mod transform;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use elfpatch_amdgpu::Selection;
use elfpatch_archive::{Observer, Workspace, digest, names_archive};
use serde_json::json;

pub use downloads::Downloads;
use implied::{Kept, implied_preset, refuse_foreign_environment};
use index::{Index, Staging, Store};
use inputs::{Input, Inputs};
use manifest::Settings;
pub use manifest::{Lookup, Manifest, Source};
pub use options::Options;
use output::Output;
pub use report::{Download, Dropped, Reason, Report, Status};
use select::{Fault, Libraries, Plan, select, used_packages};
use transform::{Bundle, ShimFiles};

use crate::audit::verify;
use crate::error::Error;
use crate::record::{self, Record};

/// One bundle to make.
struct Order {
    settings: Settings,
    output: Output,
    /// A hash of all that decides its bytes, but for the contents of directories.
    recipe: String,
    /// The bundle that is there, if it is of the same recipe and whole.
    previous: Option<Record>,
}

/// Makes the bundle that `manifest` describes.
///
/// An `output` that ends in `.tar`, `.tar.gz`, `.tar.zst` or `.whl` becomes such an archive, and any
/// other a directory. It must be absent, empty or a bundle. It is replaced in one step, or not at
/// all. For a dry run it may be the empty path.
pub fn bundle(
    manifest: &Manifest,
    output: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Report, Error> {
    let order = Order::new(Settings::new(manifest)?, output, options)?;
    let warnings = output::warnings(output, options.expects_tarball);
    let mut report = make(manifest, vec![order], options, observer)?.remove(0);
    report.warnings.extend(warnings);
    Ok(report)
}

/// Makes a bundle for each GPU or family in `manifest`, in a directory of that name in `parent`.
///
/// The sources are read once. No bundle is published unless all can be.
pub fn bundle_each_gfx(
    manifest: &Manifest,
    parent: &Path,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Vec<Report>, Error> {
    let settings = Settings::new(manifest)?;
    let names = settings.gfx.as_ref().map(Selection::to_string).unwrap_or_default();
    if names.split(',').any(|name| matches!(name, "" | "all" | "none")) {
        return Err(Error::Usage("--each-gfx needs --gfx to name targets or families".to_owned()));
    } else if !parent.is_dir() && names_archive(&parent.to_string_lossy()) {
        return Err(Error::Usage("--each-gfx writes directories; name one with -o".to_owned()));
    } else if parent.join(record::FILE_NAME).exists() {
        return Err(Error::input(
            parent,
            "it is a bundle itself; choose another directory for --each-gfx",
        ));
    }
    output::refuse_other_archive(parent)?;
    let mut orders = Vec::new();
    for name in names.split(',') {
        let gfx = name.parse().expect("a selection reads what it prints");
        orders.push(Order::new(settings.with_gfx(gfx), &parent.join(name), options)?);
    }
    let warnings = output::warnings(parent, options.expects_tarball);
    let mut reports = make(manifest, orders, options, observer)?;
    reports[0].warnings.extend(warnings);
    Ok(reports)
}

fn make(
    manifest: &Manifest,
    mut orders: Vec<Order>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Vec<Report>, Error> {
    for lock in manifest.sources.iter().filter_map(|source| source.lock.as_deref()) {
        orders.iter().try_for_each(|order| order.output.refuse_lock_inside(lock))?;
    }
    let shim = ShimFiles::load(&orders[0].settings)?;
    let settings = Vec::from_iter(orders.iter_mut().map(|order| &mut order.settings));
    let mut inputs = Inputs::gather(manifest, settings, options, observer)?;
    for order in &orders {
        order.output.keep_out_of(&mut inputs.available)?;
    }
    let is_settled = !inputs.is_unsettled();
    if is_settled {
        for (number, order) in orders.iter_mut().enumerate() {
            order.compare_with_previous(&inputs.of(number, &BTreeSet::new()), shim.as_ref());
        }
    }
    // A directory has no hash. Hashing it would cost more than bundling it and comparing the result.
    let reads_directory = inputs.available.iter().any(|input| input.is_directory);
    if is_settled && !reads_directory && orders.iter().all(|order| order.previous.is_some()) {
        let reports = orders.into_iter().filter_map(|order| {
            Some(Report::new(order.output.name, Status::UpToDate, order.previous?))
        });
        return Ok(reports.collect());
    }

    observer.expect(inputs.available.iter().map(|input| input.size).sum());
    let mut workspaces = Vec::new();
    for order in &orders {
        let workspace = if options.dry_run {
            Workspace::temporary()?
        } else {
            Workspace::beside(&order.output.path)?
        };
        workspaces.push(workspace.with_marker(record::FILE_NAME));
    }
    let shim = shim.as_ref();
    let built = build(manifest, &mut orders, &workspaces, &inputs, shim, options.dry_run, observer);
    if observer.cancelled() {
        return Err(Error::Cancelled);
    }
    let (reports, unused) = built.map_err(|mut error| {
        for (order, workspace) in orders.iter().zip(&workspaces) {
            let name = if options.dry_run { &std::env::temp_dir() } else { &order.output.name };
            error = error.rewrite_path(workspace, name);
        }
        error
    })?;
    for (number, order) in orders.iter_mut().enumerate() {
        if reports[number].status == Status::Written {
            order.output.publish(&workspaces[number])?;
        }
    }
    if !options.dry_run {
        inputs.write_locks(&unused)?;
    }
    Ok(reports)
}

/// The steps: read, index, select, transform, verify, pack. Also returns the inputs that were not used.
fn build(
    manifest: &Manifest,
    orders: &mut [Order],
    workspaces: &[Workspace],
    inputs: &Inputs,
    shim: Option<&ShimFiles>,
    dry_run: bool,
    observer: &dyn Observer,
) -> Result<(Vec<Report>, BTreeSet<usize>), Error> {
    let all_settings = Vec::from_iter(orders.iter().map(|order| order.settings.clone()));
    let mut skip = Vec::from_iter(workspaces.iter().map(|workspace| workspace.dir().to_owned()));
    skip.extend(orders.iter().flat_map(|order| order.output.paths()));
    let staging = Staging { bundles: &all_settings, skip };
    let store = &Store::read(&inputs.available, workspaces[0].scratch(), &staging, observer)?;

    let packages_of = |number: usize, unused: &BTreeSet<usize>| {
        let inputs = inputs.of(number, unused).into_iter();
        inputs.map(|(at, input)| (at, (input, &store.listings[at])))
    };

    if inputs.to_fetch(0).is_empty() {
        refuse_foreign_environment(&all_settings[0], &inputs.available, &store.listings)?;
    }
    let implied = implied_preset(manifest, &store.listings, || {
        let settings = &all_settings[0];
        let index = &Index::new(settings, packages_of(0, &BTreeSet::new()))?;
        let libraries = Libraries::new(settings, index);
        let plan = select(settings, index, &libraries, &BTreeMap::new());
        let sonames = plan.libraries().map(|(soname, _)| soname.to_owned()).collect();
        Ok(Kept { sonames, suits_embedded_shim: plan.suits_embedded_shim() })
    })?;
    let mut all_settings = all_settings.clone();
    if let Some(preset) = implied.preset {
        for settings in &mut all_settings {
            *settings = settings.with_preset(manifest, preset)?;
        }
    }
    // A run that fails has no record to tell which preset it took.
    let refuse = |fault: &Fault| {
        if let Some(warning) = &implied.warning {
            observer.warn(warning);
        }
        Error::from(fault)
    };
    let index_of = |number: usize, unused: &BTreeSet<usize>| {
        Index::new(&all_settings[number], packages_of(number, unused))
    };

    // A lock holds only the packages that are used. Making the bundle from those alone, even in the
    // run that finds them, is what makes every run give the same bundle.
    let mut unused = BTreeSet::new();
    if inputs.is_unsettled() {
        let mut used = BTreeSet::new();
        for (number, settings) in all_settings.iter().enumerate() {
            let index = &index_of(number, &unused)?;
            let settings = &with_stand_ins(settings, index);
            let libraries = Libraries::new(settings, index);
            let plan = whole_plan(settings, index, &libraries, store)?;
            if let Some(fault) = &plan.fault {
                return Err(refuse(fault));
            }
            used.extend(used_packages(index, &plan));
        }
        unused = inputs.unused(&used);
        for (number, order) in orders.iter_mut().enumerate() {
            order.compare_with_previous(&inputs.of(number, &unused), shim);
        }
    }

    let mut reports = Vec::new();
    for (number, Order { output, recipe, previous, .. }) in orders.iter_mut().enumerate() {
        let index = &index_of(number, &unused)?;
        let settings = &with_stand_ins(&all_settings[number], index);
        let libraries = Libraries::new(settings, index);
        let mut plan = whole_plan(settings, index, &libraries, store)?;
        plan.warnings.extend(implied.warning.clone());
        let bundle = Bundle { settings, index, plan: &plan, store, shim, recipe };

        let to_fetch = inputs.to_fetch(number);
        let record = if to_fetch.is_empty() {
            if let Some(fault) = &plan.fault {
                return Err(refuse(fault));
            }
            store.fill(plan.blobs())?;
            let widened = bundle.needs_neutral_shim()?.then(|| settings.with_neutral_shim());
            let settings = widened.as_ref().unwrap_or(settings);
            let late_shim = if shim.is_none() { ShimFiles::load(settings)? } else { None };
            let bundle = Bundle { settings, shim: shim.or(late_shim.as_ref()), ..bundle };
            let is_last = number + 1 == workspaces.len();
            let mut tree = bundle.write(workspaces[number].tree(), is_last, observer)?;
            tree.record.warnings.extend(verify(&tree.root, &tree.record, settings.allow_faults)?);
            tree.finish()?;
            output.prepare(&tree, plan.machine, dry_run, observer)?;
            tree.record
        } else {
            bundle.outline()
        };
        let status = if dry_run {
            Status::DryRun
        } else if previous.as_ref() == Some(&record) {
            Status::UpToDate
        } else {
            Status::Written
        };
        let report = Report::new(output.name.clone(), status, record);
        reports.push(Report { to_fetch, dropped: plan.dropped, ..report });
    }
    Ok((reports, unused))
}

/// Selects, and then again with the files that were left out although kept code names their directory.
fn whole_plan<'a>(
    settings: &'a Settings,
    index: &'a Index,
    libraries: &'a Libraries,
    store: &Store,
) -> Result<Plan<'a>, Error> {
    let mut named = BTreeMap::new();
    loop {
        let plan = select(settings, index, libraries, &named);
        if plan.fault.is_some() || plan.left_out.is_empty() && !settings.dev {
            return Ok(plan);
        }
        store.fill(plan.blobs())?;
        let bundle = Bundle { settings, index, plan: &plan, store, shim: None, recipe: "" };
        let count = named.len();
        named.extend(bundle.named_left_out());
        named.extend(bundle.wanted_by_cmake()?);
        if named.len() == count {
            return Ok(plan);
        }
    }
}

/// The settings, keeping also the GPUs whose code a chosen one runs where a library lacks its own.
fn with_stand_ins(settings: &Settings, index: &Index) -> Settings {
    let mut widened = settings.clone();
    let mut chosen = settings.gfx.iter().flat_map(|gfx| gfx.named_targets());
    // Which libraries are kept takes a selection to find out.
    if chosen.any(|gpu| !gpu.stand_ins().is_empty()) {
        let libraries = Libraries::new(settings, index);
        for code in select(settings, index, &libraries, &BTreeMap::new()).gpu_code {
            widened.consider(&code.name, &code.targets);
        }
    }
    widened
}

impl Order {
    fn new(mut settings: Settings, name: &Path, options: &Options) -> Result<Self, Error> {
        let output = Output::new(name, &settings, options.force)?;
        settings.is_wheel = !output.has_links();
        settings.wheel_name = output.wheel_name().map(str::to_owned);
        settings.has_links &= output.has_links();
        if !options.dry_run {
            Workspace::tidy(&output.path)?;
        }
        let is_unnamed = options.dry_run && name.as_os_str().is_empty();
        let previous = if is_unnamed { None } else { output.previous()? };
        // A dry run refuses the same outputs as a real one, but always makes its bundle.
        let previous = if options.dry_run { None } else { previous };
        Ok(Self { settings, output, recipe: String::new(), previous })
    }

    fn compare_with_previous(&mut self, inputs: &[(usize, &Input)], shim: Option<&ShimFiles>) {
        let mut manifest = Manifest::clone(&self.settings);
        // These are paths on this machine. What they hold is hashed in their place.
        manifest.sources.clear();
        manifest.shim_file = None;
        manifest.shim_rules = None;
        let inputs = inputs.iter().map(|(_, input)| {
            let Input { name, sha256, strip_prefix, source, is_dependency, .. } = input;
            json!([
                name,
                sha256,
                strip_prefix,
                source.name,
                source.include,
                source.exclude,
                is_dependency
            ])
        });
        let shim = shim.map(|shim| (digest::of_bytes(&shim.library.bytes), shim.rules.to_string()));
        let recipe = json!([env!("CARGO_PKG_VERSION"), manifest, Vec::from_iter(inputs), shim]);
        self.recipe = digest::of_bytes(recipe.to_string().as_bytes());
        self.previous
            .take_if(|record| record.recipe != self.recipe || !self.output.is_intact(record));
    }
}

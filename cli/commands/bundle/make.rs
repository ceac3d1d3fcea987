//! `elfpatch bundle`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use elfpatch_amdgpu::Selection;
use elfpatch_bundler::{
    Lookup, Manifest, NameGlob, Options, PathGlob, Source, bundle, bundle_each_gfx,
};

use super::output::{failure, print_json};
use super::progress::Progress;
use super::summary;
use crate::failure::{Failure, Outcome};
use crate::ui::Ui;

const DEFAULT_MANIFEST: &str = "elfpatch.toml";

/// Make a small, relocatable runtime directory from vendor packages
///
/// Merges the packages, keeps the chosen libraries with all they need and the code for the chosen
/// GPUs, and patches them to find each other wherever the directory is moved. Flags add to a
/// manifest's lists and override its other keys.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    elfpatch bundle --preset rocm --gfx gfx1100 --lib librocblas.so.4 -o runtime debs/*.deb\n  \
    elfpatch bundle --preset rocm --gfx gfx1100 --apt system --package librocblas4 --lock rocm.lock.json -o runtime\n  \
    elfpatch bundle --preset cuda --host libz.so.1 -o runtime wheels/*.whl\n  \
    elfpatch bundle runtime.toml -o runtime")]
pub struct Args {
    /// A manifest (*.toml), and any debs, RPMs, conda packages, wheels, zips, tarballs, images, libraries,
    /// directories, lock files or URL#sha256=HASH [default: elfpatch.toml]
    #[arg(value_name = "MANIFEST|SOURCE")]
    inputs: Vec<PathBuf>,

    /// The directory, .tar[.gz|.xz|.zst] or .whl to make. It must be new, empty or a bundle
    #[arg(short, long, value_name = "OUT", required_unless_present_any = ["print_manifest", "dry_run"])]
    output: Option<PathBuf>,

    #[command(flatten, next_help_heading = "Where to find packages")]
    find: Find,

    #[command(flatten, next_help_heading = "What to keep")]
    keep: Keep,

    #[command(flatten, next_help_heading = "What to change")]
    change: Change,

    #[command(flatten, next_help_heading = "How to run")]
    how: How,
}

#[derive(clap::Args)]
struct Find {
    /// An apt repository: a line 'deb [signed-by=KEY] URL SUITE main', a .list or .sources file, or
    /// `system` for this machine's
    #[arg(long, value_name = "LINE|FILE")]
    apt: Vec<String>,

    /// Take this package and all it depends on: NAME, NAME=VERSION or NAME/SUITE
    #[arg(long = "package", value_name = "NAME", value_delimiter = ',')]
    packages: Vec<String>,

    /// Read the packages from this file if it exists, and write it if not. It may also be a
    /// pylock.toml or conda's explicit list
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,

    /// The version of Python to choose a pylock.toml's wheels for, such as 3.12
    #[arg(long, value_name = "VERSION")]
    python: Option<String>,
}

#[derive(clap::Args)]
struct Keep {
    /// The vendor's rules: rocm, cuda, or a file of your own
    #[arg(long, value_name = "NAME|FILE")]
    preset: Option<PathBuf>,

    /// The AMD GPUs to keep code for: targets (gfx1100), families (gfx110X-all), native, all or none
    #[arg(long, value_name = "LIST")]
    gfx: Vec<String>,

    /// The NVIDIA GPUs to keep code for: 90, sm_90 or 9.0, native, all or none
    #[arg(long, value_name = "LIST")]
    sm: Vec<String>,

    /// Make a bundle for each name in --gfx, as OUT/NAME, from one reading of the sources
    #[arg(long)]
    each_gfx: bool,

    /// Only warn when a library has no code for a named GPU
    #[arg(long)]
    allow_missing_gfx: bool,

    /// Keep this library and all it needs [default: every library, or those of --package]
    #[arg(long = "lib", value_name = "NAME")]
    libs: Vec<NameGlob>,

    /// Leave this library to the host
    #[arg(long, value_name = "NAME")]
    host: Vec<NameGlob>,

    /// Keep these files too
    #[arg(long, value_name = "GLOB")]
    include: Vec<PathGlob>,

    /// Act as if no package had these files
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<PathGlob>,

    /// Keep headers, CMake files, programs and every library name
    #[arg(long)]
    dev: bool,

    /// Take glibc and libstdc++ from the sources too, and start the programs on them
    #[arg(long)]
    own_libc: bool,

    /// Add a CycloneDX bill of materials
    #[arg(long)]
    sbom: bool,

    /// In a tarball, put the bundle in this directory, as a container layer needs
    #[arg(long, value_name = "DIR")]
    tar_prefix: Option<String>,

    /// Publish the bundle even if it fails its check
    #[arg(long)]
    allow_faults: bool,

    /// Fail when components come from different releases
    #[arg(long)]
    strict_versions: bool,
}

#[derive(clap::Args)]
struct Change {
    /// Change no byte of any package's file [default: only NVIDIA's own stay as they are]
    #[arg(long)]
    unmodified: bool,

    /// Patch NVIDIA's own files too, for a bundle that you will not pass on
    #[arg(long, conflicts_with = "unmodified")]
    patch: bool,

    /// Leave other GPUs' code inside libraries
    #[arg(long)]
    no_slim: bool,

    /// Compress the GPU code inside libraries
    #[arg(long)]
    compress: bool,

    /// Take static symbols and debug information out of libraries and programs
    #[arg(long)]
    strip: bool,

    /// Leave kernel files as they are, even if the bundle's runtime could unpack them
    #[arg(long)]
    no_compress_kernels: bool,

    /// Write no symlinks, for a tool that would turn them into copies
    #[arg(long)]
    no_links: bool,

    /// Use this shim, built elsewhere, in place of the embedded one
    #[arg(long, value_name = "FILE")]
    shim_file: Option<PathBuf>,
}

#[derive(clap::Args)]
struct How {
    /// Show what would be fetched, kept and dropped
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Print the manifest that these arguments stand for, with each archive's hash, and stop
    #[arg(long)]
    print_manifest: bool,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    /// Rebuild a bundle that is up to date, and delete files that were added to it
    #[arg(long)]
    force: bool,

    /// Use only packages that are already in the cache
    #[arg(long)]
    offline: bool,

    /// Keep downloads here [default: $XDG_CACHE_HOME/elfpatch]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,

    /// The number of threads [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(Args { inputs, output, find, keep, change, how }: Args, ui: &Ui) -> Outcome {
    let mut manifest = read_inputs(inputs)?;
    let each_gfx = keep.each_gfx;
    let has_prefix = keep.tar_prefix.is_some();
    find.apply(&mut manifest)?;
    keep.apply(&mut manifest)?;
    change.apply(&mut manifest);
    if how.print_manifest {
        if let Some(url) = manifest.sources.iter().find_map(Source::doubtful_url) {
            return Err(Failure::Error(format!(
                "{url}: its `@` may end a password; if so, percent-encode the password, and if not, write `%40`"
            )));
        }
        manifest.pin()?;
        if manifest.sources.iter_mut().any(Source::remove_secrets) {
            ui.warn("the manifest leaves out the credentials in its URLs; put them in ~/.netrc");
        }
        return ui.bytes(manifest.to_toml()?.as_bytes());
    }
    // Only a dry run goes without an output.
    let output = output.unwrap_or_default();
    if let Some(jobs) = how.jobs {
        rayon::ThreadPoolBuilder::new().num_threads(jobs.get()).build_global()?;
    }
    let mut options = Options::default();
    options.dry_run = how.dry_run;
    options.force = how.force;
    options.offline = how.offline;
    options.cache = how.cache;
    options.expects_tarball = has_prefix;

    let progress = Progress::new(ui);
    let reports = match each_gfx {
        true => bundle_each_gfx(&manifest, &output, &options, &progress),
        false => bundle(&manifest, &output, &options, &progress).map(|report| vec![report]),
    };
    progress.finish();
    let reports = reports.map_err(failure)?;
    for report in &reports {
        let name = if each_gfx { format!("{}: ", report.output.display()) } else { String::new() };
        report.warnings.iter().for_each(|warning| ui.warn(format_args!("{name}{warning}")));
    }
    match (how.json, each_gfx) {
        (true, true) => print_json(serde_json::json!({ "bundles": reports }), ui),
        (true, false) => print_json(&reports[0], ui),
        (false, _) => reports.iter().try_for_each(|report| summary::print(report, ui)),
    }
}

/// The manifest among the arguments, with the others added as sources.
fn read_inputs(inputs: Vec<PathBuf>) -> Outcome<Manifest> {
    let is_manifest = |path: &PathBuf| {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) && !names_lock(path)
    };
    let (manifests, sources): (Vec<_>, _) = inputs.into_iter().partition(is_manifest);
    let default = Path::new(DEFAULT_MANIFEST);
    let mut manifest = match &manifests[..] {
        [] if sources.is_empty() && default.exists() => Manifest::read(default)?,
        [] => Manifest::default(),
        [path] => Manifest::read(path)?,
        _ => return Err(Failure::Usage("name only one manifest".to_owned())),
    };
    for source in sources {
        manifest.sources.push(match source.to_str().filter(|text| text.contains("://")) {
            Some(url) => {
                let usage =
                    || Failure::Usage("a URL needs its hash: write URL#sha256=HASH".to_owned());
                let (url, sha256) = url.rsplit_once("#sha256=").ok_or_else(usage)?;
                Source::url(url, sha256)
            }
            None if names_lock(&source) => Source::lock(source),
            None => Source::path(source),
        });
    }
    Ok(manifest)
}

/// Whether an argument is a list of packages, going by its name.
fn names_lock(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_pylock = name.starts_with("pylock.") && name.ends_with(".toml");
    path.is_file()
        && (is_pylock || [".lock", ".lock.json", ".txt"].iter().any(|end| name.ends_with(end)))
}

impl Find {
    fn apply(self, manifest: &mut Manifest) -> Outcome {
        let mut lookup = Lookup::default();
        lookup.apt = self.apt;
        lookup.packages = self.packages;
        lookup.lock = self.lock;
        lookup.python = self.python;
        lookup.add_to(&mut manifest.sources).map_err(failure)
    }
}

impl Keep {
    fn apply(self, manifest: &mut Manifest) -> Outcome {
        if !self.gfx.is_empty() {
            let gfx = self.gfx.join(",").parse::<Selection>();
            manifest.gfx = Some(gfx.map_err(|error| Failure::Usage(format!("--gfx: {error}")))?);
        }
        if !self.sm.is_empty() {
            let sm = self.sm.join(",").parse::<elfpatch_nvgpu::Selection>();
            manifest.sm = Some(sm.map_err(|error| Failure::Usage(format!("--sm: {error}")))?);
        }
        if let Some(preset) = self.preset {
            match preset.to_string_lossy().parse() {
                Ok(named) => manifest.preset = Some(named),
                Err(_) if preset.exists() || preset.extension().is_some() => {
                    manifest.preset_file = Some(preset)
                }
                Err(error) => {
                    return Err(Failure::Usage(format!("--preset: {error}, or name a file")));
                }
            }
        }
        manifest.libs.extend(self.libs);
        manifest.host.extend(self.host);
        manifest.include.extend(self.include);
        manifest.exclude.extend(self.exclude);
        manifest.allow_missing_gfx |= self.allow_missing_gfx;
        manifest.allow_faults |= self.allow_faults;
        manifest.dev |= self.dev;
        manifest.own_libc |= self.own_libc;
        manifest.sbom |= self.sbom;
        manifest.tar_prefix = self.tar_prefix.or(manifest.tar_prefix.take());
        manifest.strict_versions |= self.strict_versions;
        Ok(())
    }
}

impl Change {
    fn apply(self, manifest: &mut Manifest) {
        if self.unmodified || self.patch {
            manifest.unmodified = Some(self.unmodified);
        }
        if self.no_slim {
            manifest.slim = Some(false);
        }
        if self.no_compress_kernels {
            manifest.compress_kernels = Some(false);
        }
        if self.no_links {
            manifest.links = Some(false);
        }
        manifest.compress |= self.compress;
        manifest.strip |= self.strip;
        manifest.shim_file = self.shim_file.or(manifest.shim_file.take());
    }
}

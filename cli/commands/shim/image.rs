//! A shim's bytes, and putting them in a sandbox.

use std::borrow::Cow;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use elfpatch_patcher::{Info, Machine};
use elfpatch_shim::{Rules, Shim};

use crate::failure::{Failure, Outcome};
use crate::ui::Ui;

pub fn vendor_parser() -> impl TypedValueParser<Value = Shim> {
    PossibleValuesParser::new(Shim::ALL.iter().map(|shim| shim.name()))
        .try_map(|name| name.parse::<Shim>())
}

#[derive(clap::Args)]
pub struct Origin {
    /// Use this build of the shim, such as one for another machine type
    #[arg(long, value_name = "PATH")]
    shim_file: Option<PathBuf>,
}

pub struct Image {
    pub shim: Shim,
    pub machine: Machine,
    bytes: Cow<'static, [u8]>,
}

impl Origin {
    pub fn load(&self, shim: Shim) -> Outcome<Image> {
        let Some(path) = &self.shim_file else {
            let bytes = shim.try_bytes()?;
            return Ok(Image { shim, machine: Info::parse(bytes)?.machine, bytes: bytes.into() });
        };
        let failed = |cause: String| Failure::Error(format!("{}: {cause}", path.display()));
        let info = Info::read(path)?;
        if info.soname.as_deref() != Some(shim.soname().as_bytes()) {
            return Err(failed(format!(
                "its soname is not {}; give a build of the {shim} shim",
                shim.soname()
            )));
        }
        let bytes = fs::read(path).map_err(|error| failed(format!("cannot read it: {error}")))?;
        Ok(Image { shim, machine: info.machine, bytes: bytes.into() })
    }
}

impl Image {
    /// Puts the shim in `sandbox`, unless it is there already, and says so.
    pub fn install(&self, sandbox: &Path, dry_run: bool, sync: bool, ui: &Ui) -> Outcome {
        let rules = sandbox.join(self.shim.rules_file_name());
        if let Ok(Err(error)) = fs::read(&rules).map(|text| Rules::parse(&text).map(drop)) {
            ui.warn(format!("{}: {error}", rules.display()));
        }
        let path = sandbox.join(self.shim.soname());
        if fs::read(&path).is_ok_and(|found| found == *self.bytes) {
            return ui.status(format!("{}: already there", path.display()));
        }
        if dry_run {
            return ui.line(format!("{}: would be written", path.display()));
        }
        self.write(&path, sync).map_err(|error| {
            Failure::Error(format!("{}: cannot write it: {error}", path.display()))
        })?;
        ui.status(format!("{}: written", path.display()))
    }

    /// By rename, since a running process may have an older shim loaded.
    fn write(&self, path: &Path, sync: bool) -> io::Result<()> {
        let dir = directory_of(path);
        fs::create_dir_all(dir)?;
        let mode = Permissions::from_mode(0o755);
        let mut file =
            tempfile::Builder::new().prefix(".elfpatch-").permissions(mode).tempfile_in(dir)?;
        file.as_file_mut().write_all(&self.bytes)?;
        if sync {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if sync { File::open(dir)?.sync_all() } else { Ok(()) }
    }
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

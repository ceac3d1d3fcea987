//! What a file's contents tell selection. Nothing later has to read a file to decide about it.

use std::collections::BTreeSet;
use std::path::Path;

use elfpatch_amdgpu::fatbin;
use elfpatch_archive::format::{Identity, Stated};
use elfpatch_archive::path;
use elfpatch_archive::text::MAX_TEXT;
use elfpatch_archive::wheel::{Record, Row};
use elfpatch_patcher::{Info, Kind};
use elfpatch_slim::Sign;
use object::elf::{EM_AMDGPU, EM_CUDA};

use super::conda;
use crate::elf::{Elf, GpuCode};

/// Where Debian keeps the licence texts that its copyright files only point to.
pub const COMMON_LICENSES: &str = "share/common-licenses/";

const RECORD: &str = ".dist-info/RECORD";

#[derive(Debug, Default)]
pub enum Facts {
    #[default]
    Data,
    /// A script or a static program. Wheels have no execute bits, so only the contents tell.
    Executable,
    /// A shared object, or a program that is linked to some.
    Elf(Box<Elf>),
    /// A file that starts like ELF and is not, or that cannot be read.
    Unreadable {
        problem: String,
    },
    GpuCode,
    /// Text that a linker reads in place of a library, with the names in it.
    LinkerScript {
        words: Vec<String>,
    },
    /// A conda package's `info/index.json`.
    Metadata(Identity),
    /// A Python distribution's METADATA, with the vendor whose own its licence makes it.
    Distribution {
        license: Option<String>,
        owner: Option<&'static str>,
    },
    /// A Python distribution's RECORD, with the paths in the package that it lists, and their digests.
    Installed(Vec<(String, Option<Stated>)>),
    /// One of conda's lists of files.
    CondaFiles(conda::List),
    /// A Debian copyright file, with the names of the common licence texts that it points to.
    Copyright {
        license: Option<String>,
        points_to: BTreeSet<String>,
    },
}

impl Facts {
    /// How much of a file [`Facts::of_start`] wants to see.
    pub fn start_size(path: &str, size: u64) -> u64 {
        let limit = match path::file_name(path) {
            "METADATA" | "copyright" | "index.json" => 1 << 20,
            _ if conda::lists_files(path) || path.ends_with(RECORD) => MAX_TEXT,
            name if name.ends_with(".so") => 4096,
            _ => 64,
        };
        size.min(limit)
    }

    /// The facts that a file's first bytes give, or `None` if it takes [`Facts::of_elf`].
    pub fn of_start(path: &str, start: &[u8]) -> Option<Self> {
        let gpus = [EM_AMDGPU, EM_CUDA].map(|machine| machine.0.to_le_bytes());
        if start.starts_with(b"\x7fELF") && !gpus.iter().any(|gpu| start.get(18..20) == Some(gpu)) {
            return None;
        }
        let text = || String::from_utf8_lossy(start);
        let facts = match path::file_name(path) {
            _ if start.starts_with(b"#!") => Some(Self::Executable),
            _ if fatbin::is_code(start) => Some(Self::GpuCode),
            _ if path == "info/index.json" => conda::identity(start).map(Self::Metadata),
            _ if conda::lists_files(path) => Some(match conda::list(path, start) {
                Ok(list) => Self::CondaFiles(list),
                Err(error) => Self::Unreadable { problem: error.to_string() },
            }),
            _ if path.ends_with(RECORD) => Some(Self::of_record(path, &text())),
            "METADATA" => Some(Self::of_distribution(&text())),
            "copyright" => Some(Self::of_copyright(&text())),
            name if name.ends_with(".so") => Self::of_linker_script(&text()),
            _ => None,
        };
        Some(facts.unwrap_or_default())
    }

    pub fn of_elf(file: &Path) -> Self {
        match Info::read(file) {
            Err(failure) => Self::Unreadable { problem: failure.error.to_string() },
            Ok(info) => match info.kind {
                Kind::Library | Kind::Program => {
                    let owner = elfpatch_slim::owner(Sign::Binary(file));
                    let elf = Elf::new(&info, GpuCode::of(file)).with_python_modules(file);
                    let cuda = elfpatch_slim::cuda_targets(file);
                    Self::Elf(Box::new(Elf { owner, cuda, ..elf }))
                }
                Kind::StaticProgram => Self::Executable,
                _ => Self::Data,
            },
        }
    }

    pub fn elf(&self) -> Option<&Elf> {
        if let Self::Elf(elf) = self { Some(elf) } else { None }
    }

    fn of_distribution(text: &str) -> Self {
        let license = Identity::of_fields(text, "Name").and_then(|identity| identity.license);
        Self::Distribution { license, owner: elfpatch_slim::owner_of_distribution(text) }
    }

    fn of_record(path: &str, text: &str) -> Self {
        let site = path::parent(path::parent(path));
        let record = Record::parse(text);
        let file = |row: &Row| {
            // A wheel has no absolute path, and only an installed one has such a row.
            let digest = row.digest().filter(|_| !row.path().starts_with('/'));
            Some((path::follow(site, row.path())?, digest))
        };
        Self::Installed(record.rows().filter_map(file).collect())
    }

    fn of_linker_script(text: &str) -> Option<Self> {
        let words =
            Vec::from_iter(text.split([' ', '\t', '\r', '\n', '(', ')', ',']).map(str::to_owned));
        let is_script =
            !text.contains('\0') && words.iter().any(|word| word == "INPUT" || word == "GROUP");
        is_script.then_some(Self::LinkerScript { words })
    }

    fn of_copyright(text: &str) -> Self {
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-.+".contains(c);
        let names = text
            .split(COMMON_LICENSES)
            .skip(1)
            .filter_map(|rest| rest.split(|c| !is_name(c)).next());
        let names =
            names.map(|name| name.trim_end_matches('.').to_owned()).filter(|name| !name.is_empty());
        // In the machine-readable form, the paragraph for all files has the package's licence.
        let mut lines = text.lines().skip_while(|line| line.split_whitespace().ne(["Files:", "*"]));
        let license = lines.find_map(|line| Some(line.strip_prefix("License:")?.trim().to_owned()));
        Self::Copyright {
            license: license.filter(|name| !name.is_empty()),
            points_to: names.collect(),
        }
    }
}

//! Why a package is not read, and how large one may be.
//!
//! Each limit is far above real packages. It is judged on the sizes that an archive declares, so
//! that a bomb is refused before it is unpacked.

use std::io;

use zip::result::ZipError;

/// A whole installation of a GPU runtime has about 60,000 files.
pub const MAX_ENTRIES: usize = 500_000;

/// The entries in all the layers of one image.
pub const MAX_IMAGE_ENTRIES: usize = 5_000_000;

/// The size of an image's index, manifest or configuration. Registries take 4 MiB.
pub const MAX_DOCUMENT: u64 = 16 << 20;

/// Linux's PATH_MAX.
pub const MAX_PATH: usize = 4096;

/// What a tar may hold between two members' contents: headers, long names, attributes.
pub const MAX_METADATA: u64 = 1 << 20;

/// The memory that one xz stream may demand. `xz -9` needs 65 MiB.
pub const XZ_STREAM_MEMORY: u64 = 272 << 20;

/// An archive may expand to this much, plus `MAX_RATIO` times its own size. Kernel packages, the
/// most repetitive real ones, expand about 20 times.
const FREE_EXPANSION: u64 = 2 << 30;
const MAX_RATIO: u64 = 200;

const UNPACK: &str = "unpack it, and bundle the directory";
const GET_OR_UNPACK: &str =
    "get it again, or if it was changed on purpose, unpack it and name the directory";

/// What is wrong with a package.
#[derive(Clone, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the message of each variant says what it is")]
pub enum Refusal {
    #[error(
        "it is not a deb, an RPM, a conda package, a wheel, a zip, a tarball, a library or a \
         directory (and a manifest's name ends in .toml)"
    )]
    UnknownFormat,
    #[error("it is a static library, which nothing loads; name a shared library or a package")]
    StaticLibrary,
    #[error("it is truncated or damaged ({cause}); get it again")]
    Damaged { cause: String },
    #[error("its member {member} does not match its digest; {GET_OR_UNPACK}")]
    Altered { member: String },
    #[error(
        "it lacks {member}, which its list of files names; get it again, or do without that file by --exclude"
    )]
    Incomplete { member: String },
    #[error("elfpatch cannot read {feature}; {UNPACK}")]
    Unsupported { feature: String },
    #[error("its member {member:?} leads outside the package; refusing it")]
    LeadsOutside { member: String },
    #[error("it changed while it was read; try again")]
    Changed,
    #[error("it has more than the limit of {MAX_ENTRIES} entries; split it up")]
    ManyEntries,
    #[error("a path in it is longer than the limit of {MAX_PATH} bytes")]
    LongPath,
    #[error("a header is larger than the limit of {limit} bytes; {UNPACK}")]
    LargeHeader { limit: u64 },
    #[error("decompressing it takes more memory than the limit of {mebibytes} MiB; {UNPACK}")]
    Memory { mebibytes: u64 },
    #[error(
        "it expands past the limit of {} GiB plus {MAX_RATIO} times its own size; if you trust it, {UNPACK}",
        FREE_EXPANSION >> 30
    )]
    Bomb,
    #[error("{name} does not match its digest; save or pull the image again")]
    WrongDigest { name: String },
    #[error("{name} is larger than the limit of {} MiB for an image's JSON", MAX_DOCUMENT >> 20)]
    LargeDocument { name: String },
    #[error("its layers have more than the limit of {MAX_IMAGE_ENTRIES} entries together")]
    LargeImage,
    #[error("it holds no Linux image with its layers; pull the image, and save it again")]
    NoImage,
    #[error("its layers are encrypted; decrypt it with `skopeo copy --decryption-key`")]
    Encrypted,
    #[error(
        "it holds several images ({names}); take out the one that you want, as with `skopeo copy \
         --override-arch ARCH oci:DIRECTORY:TAG oci:ONE`, or `docker save` it alone"
    )]
    SeveralImages { names: String },
}

impl Refusal {
    /// A [`Refusal::Damaged`].
    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged { cause: cause.to_string() }
    }
}

/// A failure to decode means damage, unless it carries another refusal.
impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        // zstd gives its errors only as text.
        const WINDOW_TOO_LARGE: usize = 16_usize.wrapping_neg();
        if error.to_string() == zstd::zstd_safe::get_error_name(WINDOW_TOO_LARGE) {
            return Self::Memory { mebibytes: 128 };
        }
        match error.get_ref() {
            Some(inner)
                if matches!(inner.downcast_ref(), Some(liblzma::stream::Error::MemLimit)) =>
            {
                Self::Memory { mebibytes: XZ_STREAM_MEMORY >> 20 }
            }
            inner => inner
                .and_then(|inner| inner.downcast_ref().cloned())
                .unwrap_or_else(|| Self::damaged(&error)),
        }
    }
}

impl From<ZipError> for Refusal {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            ZipError::InvalidArchive(_) => Self::damaged(error),
            _ => Self::Unsupported { feature: format!("this zip ({error})") },
        }
    }
}

/// What is left of the limits while one archive is read.
pub struct Budget {
    entries: usize,
    bytes: u64,
}

impl Budget {
    pub fn new(archive_size: u64) -> Self {
        let bytes = archive_size.saturating_mul(MAX_RATIO).saturating_add(FREE_EXPANSION);
        Self { entries: MAX_ENTRIES, bytes }
    }

    /// Takes one member of this size.
    pub fn spend(&mut self, size: u64) -> Result<(), Refusal> {
        self.entries = self.entries.checked_sub(1).ok_or(Refusal::ManyEntries)?;
        self.bytes = self.bytes.checked_sub(size).ok_or(Refusal::Bomb)?;
        Ok(())
    }
}

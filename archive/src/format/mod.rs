//! The kinds of package. Each is read as the same stream of members.

mod conda;
mod copy;
mod deb;
mod directory;
mod image;
mod library;
mod member;
mod pass;
mod purl;
mod rpm;
mod stated;
mod tar;
mod zip;

use std::fs::File;
use std::os::unix::fs::FileExt;

pub use copy::copy_member;
pub use member::{Body, Contents, Identity, Member};
use pass::Format;
pub use pass::{Pass, Scope, Visitor};
pub use purl::purl;
pub(crate) use stated::Algorithm;
pub use stated::Stated;

use crate::error::{Context, Error};
use crate::image::Image;
pub use crate::refusal::{MAX_ENTRIES, Refusal};
use crate::slice::Slice;

/// The first that recognises a file reads it.
const FORMATS: &[Format] =
    &[deb::FORMAT, rpm::FORMAT, conda::FORMAT, zip::FORMAT, library::FORMAT, tar::FORMAT];

impl Pass<'_> {
    /// Visits every member, and returns the package's identity if its format has one.
    pub fn run(&self) -> Result<Option<Identity>, Error> {
        let identity = self.read();
        // A reader stops by failing, which a decoder may take for damage.
        if self.observer.cancelled() { Err(Error::Cancelled) } else { identity }
    }

    fn read(&self) -> Result<Option<Identity>, Error> {
        if let Some(image) = Image::open(self.path, self.label, self.observer)? {
            image::read(self, image)?;
            return Ok(None);
        }
        if self.path.is_dir() {
            directory::read(self)?;
            return Ok(None);
        }
        let file = File::open(self.path).context("read", self.label)?;
        let end = file.metadata().context("read", self.label)?.len();
        let whole = Slice { file: &file, position: 0, end, observer: self.observer };
        let mut magic = [0; 8];
        file.read_at(&mut magic, 0).context("read", self.label)?;
        match FORMATS.iter().find(|format| (format.recognises)(&magic, &whole)) {
            Some(format) => (format.read)(self, whole),
            None => Err(self.refuse(Refusal::UnknownFormat)),
        }
    }
}

//! The kinds of input. Each is one file here, which lists its files and applies changes to them.

mod container;
mod copy;
mod disk;
mod image;
mod layout;
mod output;
mod relabel;
mod wheel;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use elfpatch_archive::{Context, resolve};

use crate::error::Error;
use crate::options::Options;
use crate::unopened::refuse_image_name;
pub use container::{Changes, Container, Replaced};
use container::{Containers, Kind, Request};

/// The first kind that recognises an input takes it.
const KINDS: &[Kind] = &[wheel::KIND, image::KIND, copy::KIND, disk::KIND];

/// The containers of the inputs. What is named twice counts once.
pub fn open<'a>(named: &'a [PathBuf], options: &'a Options) -> Result<Containers<'a>, Error> {
    let mut seen = BTreeSet::new();
    let mut rest = Vec::new();
    for path in named {
        refuse_image_name(path)?;
        if !path.exists() && !path.is_symlink() {
            return Err(Error::input(path, "no such file, so nothing is changed"));
        }
        let metadata = path.metadata().context("open", path)?;
        if !metadata.is_file() && !metadata.is_dir() {
            return Err(Error::input(path, "not a regular file; name a library or code object"));
        }
        let real = resolve(path)?;
        if seen.insert(real.clone()) {
            rest.push((path.as_path(), real));
        }
    }
    let mut containers = Vec::new();
    for kind in KINDS {
        let paths =
            Vec::from_iter(rest.extract_if(.., |(path, _)| (kind.recognises)(path, options)));
        if !paths.is_empty() {
            let is_only_input = seen.len() == 1;
            containers.extend((kind.open)(&Request { paths, named, is_only_input, options })?);
        }
    }
    if options.output.is_some() {
        refuse_outputs_among(&seen, &containers)?;
    }
    refuse_shared_outputs(&containers)?;
    Ok(containers)
}

/// Whoever names an output expects to keep the inputs, which have these real paths.
fn refuse_outputs_among(
    inputs: &BTreeSet<PathBuf>,
    containers: &[Box<dyn Container + '_>],
) -> Result<(), Error> {
    for input in containers.iter().flat_map(|container| container.inputs()) {
        if inputs.contains(&resolve(&input.output)?) {
            return Err(Error::Usage(format!(
                "{}: the output is an input, which would be lost; choose another -o, or leave -o out to replace it",
                input.output.display()
            )));
        }
    }
    Ok(())
}

fn refuse_shared_outputs(containers: &[Box<dyn Container + '_>]) -> Result<(), Error> {
    let mut makers = BTreeMap::new();
    for input in containers.iter().flat_map(|container| container.inputs()) {
        if let Some(other) = makers.insert(resolve(&input.output)?, &input.label) {
            return Err(Error::Usage(format!(
                "{} and {} would both become {}; slim them into different directories",
                other.display(),
                input.label.display(),
                input.output.display()
            )));
        }
    }
    Ok(())
}

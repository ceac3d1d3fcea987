//! Debian packages: an `ar` archive with a tarball of metadata and one of files.

use std::io::Read;
use std::sync::OnceLock;

use object::read::ReadCache;
use object::read::archive::ArchiveFile;

use super::limits::MAX_METADATA;
use super::{Body, Contents, Identity, Member, Pass, Slice, tar};
use crate::Error;

pub(super) fn read(pass: &Pass, whole: Slice) -> Result<Identity, Error> {
    let damaged = |error| pass.input.damaged(error);
    let cache = ReadCache::new(whole.clone());
    let archive = ArchiveFile::parse(&cache).map_err(damaged)?;
    let part = |name: &str| {
        // The format puts both among the first members, behind any that start with `_`.
        for member in archive.members().take(64) {
            let member = member.map_err(damaged)?;
            let (position, size) = member.file_range();
            if member.name().starts_with(name.as_bytes()) {
                let end = position.checked_add(size).filter(|&end| end <= whole.end);
                let end = end.ok_or_else(|| pass.input.damaged("it ends too early"))?;
                return Ok(Slice { position, end, ..whole.clone() }.buffered());
            }
        }
        Err(pass.input.damaged(format!("a deb must have a {name}")))
    };
    let (control, data) = (part("control.tar")?, part("data.tar")?);

    let identity = OnceLock::new();
    tar::read(pass, control, &|Member { path, body, .. }| {
        if let ("control", Body::File { contents: Contents::Stream(stream), .. }) = (&*path, body) {
            let mut text = Vec::new();
            stream.take(MAX_METADATA).read_to_end(&mut text).map_err(|e| pass.input.damaged(e))?;
            identity.get_or_init(|| parse_control(&String::from_utf8_lossy(&text)));
        }
        Ok(())
    })?;
    let identity = identity.into_inner().flatten();
    let identity =
        identity.ok_or_else(|| pass.input.damaged("its control file names no package"))?;
    tar::read(pass, data, pass.visit)?;
    Ok(identity)
}

fn parse_control(text: &str) -> Option<Identity> {
    let field = |wanted: &str| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|f| f.1.trim().to_owned())
    };
    Some(Identity { name: field("Package")?, version: field("Version") })
}

//! Debian packages: an `ar` archive with a tarball of metadata and one of files.

use std::collections::HashMap;
use std::io::Read;
use std::sync::OnceLock;

use object::read::ReadCache;
use object::read::archive::ArchiveFile;

use super::member::{Body, Contents, Identity, field};
use super::pass::{Format, Pass};
use super::purl::purl;
use super::stated::{Algorithm, FileDigests, Stated};
use super::tar;
use crate::error::Error;
use crate::path;
use crate::refusal::{MAX_ENTRIES, MAX_METADATA, Refusal};
use crate::slice::Slice;

pub const FORMAT: Format =
    Format { recognises: |magic, _| matches!(magic, b"!<arch>\n" | b"!<thin>\n"), read };

/// A line takes about 100 bytes.
const MAX_MD5SUMS: u64 = 64 << 20;

fn read(pass: &Pass, whole: Slice) -> Result<Option<Identity>, Error> {
    let control = part(&whole, "control.tar").map_err(|refusal| pass.refuse(refusal))?;
    let data = part(&whole, "data.tar").map_err(|refusal| pass.refuse(refusal))?;
    let Some(identity) = identity(&read_file(pass, control.clone(), "control", MAX_METADATA)?)
    else {
        return Err(pass.refuse(Refusal::damaged("its control file names no package")));
    };
    let by_path = md5sums(&read_file(pass, control, "md5sums", MAX_MD5SUMS)?);
    let digests = FileDigests { by_path, has_checksum: data.has_checksum() };
    tar::read(pass, data, &|member| digests.visit(pass, member))?;
    Ok(Some(identity))
}

/// The text of a file in the tarball of metadata, which is empty if there is no such file.
fn read_file(pass: &Pass, tarball: Slice, name: &str, limit: u64) -> Result<String, Error> {
    let found = OnceLock::new();
    tar::read(pass, tarball, &|member| {
        if member.path == name
            && let Body::File { contents: Contents::Stream(stream), .. } = member.body
        {
            let mut text = Vec::new();
            stream.take(limit).read_to_end(&mut text).map_err(|error| pass.refuse(error))?;
            found.get_or_init(|| String::from_utf8_lossy(&text).into_owned());
        }
        Ok(())
    })?;
    Ok(found.into_inner().unwrap_or_default())
}

fn identity(control: &str) -> Option<Identity> {
    let mut identity = Identity::of_fields(control, "Package")?;
    // A deb does not name its distribution, but Ubuntu's builds say so in one of these.
    let mut signs = ["Version", "Maintainer"].into_iter().filter_map(|name| field(control, name));
    let is_ubuntus = signs.any(|value| value.contains("ubuntu"));
    let path = ["deb", if is_ubuntus { "ubuntu" } else { "debian" }, &identity.name];
    let arch = field(control, "Architecture");
    // Advisories go by the source package. Its field is `NAME` or `NAME (VERSION)`.
    let source = field(control, "Source").map(|it| it.replace(" (", "@").replace(')', ""));
    let qualifiers = [("arch", arch.as_deref()), ("upstream", source.as_deref())];
    identity.purl = Some(purl(&path, identity.version.as_deref(), &qualifiers));
    Some(identity)
}

/// The digest of each path, from lines of `DIGEST  PATH` or `DIGEST *PATH`.
fn md5sums(text: &str) -> HashMap<String, Stated> {
    let row = |line: &str| {
        let (digest, name) = line.split_once(' ')?;
        let name = name.strip_prefix([' ', '*'])?;
        Some((path::normalize(name)?, Stated::of_hex(Algorithm::Md5, digest.as_bytes())?))
    };
    text.lines().take(MAX_ENTRIES).filter_map(row).collect()
}

/// The member of the `ar` archive whose name begins with `name`.
fn part<'a>(whole: &Slice<'a>, name: &str) -> Result<Slice<'a>, Refusal> {
    let cache = ReadCache::new(whole.clone());
    let mut members = ArchiveFile::parse(&cache).map_err(Refusal::damaged)?.members();
    let first = members.next().transpose().map_err(Refusal::damaged)?;
    if first.is_none_or(|first| first.name() != b"debian-binary") {
        return Err(Refusal::StaticLibrary);
    }
    // The format puts both tarballs among the first members, behind any that start with `_`.
    for member in members.take(64) {
        let member = member.map_err(Refusal::damaged)?;
        if member.name().starts_with(name.as_bytes()) {
            let (position, size) = member.file_range();
            return whole.part(position, size);
        }
    }
    Err(Refusal::damaged(format!("a deb must have a {name}")))
}

//! Filling a partial file from a package's mirrors, with retries.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::Duration;

use elfpatch_archive::digest::BUFFER;

use crate::checksum::Checksum;
use crate::error::Error;
use crate::http::Client;
use crate::package::Package;
use crate::partial::Partial;
use crate::secrets::{UNENCODED, has_unencoded_password};
use crate::stream::{Fault, Stream};
use crate::url::{local_path, redact};

/// The largest real packages, cuDNN's and ROCm's tarballs, are a few GiB.
const MAX_SIZE: u64 = 32 << 30;
/// How many rounds over all mirrors may fail in a row.
pub(crate) const ROUNDS: u32 = 5;
/// The count of rounds restarts after this many new bytes, so that a large file gets over a bad link.
const MIN_PROGRESS: u64 = 1 << 20;
/// The most that a server's `Retry-After` can hold a download up.
pub(crate) const MAX_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Download<'a> {
    pub package: &'a Package,
    pub checksum: &'a Checksum,
    pub client: &'a Client,
    /// The pause after the first round. It doubles each time.
    pub first_pause: Duration,
    pub progress: &'a (dyn Fn(u64, Option<u64>) + Sync),
}

/// Why an attempt stopped. After a mirror's fault, the next is tried. The cache's ends the download.
enum Stop {
    Mirror(Fault),
    Cache(Error),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Mirror(fault)
    }
}

struct Mirror<'a> {
    url: &'a str,
    /// How each attempt so far failed.
    faults: Vec<Fault>,
}

impl Mirror<'_> {
    /// How long to wait before trying this mirror, or `None` if it has failed for good.
    fn retry_after(&self) -> Option<Duration> {
        match self.faults.last() {
            Some(fault) => fault.retry_after,
            None => Some(Duration::ZERO),
        }
    }

    fn failure(&self) -> Option<String> {
        let text = format!("{}: {}", redact(self.url), self.faults.last()?.cause);
        Some(match self.faults.len() {
            1 => text,
            tries => format!("{text} (tried {tries} times)"),
        })
    }
}

impl Download<'_> {
    /// Tries every mirror before any is tried again, until `partial` has the package's hash.
    pub fn run(&self, urls: &[&str], partial: &mut Partial) -> Result<(), Error> {
        let mut mirrors: Vec<_> = urls.iter().map(|&url| Mirror { url, faults: vec![] }).collect();
        let mut round = 0;
        let mut furthest = partial.tally.len;
        loop {
            for mirror in mirrors.iter_mut().filter(|mirror| mirror.retry_after().is_some()) {
                match self.attempt(mirror.url, partial) {
                    Ok(()) => return Ok(()),
                    Err(Stop::Mirror(fault)) => mirror.faults.push(fault),
                    Err(Stop::Cache(error)) => return Err(error),
                }
            }
            if partial.tally.len >= furthest + MIN_PROGRESS {
                round = 0;
                furthest = partial.tally.len;
            }
            let backoff = self.first_pause * (1 << round);
            round += 1;
            match mirrors.iter().filter_map(Mirror::retry_after).max() {
                Some(asked) if round < ROUNDS => thread::sleep(asked.clamp(backoff, MAX_PAUSE)),
                _ => break,
            }
        }
        let mut failures: Vec<_> = mirrors.iter().filter_map(Mirror::failure).collect();
        if failures.is_empty() {
            failures.push("it has no URL".into());
        }
        Err(Error::Download { name: self.package.name.clone(), failures })
    }

    fn attempt(&self, url: &str, partial: &mut Partial) -> Result<(), Stop> {
        let stream = open(Some(self.client), url, partial.tally.len)?;
        let resumed = stream.start > 0;
        let size = stream.size.or(self.package.size);
        self.receive(stream, partial)?;

        let Checksum { kind, hex: expected } = self.checksum;
        let found = self.checksum.hash_partial(partial).map_err(Stop::Cache)?;
        if found == *expected {
            return Ok(());
        }
        partial.clear().map_err(Stop::Cache)?;
        if resumed {
            // The wrong bytes may be the earlier ones, which this mirror did not send.
            return self.attempt(url, partial);
        }
        let advice = format!("check the URL, and change the {kind} only if you trust the new file");
        let cause = format!("its {kind} is {found}, not {expected}; {advice}");
        if size.is_none() {
            // A body of unknown size may have been cut short, so another attempt may succeed.
            return Err(Fault::passing(cause).into());
        }
        Err(Fault::lasting(cause).into())
    }

    fn receive(&self, mut stream: Stream, partial: &mut Partial) -> Result<(), Stop> {
        if let (Some(found), Some(expected)) = (stream.size, self.package.size)
            && found != expected
        {
            return Err(Fault::lasting(format!("it has {found} bytes, not {expected}")).into());
        }
        let size = stream.size.or(self.package.size);
        let limit = size.unwrap_or(MAX_SIZE).min(MAX_SIZE);
        let too_large = || Fault::lasting(format!("it is over the limit of {limit} bytes")).into();
        if size > Some(limit) {
            return Err(too_large());
        }
        if stream.start == 0 {
            partial.clear().map_err(Stop::Cache)?;
        }
        let mut buffer = vec![0; BUFFER];
        loop {
            (self.progress)(partial.tally.len, size);
            let count = stream
                .reader
                .read(&mut buffer)
                .map_err(|error| Fault::passing(format!("it broke off: {error}")))?;
            if count == 0 {
                break;
            }
            if partial.tally.len + count as u64 > limit {
                partial.clear().map_err(Stop::Cache)?;
                return Err(too_large());
            }
            partial.append(&buffer[..count]).map_err(Stop::Cache)?;
        }
        let received = partial.tally.len;
        if let Some(size) = size
            && received < size
        {
            return Err(Fault::passing(format!("it ended after {received} of {size} bytes")).into());
        }
        Ok(())
    }
}

/// Opens a `file:` URL from its start, or with a client, any other from `start`.
pub(crate) fn open(client: Option<&Client>, url: &str, start: u64) -> Result<Stream, Fault> {
    let Some(path) = local_path(url) else {
        if has_unencoded_password(url) {
            return Err(Fault::lasting(UNENCODED));
        }
        let offline = "it cannot be read offline; run once without --offline, with --lock FILE";
        return client.ok_or_else(|| Fault::lasting(offline))?.get(url, start);
    };
    open_local(&path.map_err(Fault::lasting)?).map_err(|error| Fault {
        is_absent: error.kind() == io::ErrorKind::NotFound,
        ..Fault::lasting(error.to_string())
    })
}

fn open_local(path: &Path) -> io::Result<Stream> {
    // Opening a FIFO would block.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(Stream { start: 0, size: Some(metadata.len()), reader: Box::new(File::open(path)?) })
}

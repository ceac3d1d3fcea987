//! What `bundle` prints: where the bytes went, and for a dry run the fate of every file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use elfpatch_bundler::{Entry, HostLibrary, Report, Role, Status};
use indicatif::DecimalBytes;

use crate::failure::Outcome;
use crate::ui::Ui;

/// How many libraries get a line of their own.
const LIBRARIES_SHOWN: usize = 6;

#[derive(Default)]
struct Total {
    files: usize,
    bytes: u64,
}

pub fn print(report: &Report, ui: &Ui) -> Outcome {
    let files = || report.kept.iter().filter(|entry| entry.link.is_none());
    let total = Total { files: files().count(), bytes: files().map(|entry| entry.size).sum() };
    let output = Some(report.output.to_string_lossy())
        .filter(|name| !name.is_empty())
        .unwrap_or("the bundle".into());
    let heading = match report.status {
        Status::UpToDate => return ui.status(format_args!("{output}: up to date")),
        Status::DryRun if report.kept.is_empty() => {
            print_fates(report, ui)?;
            return explain_fetches(report, ui);
        }
        Status::DryRun => {
            print_fates(report, ui)?;
            format!("{output} would have")
        }
        _ => format!("{output}:"),
    };
    ui.status(format_args!("{heading} {} in {}", size(total.bytes), count(total.files)))?;
    for (bytes, what) in kept_rows(files().collect()) {
        ui.status(format_args!("{:>11}  {what}", size(bytes)))?;
    }
    let dropped = dropped_rows(report);
    if !dropped.is_empty() {
        ui.status("left out:")?;
    }
    for (bytes, what) in dropped {
        ui.status(format_args!("{:>11}  {what}", size(bytes)))?;
    }
    print_host(&report.host, ui)?;
    let glibc = report.oldest.glibc.iter().map(|release| format!("glibc {release} or newer"));
    let libstdcxx =
        report.oldest.libstdcxx.iter().map(|versions| format!("a libstdc++ with {versions}"));
    if let needs @ [_, ..] = &Vec::from_iter(glibc.chain(libstdcxx))[..] {
        ui.status(format_args!("It needs {}.", needs.join(", and ")))?;
    }
    explain_fetches(report, ui)
}

fn explain_fetches(report: &Report, ui: &Ui) -> Outcome {
    if !report.to_fetch.is_empty() {
        ui.status(
            "This leaves out the packages that have yet to be fetched. A dry run lists their files \
             once a real run has put them in the cache.",
        )?;
    }
    Ok(())
}

pub fn print_host(host: &[HostLibrary], ui: &Ui) -> Outcome {
    if !host.is_empty() {
        ui.status("from the host:")?;
    }
    host.iter().try_for_each(|library| ui.status(format_args!("  {library}")))
}

fn print_fates(report: &Report, ui: &Ui) -> Outcome {
    for download in &report.to_fetch {
        let bytes = download.size.map_or("?".to_owned(), size);
        ui.line(format_args!("fetch {bytes:>10}  {} from {}", download.package, download.url))?;
    }
    for Entry { path, link, size: bytes, package, cause, .. } in &report.kept {
        let (bytes, name) = match (link, package) {
            (Some(target), _) => ("link".to_owned(), format!("{path} -> {target}")),
            (_, Some(package)) => (size(*bytes), format!("{path} ({package})")),
            _ => (size(*bytes), path.clone()),
        };
        let cause = cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        ui.line(format_args!("keep  {bytes:>10}  {name}{cause}"))?;
    }
    report.dropped.iter().try_for_each(|file| {
        let (origin, package, reason) = (&file.origin, &file.package, file.reason);
        let detail = file.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        ui.line(format_args!(
            "drop  {:>10}  {origin} ({package}): {reason}{detail}",
            size(file.size)
        ))
    })
}

/// The largest libraries one by one, and the rest by kind, largest first.
fn kept_rows(mut files: Vec<&Entry>) -> Vec<(u64, String)> {
    files.sort_by_key(|entry| Reverse(entry.size));
    let (mut rows, mut groups) = (Vec::new(), BTreeMap::<_, Total>::new());
    for entry in files {
        let group = match entry.role {
            Role::Library if rows.len() < LIBRARIES_SHOWN => {
                rows.push((entry.size, entry.path.clone()));
                continue;
            }
            Role::Library => "other libraries".to_owned(),
            Role::Kernels => Vec::from_iter(entry.path.split('/').take(2)).join("/") + "/",
            Role::Data => "libraries' data".to_owned(),
            Role::Dev => "for building against".to_owned(),
            Role::License => "licences".to_owned(),
            Role::Shim => "the shim".to_owned(),
            Role::Launcher | Role::Metadata | Role::Link => "launchers and metadata".to_owned(),
            _ => "included".to_owned(),
        };
        groups.entry(group).or_default().add(entry.size);
    }
    rows.extend(groups.into_iter().map(|(group, total)| total.row(group)));
    rows.sort_by_key(|row| Reverse(row.0));
    rows
}

fn dropped_rows(report: &Report) -> Vec<(u64, String)> {
    let mut groups = BTreeMap::<_, Total>::new();
    for file in report.dropped.iter().filter(|file| file.size > 0) {
        groups.entry(file.reason.to_string()).or_default().add(file.size);
    }
    for entry in &report.kept {
        if let Some(cut @ 1..) = entry.original_size.and_then(|size| size.checked_sub(entry.size)) {
            groups.entry("cut out of kept files".to_owned()).or_default().add(cut);
        }
    }
    let mut rows = Vec::from_iter(groups.into_iter().map(|(group, total)| total.row(group)));
    rows.sort_by_key(|row| Reverse(row.0));
    rows
}

impl Total {
    fn add(&mut self, bytes: u64) {
        self.files += 1;
        self.bytes += bytes;
    }

    fn row(self, what: String) -> (u64, String) {
        (self.bytes, format!("{what} ({})", count(self.files)))
    }
}

pub fn count(files: usize) -> String {
    format!("{files} file{}", if files == 1 { "" } else { "s" })
}

fn size(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

//! The releases of glibc and libstdc++: what a bundle needs of the host, and the reverse.

use std::path::Path;

use elfpatch_archive::path;
use elfpatch_patcher::Symbol;
use elfpatch_patcher::inspect::{Resolution, Resolver};

use super::checker::Checker;
use super::files::Loadable;
use crate::elf::LIBC;
use crate::record::{HostLibrary, newest, split_version};
use crate::vendor::Vendor;

const LIBSTDCXX: &str = "libstdc++.so.6";

/// The symbol versions that this machine's glibc and libstdc++ define.
fn versions_of_this_machine() -> Option<Vec<String>> {
    let tree = Resolver::new()
        .opening(LIBC)
        .opening(LIBSTDCXX)
        .shallow()
        .resolve(Path::new("/bin/sh"))
        .ok()?;
    let defined = tree.objects.iter().flat_map(|object| &object.info.version_definitions);
    Some(defined.filter_map(|version| String::from_utf8(version.clone()).ok()).collect())
}

/// A warning if this machine's glibc is older than any of some releases, such as `2.38`.
pub fn glibc_too_old(releases: &[String]) -> Option<String> {
    let newest = |versions: Vec<String>| {
        let of_glibc = versions.into_iter().filter(|version| split_version(version).0 == "GLIBC");
        of_glibc.max_by_key(|version| split_version(version).1)
    };
    let needs = newest(releases.iter().map(|release| format!("GLIBC_{release}")).collect())?;
    let has = newest(versions_of_this_machine()?)?;
    if split_version(&has).1 >= split_version(&needs).1 {
        return None;
    }
    let [needs, has] = [&needs, &has].map(|version| version.trim_start_matches("GLIBC_"));
    Some(format!(
        "the packages need glibc {needs}, and this machine has {has}; to run the bundle here, add \
         --own-libc and --include your program, or take an older suite if one has these packages"
    ))
}

/// A warning if this machine's glibc or libstdc++ is older than the bundle needs.
pub fn too_new_for_this_machine(host: &[HostLibrary]) -> Option<String> {
    let defined = versions_of_this_machine()?;
    let defined = Vec::from_iter(defined.iter().map(String::as_str));
    // Distributions add the versions that mark a feature to older releases too.
    let mut host = host.to_vec();
    host.iter_mut().for_each(|library| library.versions.retain(|name| !defined.contains(&&**name)));
    let gaps = ["GLIBC", "GLIBCXX", "CXXABI"].into_iter().filter_map(|series| {
        let own = defined.iter().filter(|version| split_version(version).0 == series);
        let (has, needs) =
            (own.max_by_key(|version| split_version(version).1)?, newest(&host, series)?);
        (split_version(has).1 < split_version(needs).1).then(|| format!("{needs} (it has {has})"))
    });
    let gaps = Some(Vec::from_iter(gaps).join(", ")).filter(|gaps| !gaps.is_empty())?;
    Some(format!(
        "this machine cannot load the bundle: it lacks {gaps}; for programs, --own-libc brings a newer C library"
    ))
}

/// What glibc opens at run time: the start of the names of the functions that do so, the file, and
/// the symbol version of the release that no longer needs it.
const MODULES: [(&[&str], &str, Option<&str>); 4] = [
    (&["iconv_open"], "lib/gconv/gconv-modules", None),
    (
        &["getaddrinfo", "gethostby", "getpw", "getgrnam", "getgrgid"],
        "lib/libnss_files.so.2",
        Some("GLIBC_2.34"),
    ),
    (&["getaddrinfo", "gethostby"], "lib/libnss_dns.so.2", Some("GLIBC_2.34")),
    (&["pthread_cancel", "pthread_exit", "backtrace"], "lib/libgcc_s.so.1", None),
];

impl Checker<'_> {
    /// The bundle's own glibc must have the modules that its files make it open.
    pub(super) fn check_libc_modules(&mut self, files: &[Loadable]) {
        let libc = files.iter().find(|file| file.info.soname.as_deref() == Some(LIBC.as_bytes()));
        let Some(libc) = libc.filter(|_| self.record.loader.is_some()) else { return };
        for (functions, module, built_in_from) in MODULES {
            let defines = |version: &str| libc.info.version_definitions.contains(&version.into());
            if built_in_from.is_some_and(defines) || self.root.join(module).exists() {
                continue;
            }
            // libstdc++ imports iconv_open for an extension that next to nothing uses.
            let mut others =
                files.iter().filter(|file| !Vendor::base().names_host(path::file_name(&file.path)));
            let user = others.find_map(|file| {
                let mut symbols = Symbol::read_all(&self.root.join(&file.path)).ok()?.into_iter();
                let opens = |name: &[u8]| functions.iter().any(|f| name.starts_with(f.as_bytes()));
                Some((file, symbols.find(|symbol| !symbol.defined && opens(&symbol.name))?.name))
            });
            if let Some((file, function)) = user {
                let message = format!(
                    "it calls {}, for which glibc needs {module}; add the package that has it",
                    function.escape_ascii()
                );
                self.fault(&file.path, "libc-module", message);
            }
        }
    }

    /// A host's driver is loaded beside the bundle's own glibc, which may be too old for it.
    pub(super) fn check_drivers(&mut self) {
        let Some(root) = self.host_root.filter(|_| self.record.loader.is_some()) else { return };
        let names = self.record.host.iter().map(|library| library.name.as_str());
        let resolver = names.fold(self.resolver_within(), Resolver::opening);
        let Ok(tree) = resolver.resolve(&self.root.join("lib").join(LIBC)) else { return };
        let is_inside = |object: usize| self.location.contains(&tree.objects[object].real_path);
        let mut gaps = Vec::new();
        for driver in (0..tree.objects.len())
            .filter(|&object| !is_inside(object))
            .map(|object| &tree.objects[object])
        {
            for need in driver.dependencies.iter().filter(|need| !need.missing_versions.is_empty())
            {
                if matches!(need.resolution, Resolution::Found { object, .. } if is_inside(object))
                {
                    gaps.push((driver, need));
                }
            }
        }
        for (driver, need) in gaps {
            let (name, versions) = (
                driver.path.file_name().unwrap_or_default(),
                need.missing_versions.join(&b", "[..]),
            );
            let message = format!(
                "{} in {} needs {} of it, which is newer than the bundle's; bundle a newer one",
                name.display(),
                root.display(),
                versions.escape_ascii()
            );
            self.fault(&format!("lib/{}", need.name.escape_ascii()), "host", message);
        }
    }
}

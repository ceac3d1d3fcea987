//! What a wheel installs outside the bundle, so that its sources' files are found where they were.
//!
//! The files themselves stay in the bundle, where their run paths hold and `check` sees them.

use std::collections::BTreeMap;
use std::fs;

use elfpatch_archive::path;
use memchr::memmem;

use super::source::{SourceFile, SourceWheel};
use crate::error::{Context, Error};
use crate::make::transform::bundle::Bundle;

#[derive(Default)]
pub struct Exports {
    /// By their path in site-packages.
    pub site: BTreeMap<String, Export>,
    /// By their path in the wheel's `.data` directory.
    pub data: BTreeMap<String, Export>,
}

/// A file outside the bundle. Each holds a path in the bundle.
pub enum Export {
    /// A module that becomes the module or package of the same name in this directory.
    Stub(String),
    /// A copy of this file.
    Copy(String),
    /// A library that only needs this one.
    Forwarder(String),
    /// A script that starts this program.
    Launcher(String),
}

/// What a package's `__init__` module holds.
#[derive(PartialEq)]
enum Init {
    /// No code. Wheels that share a package each install such a file, and the last one stays.
    Empty,
    /// Only the declaration of the older kind of namespace package.
    Namespace,
    Code,
}

impl Exports {
    pub(super) fn of(bundle: &Bundle, wheels: &[SourceWheel]) -> Result<Self, Error> {
        let merged = wheels.iter().filter(|wheel| wheel.is_merged);
        let files = Vec::from_iter(merged.flat_map(SourceWheel::kept_files));
        let mut packages = BTreeMap::new();
        for (file, _) in &files {
            if let Some(package) = file.module().and_then(|name| name.strip_suffix("/__init__")) {
                let init = Init::of(bundle, file)?;
                if init != Init::Namespace {
                    packages.insert(package, init);
                }
            }
        }

        let has_python = wheels.iter().any(SourceWheel::has_kept_modules);
        let mut exports = Self::default();
        for (file, place) in files {
            // A link to a library is a forwarder, which would take the next one of its name for it.
            let link = bundle.plan.links.get(place).filter(|_| file.facts.elf().is_some());
            let place = link.map_or(place, |(target, _)| target);
            match file.scheme {
                None if has_python => exports.add_to_site(file, place, &packages),
                Some(scheme) if has_python || scheme == "scripts" => {
                    exports.add_to_data(file, place, scheme);
                }
                _ => {}
            }
        }
        Ok(exports)
    }

    /// `packages` are the directories of the regular packages.
    fn add_to_site(&mut self, file: &SourceFile, place: &str, packages: &BTreeMap<&str, Init>) {
        let mut around = Vec::from_iter(path::ancestors(file.path));
        around.retain(|dir| packages.contains_key(dir));
        around.sort_by_key(|dir| dir.len());
        let stub_for = |module| Export::Stub(path::parent(module).to_owned());
        let module = file.module().filter(|module| !module.ends_with("/__init__"));
        if !around.is_empty() {
            for package in around {
                self.site.insert(format!("{package}/__init__.py"), stub_for(package));
                if packages[package] == Init::Code {
                    return;
                }
            }
            // Another wheel may overwrite or remove an empty package's stub, so all in it get their own.
            if let Some(module) = module {
                self.site.insert(format!("{module}.py"), stub_for(module));
            }
        } else if let Some(module) = module {
            self.site.insert(format!("{module}.py"), stub_for(module));
        } else if let Some(elf) = file.facts.elf() {
            // A namespace package has no code that could lead into the bundle. auditwheel's
            // `NAME.libs` is no package.
            let is_in_package = !path::parent(file.path).contains('.');
            if is_in_package && elf.is_library && elf.machine.bits == 64 && !elf.machine.big_endian
            {
                self.site.insert(file.path.to_owned(), Export::Forwarder(place.to_owned()));
            }
        } else {
            self.site.insert(file.path.to_owned(), Export::Copy(place.to_owned()));
        }
    }

    fn add_to_data(&mut self, file: &SourceFile, place: &str, scheme: &str) {
        let path = path::join(scheme, file.path);
        let is_command = scheme == "scripts" || path::parent(&path) == "data/bin";
        match file.facts.elf() {
            None => _ = self.data.insert(path, Export::Copy(place.to_owned())),
            Some(elf) if is_command && !elf.is_library => {
                let script = path::join("scripts", path::file_name(file.path));
                self.data.insert(script, Export::Launcher(place.to_owned()));
            }
            Some(_) => {}
        }
    }
}

impl Init {
    fn of(bundle: &Bundle, file: &SourceFile) -> Result<Self, Error> {
        if !file.path.ends_with(".py") {
            return Ok(Self::Code);
        }
        bundle.store.fill([file.id])?;
        let staged = bundle.store.path(file.id);
        let source = fs::read(&staged).context("read", &staged)?;
        let mut code = Vec::from_iter(source.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
        code.retain(|line| !line.is_empty() && !line.starts_with(b"#"));
        if code.is_empty() || is_docstring(&code.concat()) {
            return Ok(Self::Empty);
        }
        let calls = |name: &str| memmem::find(&source, name.as_bytes()).is_some();
        let declares_namespace = calls("extend_path") || calls("declare_namespace");
        // A package that has code of its own may extend its path too.
        if declares_namespace && code.into_iter().all(is_namespace_boilerplate) {
            return Ok(Self::Namespace);
        }
        Ok(Self::Code)
    }
}

fn is_docstring(code: &[u8]) -> bool {
    ["\"\"\"", "'''"].map(str::as_bytes).into_iter().any(|quotes| {
        let inner = code.strip_prefix(quotes).and_then(|rest| rest.strip_suffix(quotes));
        inner.is_some_and(|inner| memmem::find(inner, quotes).is_none())
    })
}

fn is_namespace_boilerplate(line: &[u8]) -> bool {
    let words = ["pkgutil", "pkg_resources", "extend_path", "declare_namespace", "try:", "except"];
    let has = |word: &&str| memmem::find(line, word.as_bytes()).is_some();
    words.iter().any(has) || line == b"pass" || line.starts_with(b"\"\"\"")
}

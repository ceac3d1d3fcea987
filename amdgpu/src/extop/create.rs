//! Building a library from the meta files that hipBLASLt's kernel generators write.

use std::borrow::Cow;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::format::{self, Format};
use super::library::{FILE_STEM, Library};
use crate::Error;

/// What [`create`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Created {
    /// The file that it wrote.
    pub path: PathBuf,
    /// The library in the other MessagePack form, which it removed so that only one is left.
    pub removed: Option<PathBuf>,
}

impl Library {
    /// Collects the kernels described by each `<directory>/*<architecture>.<format>`, in the order
    /// of their names, and records that they are in `code_object`.
    ///
    /// A leading `~` and `$VARIABLES` in `directory` are expanded, as AMD's generator does.
    pub fn from_meta_files(
        directory: &Path,
        architecture: &str,
        format: Format,
        code_object: &Path,
    ) -> Result<Self, Error> {
        let co_path = code_object.file_name().and_then(|name| name.to_str());
        let co_path = co_path.ok_or_else(|| Error::invalid(code_object, "not a file's name"))?;
        let ending = format!("{architecture}.{}", format.extension());

        let mut architectures = Map::new();
        for path in meta_files(&expand(directory), &ending)? {
            let entry = format.decode(&format::read_file(&path)?);
            let entry = entry.map_err(|why| Error::invalid(&path, why))?;
            file_entry(&mut architectures, entry, co_path)
                .map_err(|why| Error::invalid(&path, why))?;
        }
        Ok(Self { architectures, format })
    }
}

/// Writes the library in `directory`, from every form of it that is there and from `kernels`.
///
/// Where several have an architecture, `kernels` wins, and then the library of this format. Of the
/// two MessagePack forms `.dat.zlib` wins, as in hipBLASLt, and the one not written is removed.
pub fn create(kernels: Library, directory: &Path, format: Format) -> Result<Created, Error> {
    let path_of = |format: Format| directory.join(format!("{FILE_STEM}.{}", format.extension()));
    fs::create_dir_all(directory).map_err(Error::io(directory, "create"))?;
    // A parallel build adds each architecture from a process of its own. Where the file system
    // cannot lock a directory, as NFS cannot, they must take turns by themselves.
    let _turn = File::open(directory).and_then(|lock| lock.lock().map(|()| lock));

    let twin = match format {
        Format::Dat => Some(Format::DatZlib),
        Format::DatZlib => Some(Format::Dat),
        _ => None,
    };
    // A later one replaces an earlier one's architectures.
    let mut forms = [Format::Json, Format::Yaml, Format::Dat, Format::DatZlib];
    forms.sort_by_key(|&form| form == format || Some(form) == twin);
    let mut library = Library { architectures: Map::new(), format };
    for path in forms.map(path_of).iter().filter(|path| path.exists()) {
        library.merge(Library::read(path)?);
    }
    library.merge(kernels);

    let path = path_of(format);
    let removed = twin.map(path_of).filter(|twin| twin.exists());
    // Writing through a link to the twin would put one format under the other's name.
    let leads_to =
        |twin: &PathBuf| !twin.is_symlink() && twin.canonicalize().ok() == path.canonicalize().ok();
    if removed.as_ref().is_some_and(leads_to) {
        fs::remove_file(&path).map_err(Error::io(&path, "remove"))?;
    }
    library.write(&path, format)?;
    if let Some(twin) = &removed {
        fs::remove_file(twin).map_err(Error::io(twin, "remove"))?;
    }
    Ok(Created { path, removed })
}

/// Variables that are not set stay as they are.
fn expand(directory: &Path) -> Cow<'_, Path> {
    let Some(text) = directory.to_str() else { return directory.into() };
    let variable = |name: &str| env::var(name).ok();
    let expanded = shellexpand::full_with_context_no_errors(text, || variable("HOME"), variable);
    PathBuf::from(&*expanded).into()
}

/// What the shell pattern `directory/*ending` matches, sorted.
fn meta_files(directory: &Path, ending: &str) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).map_err(Error::io(directory, "list"))? {
        let entry = entry.map_err(Error::io(directory, "list"))?;
        let name = entry.file_name().into_encoded_bytes();
        if name.ends_with(ending.as_bytes()) && !name.starts_with(b".") {
            paths.push(entry.path());
        }
    }
    if paths.is_empty() {
        let why = format!("no file matches *{ending}; check the architecture and the input format");
        return Err(Error::invalid(directory, why));
    }
    paths.sort();
    Ok(paths)
}

fn file_entry(
    architectures: &mut Map<String, Value>,
    mut entry: Map<String, Value>,
    co_path: &str,
) -> Result<(), String> {
    let text = |key| match entry.get(key) {
        Some(Value::String(text)) => Ok(text.clone()),
        Some(other) => Err(format!("`{key}` must be a name, not {other}")),
        None => Err(format!("it lacks `{key}`; a meta file needs `arch`, `op` and `io_type`")),
    };
    let (architecture, operation, io_type) = (text("arch")?, text("op")?, text("io_type")?);
    entry.shift_remove("arch");
    entry.shift_remove("op");
    entry.insert("co_path".to_owned(), co_path.into());

    match &mut architectures.entry(architecture).or_insert(json!({}))[operation][io_type] {
        Value::Array(entries) => entries.push(entry.into()),
        vacant => *vacant = json!([entry]),
    }
    Ok(())
}

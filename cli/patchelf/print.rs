//! The `--print-*` flags. They answer in a fixed order, whatever the order of the arguments.

use std::path::Path;

use elfpatch_patcher::{Info, Kind};

use super::args::Print;
use super::edit::{ET_DYN, ET_EXEC};
use super::messages::no_section;
use super::os_abi;
use crate::failure::Outcome;
use crate::ui::Ui;

pub fn requested(file: &Path, info: &Info, print: &Print, ui: &Ui) -> Outcome {
    let line = |text: &[u8]| ui.bytes(&[text, b"\n"].concat());
    let need_dynamic_table = || match (info.kind, info.file_type) {
        (Kind::StaticProgram, ET_EXEC) => Err(no_section(file, ".dynamic")),
        _ => Ok(()),
    };
    if print.interpreter {
        line(info.interpreter.as_ref().ok_or_else(|| no_section(file, ".interp"))?)?;
    }
    if print.os_abi {
        line(os_abi::name(info.os_abi).as_bytes())?;
    }
    if let Some(name) = &info.soname
        && print.soname
        && info.file_type == ET_DYN
        && !name.is_empty()
    {
        line(name)?;
    }
    if print.rpath && info.kind != Kind::Other {
        need_dynamic_table()?;
        line(info.runpath.as_deref().or(info.rpath.as_deref()).unwrap_or_default())?;
    }
    if print.execstack {
        line(match info.execstack {
            Some(true) => b"execstack: X",
            Some(false) => b"execstack: -",
            None => b"execstack: ?",
        })?;
    }
    if print.needed {
        need_dynamic_table()?;
        info.needed.iter().try_for_each(|name| line(name))?;
    }
    Ok(())
}

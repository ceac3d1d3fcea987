//! Finding the outside programs that some tests need. `scripts/tools` fetches them.

use std::path::PathBuf;

use super::skip;

/// The program of this name on PATH. Without it, the test is ignored and says so.
pub fn tool(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .map(|dir| dir.join(name))
        .find(|candidate| candidate.is_file())
        .unwrap_or_else(|| skip(format!("needs {name}")))
}

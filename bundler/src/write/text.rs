//! The fix-ups for scripts and other text.

use std::fs;

use memchr::memmem;

use super::Job;
use crate::error::{Context, Error};

/// A text file is edited in memory.
const MAX_TEXT: u64 = 64 << 20;

impl Job<'_> {
    pub(super) fn edit_text(&mut self) -> Result<(), Error> {
        let fixups = &self.planned.fixups;
        if !fixups.iter().any(|fixup| fixup.edits_text()) {
            return Ok(());
        }
        let text = (self.entry.size <= MAX_TEXT).then(|| fs::read(&self.file)).transpose();
        let Some(mut text) = text.context("read", &self.file)?.filter(|text| !text.contains(&0))
        else {
            return Err(self.error(format!(
                "a [[fixup]] edits it as text, but it is binary or over {} MiB; narrow its `files`",
                MAX_TEXT >> 20
            )));
        };
        for fixup in fixups {
            if let Some(interpreter) = &fixup.shebang {
                let line = format!("#!{}", interpreter.trim_start_matches("#!"));
                if !text.starts_with(b"#!") {
                    return Err(
                        self.error("it has no #! line to replace; narrow the [[fixup]]'s `files`")
                    );
                }
                text.splice(..memchr::memchr(b'\n', &text).unwrap_or(text.len()), line.bytes());
                self.entry.edits.push(format!("set the first line to {line}"));
            }
            for substitution in &fixup.substitute {
                let (from, to) = (&substitution.from, &substitution.to);
                text = replace(&text, from, to).ok_or_else(|| {
                    self.error(format!("it has no {from:?} to substitute; correct the [[fixup]]"))
                })?;
                self.entry.edits.push(format!("substituted {to:?} for {from:?}"));
            }
        }
        fs::write(&self.file, text).context("write", &self.file)
    }
}

/// `text` with every `from` replaced, if it has one.
fn replace(text: &[u8], from: &str, to: &str) -> Option<Vec<u8>> {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for start in memmem::find_iter(text, from).take_while(|_| !from.is_empty()) {
        replaced.extend_from_slice(&text[done..start]);
        replaced.extend_from_slice(to.as_bytes());
        done = start + from.len();
    }
    (done > 0).then(|| [&replaced, &text[done..]].concat())
}

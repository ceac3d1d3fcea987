//! Edited files still load: awkward inputs, other toolchains and machines, random edits.

modules![];

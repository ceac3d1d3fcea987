//! The commands that only read.

modules![];

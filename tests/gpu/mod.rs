//! GPU targets, fat binaries and the ExtOp library.

modules![];

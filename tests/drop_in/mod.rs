//! The patchelf command line.

modules![];

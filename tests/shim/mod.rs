//! The shim, under the real loader.

modules![];

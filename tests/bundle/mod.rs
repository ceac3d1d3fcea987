//! Making, checking and using bundles.

modules![];

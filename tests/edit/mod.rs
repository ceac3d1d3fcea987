//! The editing commands and their guarantees.

modules![];

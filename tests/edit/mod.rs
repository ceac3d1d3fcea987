//! The editing commands and their guarantees.

mod bad_input;
mod faults;
mod identity;
mod interpose;
mod mixed;
mod needed;
mod rename;
mod rename_map;
mod run_path;
mod sample;
mod writing;

modules![
    bad_input, faults, identity, interpose, mixed, needed, rename, rename_map, run_path, writing
];

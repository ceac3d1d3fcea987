//! Help, documentation and examples.

mod help;

modules![help];

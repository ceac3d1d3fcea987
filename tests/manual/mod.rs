//! Help, documentation and examples.

mod console;
mod help;
mod links;
mod page;

modules![console, help, links];

//! Making, checking and using bundles.

mod check;
mod closure;
mod cuda;
mod env;
mod faults;
mod manifests;
mod output;
mod packages;
mod rocm;
mod sources;

modules![check, closure, cuda, env, faults, manifests, rocm, sources];

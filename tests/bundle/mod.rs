//! Making, checking and using bundles.

mod check;
mod closure;
mod cuda;
mod downloads;
mod env;
mod examples;
mod faults;
mod manifests;
mod output;
mod packages;
mod real_nvrtc;
mod rocm;
mod sources;

modules![
    check, closure, cuda, downloads, env, examples, faults, manifests, real_nvrtc, rocm, sources
];

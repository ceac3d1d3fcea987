//! Turns vendor packages into a small, relocatable, checked runtime directory.

pub mod remote;

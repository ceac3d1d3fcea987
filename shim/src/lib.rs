//! The elfpatch shim libraries, embedded as bytes, and their rules format.

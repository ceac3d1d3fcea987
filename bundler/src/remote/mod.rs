//! Packages that are not on this machine yet: lock files, indexes, downloads and their cache.

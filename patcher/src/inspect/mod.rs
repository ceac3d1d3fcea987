//! Judging a file without running it: its structure, and the libraries that it would load.

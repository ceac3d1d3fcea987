//! Replacing the contents of one section with something smaller, so that the file shrinks.

//! AMD GPU targets, HIP fat binaries and hipBLASLt's ExtOp library.

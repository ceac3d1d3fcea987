//! An argument that goes into a file as it is, UTF-8 or not.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use clap::builder::{
    MapValueParser, OsStringValueParser, TryMapValueParser, TypedValueParser, ValueParserFactory,
};

/// Any bytes.
#[derive(Clone)]
pub struct Bytes(pub Vec<u8>);

/// At least one byte.
#[derive(Clone)]
pub struct Name(pub Vec<u8>);

impl ValueParserFactory for Bytes {
    type Parser = MapValueParser<OsStringValueParser, fn(OsString) -> Self>;

    fn value_parser() -> Self::Parser {
        OsStringValueParser::new().map(|text| Self(text.into_vec()))
    }
}

impl ValueParserFactory for Name {
    type Parser =
        TryMapValueParser<OsStringValueParser, fn(OsString) -> Result<Self, &'static str>>;

    fn value_parser() -> Self::Parser {
        OsStringValueParser::new().try_map(|text| {
            if text.is_empty() { Err("a name cannot be empty") } else { Ok(Self(text.into_vec())) }
        })
    }
}

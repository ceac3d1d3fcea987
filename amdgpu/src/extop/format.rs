//! The four encodings of one tree of values.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use rmp_serde::decode::Error::{InvalidDataRead, InvalidMarkerRead};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Error;

/// The most that is read from a file, before and after decompression. Real ones are tens of KB.
const MAX_BYTES: u64 = 16 << 20;
const MAX_DEPTH: usize = 32;

/// How a library or a meta file is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// MessagePack: `.dat`.
    Dat,
    /// MessagePack in a zlib stream: `.dat.zlib`.
    DatZlib,
    /// `.yaml` or `.yml`.
    Yaml,
    /// `.json`.
    Json,
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "dat" => Some(Self::Dat),
            "zlib" => Some(Self::DatZlib),
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Dat => "dat",
            Self::DatZlib => "dat.zlib",
            Self::Yaml => "yaml",
            Self::Json => "json",
        }
    }

    /// The binary formats are known by their first bytes, and text by its name before its looks.
    pub(super) fn detect(path: &Path, bytes: &[u8]) -> Self {
        match (bytes, Self::of_path(path)) {
            ([0x80..=0x8f | 0xde | 0xdf, ..], _) => Self::Dat,
            ([0x78, 0x01 | 0x5e | 0x9c | 0xda, ..], _) => Self::DatZlib,
            (_, Some(named)) => named,
            _ if bytes.trim_ascii_start().starts_with(b"{") => Self::Json,
            _ => Self::Yaml,
        }
    }

    /// Decodes a map, or says what is wrong.
    pub(super) fn decode(self, bytes: &[u8]) -> Result<Map<String, Value>, String> {
        let value = match self {
            Self::Dat => from_msgpack(bytes),
            Self::DatZlib => read_capped(ZlibDecoder::new(bytes))
                .map_err(Into::into)
                .and_then(|bytes| from_msgpack(&bytes)),
            Self::Yaml => from_yaml(bytes),
            Self::Json => from_json(bytes),
        };
        match value {
            Ok(Value::Object(map)) => Ok(map),
            Ok(_) => Err("it does not hold a map of keys and values".to_owned()),
            Err(error) => Err(format!("not a valid .{} file: {error}", self.extension())),
        }
    }

    pub(super) fn encode(self, map: &Map<String, Value>) -> io::Result<Vec<u8>> {
        match self {
            Self::Dat => rmp_serde::to_vec(map).map_err(io::Error::other),
            Self::DatZlib => {
                read_capped(ZlibEncoder::new(&Self::Dat.encode(map)?[..], Compression::best()))
            }
            Self::Yaml => Ok(serde_saphyr::to_string(map).map_err(io::Error::other)?.into()),
            Self::Json => Ok((serde_json::to_string_pretty(map)? + "\n").into()),
        }
    }
}

type Decoded = Result<Value, Box<dyn std::error::Error>>;

fn from_msgpack(mut bytes: &[u8]) -> Decoded {
    let mut decoder = rmp_serde::Deserializer::new(&mut bytes);
    decoder.set_max_depth(MAX_DEPTH);
    let value = match Value::deserialize(&mut decoder) {
        Err(InvalidMarkerRead(_) | InvalidDataRead(_)) => return Err("it is cut short".into()),
        value => value?,
    };
    if bytes.is_empty() { Ok(value) } else { Err("there is more data behind its end".into()) }
}

fn from_yaml(bytes: &[u8]) -> Decoded {
    // PyYAML, which writes AMD's files, leaves the strings `N` and `Y` unquoted.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    Ok(serde_saphyr::from_str_with_options(&text(bytes)?, options)?)
}

fn from_json(bytes: &[u8]) -> Decoded {
    Ok(serde_json::from_str(&text(bytes)?)?)
}

/// UTF-8, or whichever encoding a byte order mark announces.
fn text(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err("it is not text; save it as UTF-8") } else { Ok(text) }
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    File::open(path).and_then(read_capped).map_err(Error::io(path, "read"))
}

fn read_capped(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(io::Error::other(format!("it holds more than the limit of {limit} MiB")));
    }
    Ok(bytes)
}

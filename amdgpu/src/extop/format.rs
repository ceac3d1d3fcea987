//! The four encodings of one tree of values.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::path::Path;

use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use rmp_serde::decode::Error::{InvalidDataRead, InvalidMarkerRead};
use serde::de::DeserializeSeed;
use serde_json::{Map, Value};

use super::limits::{self, Tally};
use crate::Error;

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

/// Why bytes give no map.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Undecodable {
    /// They pass a limit, and may be sound.
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Invalid(String),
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
    pub(crate) fn detect(path: &Path, bytes: &[u8]) -> Self {
        match (bytes, Self::of_path(path)) {
            ([0x80..=0x8f | 0xde | 0xdf, ..], _) => Self::Dat,
            ([0x78, 0x01 | 0x5e | 0x9c | 0xda, ..], _) => Self::DatZlib,
            (_, Some(named)) => named,
            _ if bytes.trim_ascii_start().starts_with(b"{") => Self::Json,
            _ => Self::Yaml,
        }
    }

    /// Decodes a map, or says what is wrong.
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Map<String, Value>, Undecodable> {
        let unpacked;
        let bytes = match self {
            Self::DatZlib => {
                unpacked = read_capped(ZlibDecoder::new(bytes)).map_err(|e| self.invalid(e))?;
                &unpacked
            }
            _ => bytes,
        };
        self.measure(bytes)?;
        match self.parse(bytes, PhantomData::<Value>).map_err(|error| self.invalid(error))? {
            Value::Object(map) => Ok(map),
            _ => Err(Undecodable::Invalid("it does not hold a map of keys and values".to_owned())),
        }
    }

    /// Fails rather than make a file that [`Format::decode`] would refuse.
    pub(super) fn encode(self, map: &Map<String, Value>) -> io::Result<Vec<u8>> {
        let bytes = match self {
            Self::Dat | Self::DatZlib => rmp_serde::to_vec(map).map_err(io::Error::other)?,
            Self::Yaml => serde_saphyr::to_string(map).map_err(io::Error::other)?.into(),
            Self::Json => (serde_json::to_string_pretty(map)? + "\n").into(),
        };
        let way_out = "keep fewer architectures, or write a .dat file";
        self.measure(&bytes).map_err(|why| io::Error::other(format!("{why}; {way_out}")))?;
        match self {
            Self::DatZlib => read_capped(ZlibEncoder::new(&bytes[..], Compression::best())),
            _ => Ok(bytes),
        }
    }

    /// Holds unpacked bytes to the limits.
    fn measure(self, bytes: &[u8]) -> Result<(), Undecodable> {
        if bytes.len() as u64 > limits::BYTES {
            return Err(Undecodable::TooLarge(limits::too_many_bytes()));
        }
        let mut tally = Tally::default();
        let parsed = self.parse(bytes, &mut tally);
        parsed.map_err(|error| {
            tally.exceeded.map_or_else(|| self.invalid(error), Undecodable::TooLarge)
        })
    }

    fn parse<T>(self, bytes: &[u8], seed: impl Seed<T>) -> Decoded<T> {
        match self {
            Self::Dat | Self::DatZlib => from_msgpack(bytes, seed),
            Self::Yaml => from_yaml(bytes, seed),
            Self::Json => from_json(bytes, seed),
        }
    }

    fn invalid(self, error: impl Into<Box<dyn std::error::Error>>) -> Undecodable {
        let error = error.into();
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::FileTooLarge) => Undecodable::TooLarge(error.to_string()),
            _ => Undecodable::Invalid(format!("not a valid .{} file: {error}", self.extension())),
        }
    }
}

type Decoded<T> = Result<T, Box<dyn std::error::Error>>;

trait Seed<T>: for<'de> DeserializeSeed<'de, Value = T> {}
impl<T, S: for<'de> DeserializeSeed<'de, Value = T>> Seed<T> for S {}

fn from_msgpack<T>(mut bytes: &[u8], seed: impl Seed<T>) -> Decoded<T> {
    let value = match seed.deserialize(&mut rmp_serde::Deserializer::new(&mut bytes)) {
        Err(InvalidMarkerRead(_) | InvalidDataRead(_)) => return Err("it is cut short".into()),
        value => value?,
    };
    if bytes.is_empty() { Ok(value) } else { Err("there is more data behind its end".into()) }
}

fn from_yaml<T>(bytes: &[u8], seed: impl Seed<T>) -> Decoded<T> {
    // The parser's own counts include keys and ends, and must not come before our limits.
    let budget = serde_saphyr::budget! {
        max_nodes: 4 * limits::VALUES,
        max_events: 8 * limits::VALUES,
    };
    // PyYAML, which writes AMD's files, leaves the strings `N` and `Y` unquoted.
    let options =
        serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget };
    let text = text(bytes)?;
    Ok(serde_saphyr::with_deserializer_from_str_with_options(&text, options, |yaml| {
        seed.deserialize(yaml)
    })?)
}

fn from_json<T>(bytes: &[u8], seed: impl Seed<T>) -> Decoded<T> {
    let text = text(bytes)?;
    let mut json = serde_json::Deserializer::from_str(&text);
    let value = seed.deserialize(&mut json)?;
    Ok(json.end().map(|()| value)?)
}

/// UTF-8, or whichever encoding a byte order mark announces.
fn text(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err("it is not text; save it as UTF-8") } else { Ok(text) }
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    File::open(path).and_then(read_capped).map_err(Error::io(path, "read"))
}

fn read_capped(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(limits::BYTES + 1).read_to_end(&mut bytes)? as u64 > limits::BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, limits::too_many_bytes()));
    }
    Ok(bytes)
}

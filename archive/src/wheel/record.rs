//! A Python distribution's RECORD: a CSV file with a row of `path,hash,size` for each of its files.

use std::collections::HashMap;
use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::format::{Algorithm, Stated};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A RECORD. It prints as the text that it was parsed from, but for the rows that were changed.
#[derive(Clone, Debug, Default)]
pub struct Record {
    has_byte_order_mark: bool,
    /// A row that has been removed is `None`.
    rows: Vec<Option<Row>>,
    /// The indices of the rows that name each path.
    by_path: HashMap<String, Vec<usize>>,
}

/// One file's row.
#[derive(Clone, Debug)]
pub struct Row {
    path: String,
    size: Option<u64>,
    /// The row as it is written, without its line end.
    text: String,
    /// Empty for a last row that has none.
    line_end: &'static str,
}

impl Record {
    /// Reads any text. A line that is not a row is kept, and has the empty path.
    pub fn parse(text: &str) -> Self {
        let mut rest = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let mut record = Self { has_byte_order_mark: rest.len() < text.len(), ..Self::default() };
        while !rest.is_empty() {
            let row = Row::parse(rest);
            rest = &rest[row.text.len() + row.line_end.len()..];
            record.append(row);
        }
        record
    }

    /// The rows, in order.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().flatten()
    }

    /// The row that names exactly this path.
    pub fn get(&self, path: &str) -> Option<&Row> {
        self.rows[*self.by_path.get(path)?.first()?].as_ref()
    }

    /// Puts `row` in the place of each that has its path, or else at the end.
    pub fn set(&mut self, row: Row) {
        let Some(indices) = self.by_path.get(&row.path) else { return self.push(row) };
        for &index in indices {
            if let Some(old) = &mut self.rows[index] {
                *old = Row { line_end: old.line_end, ..row.clone() };
            }
        }
    }

    /// Drops each row that names this path.
    pub fn remove(&mut self, path: &str) {
        for index in self.by_path.remove(path).unwrap_or_default() {
            self.rows[index] = None;
        }
    }

    /// Gives each row the path that `new_path` makes of its own. The hashes and sizes stay.
    pub fn rename(&mut self, new_path: impl Fn(&str) -> String) {
        self.by_path.clear();
        for mut row in std::mem::take(&mut self.rows).into_iter().flatten() {
            let path = new_path(&row.path);
            if path != row.path {
                let old_field = row.text.rsplitn(3, ',').last().unwrap_or_default();
                row.text = quote(&path) + &row.text[old_field.len()..];
                row.path = path;
            }
            self.append(row);
        }
    }

    /// Adds a row that ends its line as the others do.
    fn push(&mut self, row: Row) {
        let is_crlf = self.rows().next().is_some_and(|first| first.line_end == "\r\n");
        let line_end = if is_crlf { "\r\n" } else { "\n" };
        if let Some(Some(last)) = self.rows.last_mut()
            && last.line_end.is_empty()
        {
            last.line_end = line_end;
        }
        self.append(Row { line_end, ..row });
    }

    fn append(&mut self, row: Row) {
        self.by_path.entry(row.path.clone()).or_default().push(self.rows.len());
        self.rows.push(Some(row));
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.has_byte_order_mark {
            write!(f, "{BYTE_ORDER_MARK}")?;
        }
        self.rows().try_for_each(|row| write!(f, "{}{}", row.text, row.line_end))
    }
}

impl Row {
    /// A file's row. `sha256` is in hexadecimal.
    pub fn new(path: &str, sha256: &str, size: u64) -> Self {
        let hash = BASE64_URL_SAFE_NO_PAD.encode(hex::decode(sha256).unwrap_or_default());
        let text = format!("{},sha256={hash},{size}", quote(path));
        Self { path: path.to_owned(), size: Some(size), text, line_end: "" }
    }

    /// A row without a hash or a size, as the RECORD's own is.
    pub fn unhashed(path: &str) -> Self {
        Self { path: path.to_owned(), size: None, text: format!("{},,", quote(path)), line_end: "" }
    }

    /// The file's path from the directory that holds the `.dist-info`. It may be absolute, or have `..`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The file's size, if the row has both a hash and a size.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// The file's digest, unless the row has none or one that cannot be read.
    pub fn digest(&self) -> Option<Stated> {
        let field = unquote(self.text.rsplit(',').nth(1)?.trim());
        let (name, text) = field.split_once('=')?;
        let algorithm = Algorithm::named(name)?;
        // Some tools write hexadecimal, or the other base64.
        let url_safe = text.trim_end_matches('=').replace('+', "-").replace('/', "_");
        Stated::of_hex(algorithm, text.as_bytes())
            .or_else(|| Stated::new(algorithm, &BASE64_URL_SAFE_NO_PAD.decode(url_safe).ok()?))
    }

    /// Whether the row has a hash or a size, which a change to the file makes false.
    pub fn describes_contents(&self) -> bool {
        self.text.rsplit(',').take(2).any(|field| !unquote(field.trim()).is_empty())
    }

    /// Reads the row at the start of `text`.
    fn parse(text: &str) -> Self {
        // A quoted path may hold a line break.
        let quoted = quoted_length(text).unwrap_or(0);
        let (line, line_end) = match text[quoted..].find('\n') {
            None => (text, ""),
            Some(length) => {
                let line = &text[..quoted + length];
                line.strip_suffix('\r').map_or((line, "\n"), |line| (line, "\r\n"))
            }
        };
        // From the right, since some tools do not quote a path that has a comma.
        let mut fields = line.rsplitn(3, ',');
        let size = fields.next().unwrap_or_default();
        let hash = fields.next().unwrap_or_default();
        let path = unquote(fields.next().unwrap_or_default());
        let size = if hash.is_empty() { None } else { unquote(size).trim().parse().ok() };
        Self { path, size, text: line.to_owned(), line_end }
    }
}

/// The length of the quoted field at the start of `text`, if there is one.
fn quoted_length(text: &str) -> Option<usize> {
    let mut rest = text.strip_prefix('"')?;
    loop {
        (_, rest) = rest.split_once('"')?;
        match rest.strip_prefix('"') {
            Some(after_doubled_quote) => rest = after_doubled_quote,
            None => return rest.starts_with(',').then_some(text.len() - rest.len()),
        }
    }
}

fn quote(field: &str) -> String {
    if field.contains([',', '"', '\n', '\r']) {
        format!("\"{}\"", field.replace('"', "\"\""))
    } else {
        field.to_owned()
    }
}

fn unquote(field: &str) -> String {
    match field.strip_prefix('"').and_then(|field| field.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => field.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: &str =
        "\u{feff}a.so,sha256=AA,10\r\n\r\n\"b,\"\"\n.py\",md5=BB,2\r\nc,d.py,,7\r\ne/RECORD,,";

    #[test]
    fn rows_are_read_as_csv_and_print_as_they_were() {
        let record = Record::parse(SAVED);
        let rows = Vec::from_iter(record.rows().map(|row| (row.path(), row.size())));
        let unsized_rows = [("c,d.py", None), ("e/RECORD", None)];
        assert_eq!(rows[..3], [("a.so", Some(10)), ("", None), ("b,\"\n.py", Some(2))]);
        assert_eq!(rows[3..], unsized_rows);
        assert_eq!(record.to_string(), SAVED);
    }

    #[test]
    fn a_change_leaves_the_other_rows_their_bytes() {
        let mut record = Record::parse(SAVED);
        record.set(Row::new("a.so", "ffff", 3));
        record.remove("b,\"\n.py");
        record.set(Row::unhashed("f,g"));
        let expected = "\u{feff}a.so,sha256=__8,3\r\n\r\nc,d.py,,7\r\ne/RECORD,,\r\n\"f,g\",,\r\n";
        assert_eq!(record.to_string(), expected);
        assert_eq!(record.get("a.so").unwrap().size(), Some(3));
        assert!(record.get("b,\"\n.py").is_none());
    }
}

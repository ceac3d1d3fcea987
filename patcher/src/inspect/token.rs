//! `$ORIGIN` and the other tokens that glibc's loader expands.

/// What follows `TOKEN` or `{TOKEN}` at the start of the text.
pub fn after_token<'a>(text: &'a [u8], token: &str) -> Option<&'a [u8]> {
    if let Some(braced) = text.strip_prefix(b"{") {
        return braced.strip_prefix(token.as_bytes())?.strip_prefix(b"}");
    }
    let rest = text.strip_prefix(token.as_bytes())?;
    rest.first().is_none_or(|&next| !next.is_ascii_alphanumeric() && next != b'_').then_some(rest)
}

pub fn has_token(name: &[u8]) -> bool {
    name.split(|&byte| byte == b'$').skip(1).any(|text| {
        ["ORIGIN", "LIB", "PLATFORM"].iter().any(|token| after_token(text, token).is_some())
    })
}

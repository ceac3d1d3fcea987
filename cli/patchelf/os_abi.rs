//! patchelf's names for the values of EI_OSABI.

/// The value, the name that is printed, and the further names that are accepted.
const ABIS: [(u8, &str, &[&str]); 12] = [
    (0, "System V", &["system-v", "sysv"]),
    (1, "HP-UX", &[]),
    (2, "NetBSD", &[]),
    (3, "Linux", &["gnu"]),
    (4, "GNU Hurd", &["gnu-hurd", "hurd"]),
    (6, "Solaris", &[]),
    (7, "AIX", &[]),
    (8, "IRIX", &[]),
    (9, "FreeBSD", &[]),
    (10, "Tru64", &[]),
    (12, "OpenBSD", &[]),
    (13, "OpenVMS", &[]),
];

pub fn name(abi: u8) -> String {
    let known = ABIS.iter().find(|&&(value, ..)| value == abi);
    known.map_or_else(|| format!("0x{abi:02X}"), |&(_, name, _)| name.to_owned())
}

pub fn parse(word: &[u8]) -> Option<u8> {
    let is_word = |name: &&str| name.as_bytes().eq_ignore_ascii_case(word.trim_ascii());
    let known = ABIS.iter().find(|(_, name, others)| is_word(name) || others.iter().any(is_word));
    known.map(|&(value, ..)| value)
}

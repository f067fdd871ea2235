//! The string format tests that Confluent adds to CEL.

use std::net::{Ipv4Addr, Ipv6Addr};

use fluent_uri::{Uri, UriRef};

type FormatTest = fn(&str) -> bool;

pub const FORMAT_TESTS: [(&str, FormatTest); 7] = [
    ("isEmail", is_email),
    ("isHostname", is_hostname),
    ("isIpv4", |text| text.parse::<Ipv4Addr>().is_ok()),
    ("isIpv6", |text| text.parse::<Ipv6Addr>().is_ok()),
    ("isUri", |text| Uri::parse(text).is_ok()),
    ("isUriRef", |text| !text.is_empty() && UriRef::parse(text).is_ok()),
    ("isUuid", is_uuid),
];

/// An RFC 6532 dot-atom, `@` and a hostname of at least two labels.
fn is_email(text: &str) -> bool {
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"!#$%&'*+-/=?^_`{|}~".contains(&byte))
    };
    text.split_once('@').is_some_and(|(local_part, domain)| {
        local_part.len() <= 64
            && local_part.split('.').all(is_atom)
            && domain.contains('.')
            && !domain.ends_with('.')
            && is_hostname(domain)
    })
}

/// RFC 1123, with an optional trailing dot. A label may have letters outside ASCII.
fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|character| character.is_alphanumeric() || character == '-')
    };
    let name = text.strip_suffix('.').unwrap_or(text);
    name.len() <= 253 && name.split('.').all(is_label)
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36
        && text.bytes().enumerate().all(|(index, byte)| {
            if matches!(index, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() }
        })
}

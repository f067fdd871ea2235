//! The text form of a UUID.

/// Returns `bytes` as 8-4-4-4-12 lowercase hexadecimal digits.
pub fn format_uuid(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

//! Validation and conversion between UTF-8 and UTF-16: simdutf, and the `avx2` module for short strings.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;

/// The number of elements after the converted text that a conversion may overwrite.
pub const PADDING: usize = 32;

/// Appends the UTF-8 text `source[..length]` to `units`. Returns false if the text is invalid. The conversion is faster
/// if `source` continues after the text.
#[inline]
pub fn append_utf16(source: &[u8], length: usize, units: &mut Vec<u16>) -> bool {
    let text = &source[..length];
    units.reserve(length + PADDING);
    // SAFETY: no character has more UTF-16 units than UTF-8 bytes, so the spare capacity holds all that is written.
    // The result is the number of units that were written, or 0 for invalid text.
    unsafe {
        let target = units.as_mut_ptr().add(units.len());
        let written = match () {
            #[cfg(target_arch = "x86_64")]
            () if avx2::is_suitable(length) => avx2::convert_to_utf16(source, length, target),
            () => simdutf::convert_utf8_to_utf16(text.as_ptr(), length, target),
        };
        units.set_len(units.len() + written);
        written > 0 || length == 0
    }
}

/// Appends the non-empty UTF-8 `text` to `bytes` as Latin-1. Returns false if it is invalid or has another character.
pub fn append_latin1(text: &[u8], bytes: &mut Vec<u8>) -> bool {
    // simdutf converts all of the text before it fails. No byte of a Latin-1 character is above this one.
    const MAX_LATIN1_BYTE: u8 = 0xc3;
    let has_other_byte = |chunk: &[u8]| chunk.iter().fold(0, |max, &byte| byte.max(max)) > MAX_LATIN1_BYTE;
    bytes.reserve(text.len() + PADDING);
    // SAFETY: the result is no longer than `text`. It is the number of bytes that were written, or 0 after a failure.
    unsafe {
        let target = bytes.as_mut_ptr().add(bytes.len());
        let written = match () {
            #[cfg(target_arch = "x86_64")]
            () if is_x86_feature_detected!("avx2") => avx2::convert_to_latin1(text, target),
            () if text.chunks(256).any(has_other_byte) => 0,
            () => simdutf::convert_utf8_to_latin1(text.as_ptr(), text.len(), target),
        };
        bytes.set_len(bytes.len() + written);
        written > 0
    }
}

/// Writes `units` to `target` as UTF-8. Returns the byte length, or `None` for a lone surrogate.
#[inline]
pub fn to_utf8(units: &[u16], target: &mut [u8]) -> Option<usize> {
    prefix_to_utf8(units, units.len(), target)
}

/// Like [`to_utf8`] for `source[..length]`. The conversion is faster if `source` continues after the text, and `target`
/// has 32 more bytes than the required `3 * length`.
#[inline]
pub fn prefix_to_utf8(source: &[u16], length: usize, target: &mut [u8]) -> Option<usize> {
    let units = &source[..length];
    assert!(target.len() >= 3 * length);
    // SAFETY: no unit takes more than three bytes, and `target` has been checked to have that capacity.
    let written = unsafe {
        match () {
            #[cfg(target_arch = "x86_64")]
            () if target.len() >= 3 * length + PADDING && avx2::is_suitable(length) => {
                avx2::convert_to_utf8(source, length, target.as_mut_ptr())
            }
            () => simdutf::convert_utf16_to_utf8(units.as_ptr(), length, target.as_mut_ptr()),
        }
    };
    (written > 0 || length == 0).then_some(written)
}

/// Decodes `bytes` as Java does, with U+FFFD for each invalid sequence.
///
/// Java differs from [`String::from_utf8_lossy`] in one case: an encoded surrogate is one invalid sequence, not three.
pub fn replace_invalid_utf8(mut bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = &bytes[chunk.valid().len()..];
        let invalid_length = match bytes {
            [] => break,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
            [0xed, 0xa0..=0xbf, ..] => 2,
            _ => chunk.invalid().len(),
        };
        text.push(char::REPLACEMENT_CHARACTER);
        bytes = &bytes[invalid_length..];
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first and last code points of each encoded length, and those around the surrogates.
    const BOUNDARIES: [u32; 10] = [0, 0x7f, 0x80, 0x7ff, 0x800, 0xd7ff, 0xe000, 0xffff, 0x1_0000, 0x10_ffff];

    fn create_random_text(random: &mut fastrand::Rng) -> String {
        let create_character = |random: &mut fastrand::Rng| {
            let range = BOUNDARIES.as_chunks::<2>().0[random.usize(..5)];
            let code = if random.bool() { range[random.usize(..2)] } else { random.u32(range[0]..=range[1]) };
            char::from_u32(code).expect("BOUNDARIES excludes the surrogates")
        };
        (0..random.usize(..40)).map(|_| create_character(random)).collect()
    }

    fn assert_utf16_matches_std(source: &[u8], length: usize) {
        let mut units = vec![7];
        let actual = append_utf16(source, length, &mut units).then(|| units[1..].to_vec());
        let expected = std::str::from_utf8(&source[..length]).ok().map(|text| text.encode_utf16().collect());
        assert_eq!(actual, expected, "{:x?}", &source[..length]);
    }

    #[test]
    fn utf8_conversion_matches_std() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let mut source = create_random_text(&mut random).into_bytes();
            if !source.is_empty() && random.bool() {
                let index = random.usize(..source.len());
                source[index] = random.u8(..);
            }
            let length = if random.bool() { source.len() } else { random.usize(..=source.len()) };
            assert_utf16_matches_std(&source, length);
        }
    }

    #[test]
    fn latin1_conversion_matches_std() {
        let (mut random, mut converted_count) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..50_000 {
            let mut text = (0..random.usize(1..70)).map(|_| char::from(random.u8(..))).collect::<String>().into_bytes();
            if random.bool() {
                let index = random.usize(..text.len());
                text[index] = random.u8(..);
            }
            text.truncate((text.len() - random.usize(..2)).max(1));
            let mut bytes = vec![7];
            let actual = append_latin1(&text, &mut bytes).then(|| bytes[1..].to_vec());
            let to_latin1 = |text: &str| text.chars().map(|character| u8::try_from(character).ok()).collect();
            assert_eq!(actual, std::str::from_utf8(&text).ok().and_then(to_latin1), "{text:x?}");
            converted_count += usize::from(actual.is_some());
        }
        assert!(converted_count > 10_000, "only {converted_count} texts were Latin-1");
    }

    #[test]
    fn every_pair_of_leading_bytes_is_validated_across_blocks() {
        for [first, second] in (0x8000..=u16::MAX).map(u16::to_be_bytes) {
            for (offset, continuation_count) in
                [(0, 0), (0, 1), (0, 2), (15, 1), (14, 2), (31, 0), (30, 1), (29, 2), (31, 2)]
            {
                let source = [&[b'a'; 31][..offset], &[first, second], &[0x80; 2][..continuation_count]].concat();
                assert_utf16_matches_std(&source, source.len());
            }
        }
    }

    #[test]
    fn utf16_conversion_matches_std() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..50_000 {
            let mut source: Vec<_> = create_random_text(&mut random).encode_utf16().collect();
            if !source.is_empty() && random.bool() {
                let index = random.usize(..source.len());
                source[index] = random.u16(0xd700..0xe100);
            }
            let length = if random.bool() { source.len() } else { random.usize(..=source.len()) };
            let mut target = vec![0; 3 * length + PADDING];
            let actual = prefix_to_utf8(&source, length, &mut target).map(|written| target[..written].to_vec());
            let expected = String::from_utf16(&source[..length]).ok().map(String::into_bytes);
            assert_eq!(actual, expected, "{:x?}", &source[..length]);
        }
    }
}

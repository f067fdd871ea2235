//! Conversions of short strings with no branch on the length of a character.
//!
//! simdutf converts the last 30 to 80 bytes of its input one character at a time, which is all of a typical field. These
//! functions pad the last block with zeros instead, and subtract the zeros from the result.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast, pod_read_unaligned};

use crate::tape::get_prefix_mask;

const BLOCK_BYTES: usize = 32;
/// A shuffle moves bytes only within each half of a block.
const SHUFFLE_BYTES: usize = 16;

/// Whether the processor has the instructions, and the text is too short for simdutf's ASCII shortcuts to be faster.
#[inline(always)]
pub fn is_suitable(length: usize) -> bool {
    length < 4096 && is_x86_feature_detected!("avx2")
}

/// For each bitmask of eight 16-bit lanes, the shuffle that moves the selected lanes to the start.
static UNIT_SHUFFLES: [[u8; SHUFFLE_BYTES]; 256] = create_shuffles(false);
/// The shuffles that concatenate four UTF-8 sequences, of which each ends at the third byte of a 32-bit lane. The index
/// has two bits for each lane: "one byte" and "at most two bytes".
static SEQUENCE_SHUFFLES: [[u8; SHUFFLE_BYTES]; 256] = create_shuffles(true);

const fn create_shuffles(is_utf8: bool) -> [[u8; SHUFFLE_BYTES]; 256] {
    let (mut shuffles, mut mask) = ([[0x80; SHUFFLE_BYTES]; 256], 0);
    while mask < 256 {
        let (mut byte, mut count) = (0, 0);
        while byte < SHUFFLE_BYTES {
            let is_selected = match (is_utf8, byte % 4) {
                (false, _) => mask >> (byte / 2) & 1 == 1,
                (true, index @ 0..2) => mask >> (byte / 4 * 2 + 1 - index) & 1 == 0,
                (true, index) => index == 2,
            };
            if is_selected {
                shuffles[mask][count] = byte as u8;
                count += 1;
            }
            byte += 1;
        }
        mask += 1;
    }
    shuffles
}

/// Returns the block at `offset` of `source`, with zeros in place of the bytes from `end` on. Both count bytes.
#[inline]
#[target_feature(enable = "avx2")]
fn load_block<T: Pod>(source: &[T], offset: usize, end: usize) -> __m256i {
    let source: &[u8] = bytemuck::cast_slice(source);
    let mask = get_prefix_mask((end - offset).min(BLOCK_BYTES)).expect("the length is at most one block");
    match source.get(offset..offset + BLOCK_BYTES) {
        Some(block) => _mm256_and_si256(pod_read_unaligned(block), pod_read_unaligned(mask)),
        None => cast(pad_block(&source[offset..end])),
    }
}

#[cold]
fn pad_block(bytes: &[u8]) -> [u8; BLOCK_BYTES] {
    let mut block = [0; BLOCK_BYTES];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}

/// Returns the quarters of a block in their original order, from the results of unpacking its low and high lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn split_quarters([low, high]: [__m256i; 2]) -> [__m128i; 4] {
    let ([first, third], [second, fourth]): ([_; 2], [_; 2]) = (cast(low), cast(high));
    [first, second, third, fourth]
}

/// Converts the UTF-8 text `source[..length]`. Returns the number of units, or 0 if the text is invalid.
///
/// # Safety
///
/// `target` must be valid for writing `length + PADDING` units.
#[target_feature(enable = "avx2,popcnt")]
pub unsafe fn convert_to_utf16(source: &[u8], length: usize, target: *mut u16) -> usize {
    let splat = |byte: u8| _mm256_set1_epi8(byte as i8);
    let is_at_least = |bytes, limit| _mm256_cmpeq_epi8(_mm256_max_epu8(bytes, splat(limit)), bytes);
    let (and, or) = (|a, b| _mm256_and_si256(a, b), |a, b| _mm256_or_si256(a, b));
    let (mut previous, mut errors, mut offset, mut count) = (splat(0), splat(0), 0, 0);
    // At least one zero follows the text, at which a truncated sequence fails.
    while offset <= length {
        let bytes = load_block(source, offset, length);
        let preceding = _mm256_permute2x128_si256::<0x21>(previous, bytes);
        let before1 = _mm256_alignr_epi8::<15>(bytes, preceding);
        let before2 = _mm256_alignr_epi8::<14>(bytes, preceding);
        let is_third = is_at_least(before2, 0xe0);
        let is_fourth = is_at_least(_mm256_alignr_epi8::<13>(bytes, preceding), 0xf0);
        let is_continuation = _mm256_cmpgt_epi8(splat(0xc0), bytes);
        let must_continue = or(is_at_least(before1, 0xc0), or(is_third, is_fourth));
        errors = or(errors, _mm256_xor_si256(is_continuation, must_continue));
        errors = or(errors, or(is_at_least(bytes, 0xf5), _mm256_cmpeq_epi8(and(bytes, splat(0xfe)), splat(0xc0))));
        // Four lead bytes allow only the continuation bytes on one side of a limit. The others would encode an overlong
        // form, a surrogate or a code point above U+10FFFF.
        for (limit, lead_if_below, lead_otherwise) in [(0xa0, 0xe0, 0xed), (0x90, 0xf0, 0xf4)] {
            let invalid_lead =
                _mm256_blendv_epi8(splat(lead_otherwise), splat(lead_if_below), _mm256_cmpgt_epi8(splat(limit), bytes));
            errors = or(errors, _mm256_cmpeq_epi8(before1, invalid_lead));
        }

        // Each lane computes the unit of a sequence that ends at its byte.
        let low_bytes =
            or(and(bytes, splat(0x7f)), and(_mm256_slli_epi16::<6>(and(before1, splat(3))), is_continuation));
        let middle_bits = and(_mm256_srli_epi16::<2>(before1), and(is_continuation, splat(0x0f)));
        let high_bytes = or(middle_bits, and(_mm256_slli_epi16::<4>(before2), and(is_third, splat(0xf0))));
        let mut halves = [_mm256_unpacklo_epi8(low_bytes, high_bytes), _mm256_unpackhi_epi8(low_bytes, high_bytes)];
        // The third and fourth bytes of a four-byte sequence give the two surrogates.
        let is_high = is_at_least(before2, 0xf0);
        if _mm256_movemask_epi8(or(is_high, is_fourth)) != 0 {
            let widen = |mask| [_mm256_unpacklo_epi8(mask, mask), _mm256_unpackhi_epi8(mask, mask)];
            for ((units, is_high), is_low) in halves.iter_mut().zip(widen(is_high)).zip(widen(is_fourth)) {
                let high = _mm256_add_epi16(_mm256_srli_epi16::<4>(*units), splat_unit(0xd7c0));
                *units = or(_mm256_blendv_epi8(*units, high, is_high), and(is_low, splat_unit(0xdc00)));
            }
        }
        let unit_mask = !_mm256_movemask_epi8(or(is_at_least(bytes, 0xc0), is_at_least(before1, 0xe0)));
        for (units, mask) in split_quarters(halves).into_iter().zip(unit_mask.to_le_bytes()) {
            let packed = _mm_shuffle_epi8(units, cast(UNIT_SHUFFLES[usize::from(mask)]));
            // SAFETY: `count` is at most the number of preceding bytes, so the store ends by `length + 32` units.
            unsafe { _mm_storeu_si128(target.add(count).cast(), packed) };
            count += mask.count_ones() as usize;
        }
        (previous, offset) = (bytes, offset + BLOCK_BYTES);
    }
    if _mm256_movemask_epi8(errors) == 0 { count - (offset - length) } else { 0 }
}

/// Converts the UTF-8 `text`. Returns the number of bytes, or 0 if the text is invalid or is not Latin-1.
///
/// It is used for long text too, because simdutf is several times slower on text with frequent accents.
///
/// # Safety
///
/// `target` must be valid for writing `text.len() + PADDING` bytes.
#[target_feature(enable = "avx2,popcnt")]
pub unsafe fn convert_to_latin1(text: &[u8], target: *mut u8) -> usize {
    let splat = |byte: u8| _mm256_set1_epi8(byte as i8);
    let is_lead = |bytes| _mm256_cmpeq_epi8(_mm256_and_si256(bytes, splat(0xfe)), splat(0xc2));
    let (mut previous, mut offset, mut count) = (splat(0), 0, 0);
    // At least one zero follows the text, at which a truncated sequence fails.
    while offset <= text.len() {
        let bytes = load_block(text, offset, text.len());
        let before = _mm256_alignr_epi8::<15>(bytes, _mm256_permute2x128_si256::<0x21>(previous, bytes));
        let (lead_mask, is_continuation) =
            (_mm256_movemask_epi8(is_lead(bytes)), _mm256_cmpgt_epi8(splat(0xc0), bytes));
        let other_mask = _mm256_movemask_epi8(_mm256_andnot_si256(is_continuation, bytes)) & !lead_mask;
        if other_mask | _mm256_movemask_epi8(_mm256_xor_si256(is_continuation, is_lead(before))) != 0 {
            return 0;
        }
        // The low bit of a lead byte is bit 6 of its character.
        let lead_bits =
            _mm256_and_si256(_mm256_slli_epi16::<6>(before), _mm256_and_si256(is_continuation, splat(0x40)));
        let characters = _mm256_or_si256(bytes, lead_bits);
        let halves = [_mm256_unpacklo_epi8(characters, splat(0)), _mm256_unpackhi_epi8(characters, splat(0))];
        for (units, mask) in split_quarters(halves).into_iter().zip((!lead_mask).to_le_bytes()) {
            let packed = _mm_shuffle_epi8(units, cast(UNIT_SHUFFLES[usize::from(mask)]));
            // SAFETY: `count` is at most the number of preceding bytes, so the store ends by `text.len() + 32` bytes.
            unsafe { _mm_storel_epi64(target.add(count).cast(), _mm_packus_epi16(packed, packed)) };
            count += mask.count_ones() as usize;
        }
        (previous, offset) = (bytes, offset + BLOCK_BYTES);
    }
    count - (offset - text.len())
}

/// Converts the UTF-16 text `source[..length]`. Returns the number of bytes, or 0 if the text has a lone surrogate.
///
/// # Safety
///
/// `target` must be valid for writing `3 * length + PADDING` bytes.
#[target_feature(enable = "avx2,popcnt")]
pub unsafe fn convert_to_utf8(source: &[u16], length: usize, target: *mut u8) -> usize {
    let (and, or) = (|a, b| _mm256_and_si256(a, b), |a, b| _mm256_or_si256(a, b));
    let matches = |units, mask, bits| _mm256_cmpeq_epi16(and(units, splat_unit(mask)), splat_unit(bits));
    let to_continuation = |bits| or(and(bits, splat_unit(0x3f)), splat_unit(0x80));
    if source[..length].last().is_some_and(|unit| (0xd800..0xdc00).contains(unit)) {
        return 0;
    }
    let (mut previous, mut offset, mut count) = (splat_unit(0), 0, 0);
    while offset < length {
        let units = load_block(source, 2 * offset, 2 * length);
        let is_ascii = matches(units, 0xff80, 0);
        let mut is_short = matches(units, 0xf800, 0);
        let first = or(_mm256_srli_epi16::<12>(units), splat_unit(0xe0));
        let mut middle = or(to_continuation(_mm256_srli_epi16::<6>(units)), and(is_short, splat_unit(0x40)));
        let mut last = _mm256_blendv_epi8(to_continuation(units), units, is_ascii);

        // Each surrogate gives two bytes of a four-byte sequence.
        let before = _mm256_alignr_epi8::<14>(units, _mm256_permute2x128_si256::<0x21>(previous, units));
        let (is_surrogate, follows_high) = (matches(units, 0xf800, 0xd800), matches(before, 0xfc00, 0xd800));
        if _mm256_movemask_epi8(or(is_surrogate, follows_high)) != 0 {
            let is_low = matches(units, 0xfc00, 0xdc00);
            if _mm256_movemask_epi8(_mm256_xor_si256(is_low, follows_high)) != 0 {
                return 0;
            }
            let (is_high, high_bits) =
                (_mm256_xor_si256(is_surrogate, is_low), _mm256_sub_epi16(units, splat_unit(0xd7c0)));
            let third = or(_mm256_slli_epi16::<4>(and(before, splat_unit(3))), and(middle, splat_unit(0x8f)));
            middle = _mm256_blendv_epi8(middle, or(_mm256_srli_epi16::<8>(high_bits), splat_unit(0xf0)), is_high);
            middle = _mm256_blendv_epi8(middle, third, is_low);
            last = _mm256_blendv_epi8(last, to_continuation(_mm256_srli_epi16::<2>(high_bits)), is_high);
            is_short = or(is_short, is_surrogate);
        }

        let leading = or(first, _mm256_slli_epi16::<8>(middle));
        let halves = [_mm256_unpacklo_epi16(leading, last), _mm256_unpackhi_epi16(leading, last)];
        let length_mask = _mm256_movemask_epi8(or(is_ascii, _mm256_slli_epi16::<8>(is_short)));
        for (sequences, mask) in split_quarters(halves).into_iter().zip(length_mask.to_le_bytes()) {
            let packed = _mm_shuffle_epi8(sequences, cast(SEQUENCE_SHUFFLES[usize::from(mask)]));
            // SAFETY: `count` is at most three times the preceding units, so the store ends by `3 * length + 28` bytes.
            unsafe { _mm_storeu_si128(target.add(count).cast(), packed) };
            count += 12 - mask.count_ones() as usize;
        }
        (previous, offset) = (units, offset + BLOCK_BYTES / 2);
    }
    count - (offset - length)
}

#[inline]
#[target_feature(enable = "avx2")]
fn splat_unit(unit: u16) -> __m256i {
    _mm256_set1_epi16(unit as i16)
}

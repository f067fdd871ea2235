//! The memory of an [`Output`]: its own buffer, or a JavaScript buffer in which the result then needs no copy.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

/// The output buffer of the encoders. Short values are written as fixed-size words, so the bytes after the output are
/// overwritten too.
#[derive(Debug)]
pub struct Output {
    /// Points to `capacity` initialized bytes, which are in `target` if it is set, and otherwise all of `buffer`.
    base: NonNull<u8>,
    capacity: usize,
    length: usize,
    buffer: Vec<u8>,
    target: Option<NonNull<[u8]>>,
    /// The range of `target` that holds a large value of the message. It is never written. Empty if there is none.
    value: Range<usize>,
}

impl Default for Output {
    fn default() -> Self {
        Self { base: NonNull::dangling(), capacity: 0, length: 0, buffer: Vec::new(), target: None, value: 0..0 }
    }
}

impl Output {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: `length` never exceeds `capacity`.
        unsafe { std::slice::from_raw_parts(self.base.as_ptr(), self.length) }
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        if !self.value.is_empty() {
            self.move_to_buffer(0);
        }
        let length = self.length.min(length);
        self.erase_from(length);
        self.length = length;
    }

    /// Sets the length to 0, releases the target, and frees a buffer that is larger than `MAX_RETAINED_BYTES`.
    #[inline]
    pub fn clear(&mut self) {
        const MAX_RETAINED_BYTES: usize = 4 << 20;
        if self.buffer.len() > MAX_RETAINED_BYTES {
            self.buffer = Vec::new();
        }
        self.length = 0;
        self.select_buffer();
    }

    /// Starts an empty output at the start of `target`. The output moves to its own buffer if it outgrows `target`.
    ///
    /// If `value` is not empty, that range of `target` holds a value that the caller may pass to [`Self::put_bytes`].
    /// The preceding output then moves next to the value, and the value is not copied.
    ///
    /// # Safety
    ///
    /// Until the next call of this method or of [`Self::clear`], `target` must be valid whenever the output is used.
    /// Meanwhile, nothing else may write to `target`, or read from it outside `value`.
    #[inline(always)]
    pub unsafe fn begin_in_target(&mut self, target: NonNull<[u8]>, value: Range<usize>) {
        assert!(value.end <= target.len());
        self.capacity = if value.is_empty() { target.len() } else { value.start };
        (self.base, self.length, self.target, self.value) = (target.cast(), 0, Some(target), value);
    }

    /// Zeroes the bytes after the output, if it is in a target. A fixed-size copy may have left a part of an earlier
    /// message there, such as the plaintext of an encrypted field, and JavaScript exposes the whole target.
    #[inline(always)]
    pub fn erase_overrun(&mut self) {
        /// More than any encoder writes after the end of a value.
        const MAX_OVERRUN_BYTES: usize = 128;
        if self.target.is_some() {
            let spare = self.reserve_at_least(0);
            match spare.first_chunk_mut() {
                Some(overrun) => *overrun = [0; MAX_OVERRUN_BYTES],
                None => fill_with_zeros(spare),
            }
        }
    }

    /// Like [`Self::erase_overrun`], and also zeroes the discarded output from `offset` on, unless it includes `value`.
    fn erase_from(&mut self, offset: usize) {
        self.erase_overrun();
        if self.target.is_some() && self.value.is_empty() {
            self.get_placeholder(offset, self.length - offset).fill(0);
        }
    }

    /// Moves the output to its own buffer, if it is in a target.
    #[inline]
    pub fn release_target(&mut self) {
        if self.target.is_some() {
            self.move_to_buffer(0);
        }
    }

    /// Returns the offset of the output in its target, or `None` if the output is in its own buffer.
    #[inline(always)]
    pub fn get_target_offset(&self) -> Option<usize> {
        self.target.map(|target| self.base.addr().get() - target.addr().get())
    }

    /// Returns `count` writable bytes after the output. [`Self::advance`] adds them to the output.
    #[inline(always)]
    pub fn reserve_spare(&mut self, count: usize) -> &mut [u8] {
        if count > self.capacity - self.length {
            self.move_to_buffer(count);
        }
        // SAFETY: the range is within `capacity`. It is outside `value`, which starts at `capacity` or ends by `length`.
        unsafe { std::slice::from_raw_parts_mut(self.base.as_ptr().add(self.length), count) }
    }

    /// Like [`Self::reserve_spare`], and returns all writable bytes, of which there are at least `count`.
    #[inline(always)]
    pub fn reserve_at_least(&mut self, count: usize) -> &mut [u8] {
        self.reserve_spare(count);
        self.reserve_spare(self.capacity - self.length)
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        assert!(count <= self.capacity - self.length);
        self.length += count;
    }

    /// Calls `write` with `N` writable bytes after the output, and appends the number of bytes that it returns.
    #[inline(always)]
    pub fn put_with<const N: usize>(&mut self, write: impl FnOnce(&mut [u8; N]) -> usize) {
        let count = write(self.reserve_spare(N).first_chunk_mut().expect("N bytes were reserved"));
        assert!(count <= N);
        self.length += count;
    }

    #[inline]
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        if bytes.len() > self.capacity - self.length && self.try_append_in_place(bytes) {
            return;
        }
        self.reserve_spare(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    /// Appends `bytes` without copying them, if they are the value in the target that the output has not reached.
    #[cold]
    fn try_append_in_place(&mut self, bytes: &[u8]) -> bool {
        let Some(target) = self.target else { return false };
        let is_value =
            bytes.as_ptr().addr() == target.addr().get() + self.value.start && bytes.len() == self.value.len();
        if !is_value || self.get_value_offset().is_some() {
            return false;
        }
        self.erase_overrun();
        let offset = self.value.start - self.length;
        // SAFETY: the output is at the start of `target`, and moves to the range that ends at `value.start`.
        unsafe {
            self.base.copy_to(self.base.add(offset), self.length);
            self.base = self.base.add(offset);
        }
        (self.capacity, self.length) = (target.len() - offset, self.length + bytes.len());
        true
    }

    /// Returns the offset of `value` in the output, if the output contains it.
    fn get_value_offset(&self) -> Option<usize> {
        let offset = self.get_target_offset()?;
        (!self.value.is_empty() && offset + self.length >= self.value.end).then(|| self.value.start - offset)
    }

    /// Returns the `count` bytes of the output at `offset`, which were written as a placeholder or are discarded.
    #[inline(always)]
    pub(super) fn get_placeholder(&mut self, offset: usize, count: usize) -> &mut [u8] {
        assert!(offset <= self.length && count <= self.length - offset);
        // SAFETY: the range is within `length`. The output wrote it, so it is outside `value`.
        unsafe { std::slice::from_raw_parts_mut(self.base.as_ptr().add(offset), count) }
    }

    /// Inserts `count` arbitrary bytes at `offset`, which is not inside a value.
    pub(super) fn insert_gap(&mut self, offset: usize, count: usize) {
        assert!(offset <= self.length);
        if self.get_value_offset().is_some_and(|value_offset| offset <= value_offset) {
            if self.get_target_offset() >= Some(count) {
                // SAFETY: the target has `count` bytes before the output, and the moved bytes precede `value`.
                unsafe {
                    self.base.copy_to(self.base.sub(count), offset);
                    self.base = self.base.sub(count);
                }
                (self.capacity, self.length) = (self.capacity + count, self.length + count);
                return;
            }
            self.move_to_buffer(count);
        }
        self.reserve_spare(count);
        // SAFETY: `count` bytes are reserved after the output, and the moved bytes do not include `value`.
        unsafe { self.base.add(offset).copy_to(self.base.add(offset + count), self.length - offset) };
        self.length += count;
    }

    /// Makes `buffer` hold the output, followed by at least `spare_count` bytes.
    #[cold]
    fn move_to_buffer(&mut self, spare_count: usize) {
        let required = self.length.strict_add(spare_count);
        if required > self.buffer.len() {
            self.buffer.resize(required.strict_add(required / 4 + 4096), 0);
        }
        if self.target.is_some() {
            // SAFETY: the output is in the target, and `buffer` has at least `length` bytes.
            unsafe { self.base.as_ptr().copy_to_nonoverlapping(self.buffer.as_mut_ptr(), self.length) };
            self.erase_from(0);
        }
        self.select_buffer();
    }

    #[inline(always)]
    fn select_buffer(&mut self) {
        self.base = NonNull::new(self.buffer.as_mut_ptr()).expect("a Vec has a non-null pointer");
        (self.capacity, self.target, self.value) = (self.buffer.len(), None, 0..0);
    }
}

/// A separate function, so that the compiler does not turn a neighbouring fixed-size fill into the same call.
#[cold]
#[inline(never)]
fn fill_with_zeros(bytes: &mut [u8]) {
    bytes.fill(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes nested length-delimited values, of which one is `value`.
    fn write_random_message(random: &mut fastrand::Rng, output: &mut Output, value: &mut Option<&[u8]>, depth: u32) {
        for _ in 0..random.usize(..5) {
            match random.u8(..4) {
                0 if depth < 4 => {
                    let start = output.begin_delimited();
                    write_random_message(random, output, value, depth + 1);
                    output.end_delimited(start, 0);
                }
                1 => output.put_bytes(value.take().unwrap_or_default()),
                2 => output.put_varint(random.u64(..) >> random.u32(..64)),
                _ => output.put_bytes(&vec![random.u8(..); random.usize(..40)]),
            }
        }
    }

    #[test]
    fn output_in_a_target_equals_output_in_the_buffer() {
        let mut in_place_count = 0;
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (head, value_length, tail) = (random.usize(..120), 200 * random.usize(..2), random.usize(..120));
            let original: Vec<u8> = (0..head + value_length + tail).map(|_| random.u8(..)).collect();
            let (mut memory, range) = (original.clone(), head..head + value_length);
            let (mut expected, mut actual) = (Output::default(), Output::default());
            write_random_message(&mut random.clone(), &mut expected, &mut Some(&original[range.clone()]), 0);

            let target = NonNull::from(&mut memory[..]);
            // SAFETY: `memory` outlives `actual`, and only `range` is read while `actual` is in use.
            let value = unsafe {
                actual.begin_in_target(target, range.clone());
                std::slice::from_raw_parts(target.cast::<u8>().as_ptr().add(head), value_length)
            };
            write_random_message(&mut random, &mut actual, &mut Some(value), 0);
            assert_eq!(actual.as_slice(), expected.as_slice(), "seed {seed}");
            in_place_count += usize::from(actual.get_value_offset().is_some());
            if let Some(offset) = actual.get_target_offset() {
                assert_eq!(&memory[offset..][..expected.len()], expected.as_slice(), "seed {seed}");
            }
            assert_eq!(memory[range.clone()], original[range], "seed {seed}");
        }
        assert!(in_place_count > 100, "only {in_place_count} values were appended in place");
    }
}

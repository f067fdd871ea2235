//! The constants and structures that Rust and JavaScript share.
//!
//! The addon's build script includes this file by path, so the file must not import from its crate.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};

/// Declares modules of integer constants, and lists them in `SHARED_CONSTANTS`. For each file that `build.rs` includes,
/// `slot_tag::CACHED_KEY` becomes the const enum member `SlotTag.CachedKey` in `js/native/generated/layout.ts`.
#[macro_export]
macro_rules! shared_constants {
    ($($(#[$group_doc:meta])* $group:ident { $($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)* })*) => {
        $($(#[$group_doc])* pub mod $group {
            #[allow(unused_imports)]
            use super::*;
            $($(#[$doc])* pub const $name: $type = $value;)*
        })*

        #[allow(dead_code)]
        pub const SHARED_CONSTANTS: &[(&str, &[(&str, i32)])] =
            &[$((stringify!($group), &[$((stringify!($name), $group::$name as i32)),*])),*];
    };
}

shared_constants! {
    /// Values of a slot's `hi` word that are not a length or a count. Read as a double, each one is a NaN.
    slot_tag {
        NULL: i32 = -1;
        /// A 64-bit integer whose bits are in the slot with index `lo`.
        INT64: i32 = -2;
        /// An omitted field that has a default value.
        ABSENT: i32 = -3;
        /// A map key in the key cache: `hi` is this value minus the cache index.
        CACHED_KEY: i32 = -4;
    }

    /// The `lo` word of a decoded string: the chunk index, followed by `OFFSET_BITS` bits of offset in that chunk.
    chunk_layout {
        OFFSET_BITS: u32 = 10;
        OFFSET_MASK: u32 = (1 << OFFSET_BITS) - 1;
    }

    /// The top two bits of `lo` for a string or bytes to encode. With neither bit, `lo` is a string buffer offset.
    storage_flag {
        /// The other bits are the byte offset in the tape of bytes or of an ASCII string.
        TAPE: u32 = 1 << 31;
        /// The other bits are the byte offset in the tape of a UTF-8 string.
        TAPE_UTF8: u32 = 1 << 30;
        /// The other bits are an index in the array of large values.
        LARGE_VALUE: u32 = TAPE | TAPE_UTF8;
    }

    capacity {
        /// Messages in one native call. The root value of job `n` is in slot `n`.
        MAX_JOBS: usize = 64;
        KEY_CACHE_ENTRIES: usize = 1024;
    }

    threshold {
        /// From this length, decoded bytes get their own Buffer, which costs more than copying a shorter value twice.
        LARGE_BYTES: usize = 16384;
        /// From this many UTF-16 units, `utf8Write` converts a string faster than the string buffer does.
        LARGE_STRING_UNITS: usize = 256;
        /// From this length, Node.js stores a decoded ASCII string outside the V8 heap.
        EXTERNAL_STRING_BYTES: usize = 1_000_000;
        /// Up to this count, one native call for each chunk costs less than one callback with all chunks.
        MAX_FETCHED_CHUNKS: usize = 3;
    }

    /// Values of [`Job::status`]. A decoding job that succeeds has its message type index as its status.
    job_status {
        OK: i32 = 0;
        FAILED: i32 = -1;
        /// Validation failed, and the tape holds the invalid value.
        INVALID: i32 = -2;
    }

    /// Values of [`Header::output_offset`] for an output that JavaScript must copy out of Rust's buffer.
    output_offset {
        /// The output exceeds the slab's free space.
        OVERFLOW: i32 = -1;
        /// The output must not share a buffer with other results.
        PRIVATE: i32 = -2;
    }

    /// Indexes in the control block, in 32-bit words.
    control_word {
        JOB_COUNT: usize = offset_of!(Header, job_count) / 4;
        ARGUMENT_COUNT: usize = offset_of!(Header, argument_count) / 4;
        STRING_BUFFER_LENGTH: usize = offset_of!(Header, string_buffer_length) / 4;
        IS_ONE_BYTE: usize = offset_of!(Header, is_one_byte) / 4;
        CHUNK_COUNT: usize = offset_of!(Header, chunk_count) / 4;
        CHUNK_INDEX: usize = offset_of!(Header, chunk_index) / 4;
        OUTPUT_LENGTH: usize = offset_of!(Header, output_length) / 4;
        OUTPUT_OFFSET: usize = offset_of!(Header, output_offset) / 4;
        SLOT_COUNT: usize = offset_of!(Header, slot_count) / 4;
        MARGIN_BYTES: usize = offset_of!(Header, margin_bytes) / 4;
        FIRST_JOB: usize = offset_of!(ControlBlock, jobs) / 4;
        COUNT: usize = size_of::<ControlBlock>() / 4;
    }

    /// Indexes in a [`Job`], in 32-bit words.
    job_word {
        PLAN_HANDLE: usize = offset_of!(Job, plan_handle) / 4;
        STATUS: usize = offset_of!(Job, status) / 4;
        START: usize = offset_of!(Job, start) / 4;
        END: usize = offset_of!(Job, end) / 4;
        COUNT: usize = size_of::<Job>() / 4;
    }
}

/// The parameters and results of a native call, in memory that JavaScript allocates.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ControlBlock {
    pub header: Header,
    pub jobs: [Job; capacity::MAX_JOBS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub job_count: u32,
    /// Decoding: 1 if the message is passed as an argument, otherwise 0. Encoding: the number of large values.
    pub argument_count: u32,
    /// Encoding: the length of the string buffer in UTF-16 units.
    pub string_buffer_length: u32,
    /// Encoding: 1 if the string buffer is known to have only Latin-1 characters, otherwise 0.
    pub is_one_byte: u32,
    /// Decoding result: the number of string chunks.
    pub chunk_count: u32,
    /// The string chunk that JavaScript requests next.
    pub chunk_index: u32,
    /// Result: the length of the encoded frames, or of the decoded short `bytes` values.
    pub output_length: u32,
    /// Result: the offset of the output in the slab, or a constant of [`output_offset`](self::output_offset).
    pub output_offset: i32,
    /// Encoding: the number of slots in use.
    pub slot_count: u32,
    /// Encoding: the free bytes on each side of the first large value, in which the rest of the output may be written.
    /// Rust sets it to 0 unless the output is in that buffer, in which case `output_offset` refers to it.
    pub margin_bytes: u32,
}

/// One message of a native call.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Job {
    pub plan_handle: u32,
    /// Result: see [`job_status`].
    pub status: i32,
    /// Decoding: the byte range of the body in the input. Encoding result: the byte range of the frame in the output.
    pub start: u32,
    pub end: u32,
}

//! Glue's compression.

use std::cell::RefCell;

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::check_size;
use crate::error::CodecError;
use crate::options::Limits;
use crate::tape::Output;

// Reused, because initializing a zlib state costs more than processing a small message.
thread_local! {
    static DEFLATER: RefCell<Compress> = RefCell::new(Compress::new(Compression::default(), true));
    static INFLATER: RefCell<Decompress> = RefCell::new(Decompress::new(true));
}

/// Replaces the output from `start` on with its zlib stream.
#[inline(never)]
pub fn deflate(output: &mut Output, start: usize) {
    let body = &output.as_slice()[start..];
    let mut stream = Vec::new();
    DEFLATER.with_borrow_mut(|deflater| {
        deflater.reset();
        loop {
            stream.reserve(body.len() / 2 + 256);
            let rest = &body[deflater.total_in() as usize..];
            let status = deflater.compress_vec(rest, &mut stream, FlushCompress::Finish);
            if status.expect("a deflater that was reset accepts any input") == Status::StreamEnd {
                break;
            }
        }
    });
    output.truncate(start);
    output.put_bytes(&stream);
}

/// Decompresses up to 10 bytes of `stream`, enough for a varint. [`inflate`] reports any corruption.
pub fn inflate_prefix(stream: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(10);
    INFLATER.with_borrow_mut(|inflater| {
        inflater.reset(true);
        inflater.decompress_vec(stream, &mut bytes, FlushDecompress::None).ok();
    });
    bytes
}

pub fn inflate(payload: &[u8], start: usize, limits: &Limits) -> Result<Vec<u8>, CodecError> {
    let stream = &payload[start..];
    let mut body = Vec::new();
    INFLATER.with_borrow_mut(|inflater| {
        inflater.reset(true);
        loop {
            let capacity = body.len().max(4 * stream.len() + 256);
            body.reserve_exact(capacity.min(limits.message_bytes + 1 - body.len()));
            let status =
                inflater.decompress_vec(&stream[inflater.total_in() as usize..], &mut body, FlushDecompress::None);
            let offset = start + inflater.total_in() as usize;
            check_size(body.len(), limits, offset)?;
            match status {
                Ok(Status::StreamEnd) if offset == payload.len() => return Ok(body),
                Ok(Status::StreamEnd) => {
                    let message = format!("{} trailing bytes follow the zlib stream", payload.len() - offset);
                    return Err(CodecError::new_malformed(message, offset));
                }
                Ok(_) if body.len() == body.capacity() => {}
                Ok(_) => return Err(CodecError::new_malformed("unexpected end of input in the zlib stream", offset)),
                Err(_) => return Err(CodecError::new_malformed("the zlib stream is corrupt", offset)),
            }
        }
    })
}

//! The native calls that encode and decode messages, and their state for one JavaScript thread.

mod encode;

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use napi::bindgen_prelude::{Env, Error, Result, Uint8Array, Unknown};
use napi_derive::napi;

use self::encode::{EncodeFirstJob, EncodeJobs};
use crate::memory::ExternalMemory;
use crate::raw::{self, Call, Callback, FfiError, SharedMemory, Value};
use crate::schema::{NativeSchema, from_js, to_napi_error};
use schemawire_codec::envelope::{BodyReader, FrameWriter};
use schemawire_codec::error::{CodecError, SchemaError};
use schemawire_codec::options::Limits;
use schemawire_codec::tape::layout::threshold::{EXTERNAL_STRING_BYTES, MAX_FETCHED_CHUNKS};
use schemawire_codec::tape::layout::{ControlBlock, Header, capacity::MAX_JOBS, job_status, output_offset};
use schemawire_codec::tape::{Output, Slot, StringBuffer, StringChunk, StringPool, TapeWriter};
use schemawire_rules::{RuleReader, RuleWriter};

#[repr(u8)]
pub(super) enum Plan {
    Released,
    Decoder(BodyReader),
    Encoder(FrameWriter),
    /// A plan with rules takes one message in each native call.
    RuleDecoder(Box<RuleReader>),
    RuleEncoder(Box<RuleWriter>),
}

#[derive(Default)]
struct State {
    /// Indexed by plan handle.
    plans: Vec<Plan>,
    free_handles: Vec<u32>,
    control: SharedMemory<ControlBlock>,
    /// Copies of the messages to decode.
    input: SharedMemory<u8>,
    tape: SharedMemory<Slot>,
    slab: Slab,
    string_pool: StringPool,
    string_buffer: StringBuffer,
    output: Output,
    last_error: Option<CodecError>,
    default_limits: Limits,
}

#[napi]
#[derive(Default)]
pub struct CodecBinding {
    state: Rc<RefCell<State>>,
}

/// An encoder or decoder plan. Its handle is reserved until this object is garbage-collected.
#[napi]
pub struct NativePlan {
    state: Rc<RefCell<State>>,
    memory: Option<ExternalMemory>,
    #[napi(readonly)]
    pub handle: u32,
    /// Whether a body must be transformed (decompressed, for example), which excludes it from batch decoding.
    #[napi(readonly)]
    pub needs_transform: bool,
}

impl Drop for NativePlan {
    fn drop(&mut self) {
        // Node.js runs finalizers between native calls. On a runtime that does not, the plan leaks instead of aborting.
        if let Ok(mut state) = self.state.try_borrow_mut() {
            state.plans[self.handle as usize] = Plan::Released;
            state.free_handles.push(self.handle);
        }
    }
}

#[napi]
impl NativePlan {
    /// Frees the plan without waiting for garbage collection. A job with its handle then throws.
    #[napi(catch_unwind)]
    pub fn dispose(&mut self) {
        self.state.borrow_mut().plans[self.handle as usize] = Plan::Released;
        self.memory = None;
    }

    /// Returns the message type index in the envelope at `bytes[start]`, or null if the schema has no such type.
    #[napi(catch_unwind)]
    pub fn read_message_type_index(&self, bytes: &[u8], start: u32) -> Result<Option<u32>> {
        let (state, handle) = (self.state.borrow(), self.handle);
        let decoder = get_decoder(&state.plans, handle)
            .map_err(|_| Error::from_reason(format!("internal error: plan handle {handle} is not a decoder plan")))?;
        Ok(decoder.read_message_type_index(bytes, bytes.len().min(start as usize)).ok().map(|index| index as u32))
    }
}

impl NativePlan {
    /// Calls `callback` with the format's own plan. Returns `None` if that plan is not of type `P`.
    pub(super) fn with_plan<P: Any, T>(&self, callback: impl FnOnce(&P) -> Option<T>) -> Option<T> {
        let state = self.state.borrow();
        let plan: &dyn Any = match &state.plans[self.handle as usize] {
            Plan::Decoder(decoder) => decoder.plan(),
            Plan::Encoder(encoder) => encoder.plan(),
            Plan::RuleDecoder(decoder) => decoder.get_body_reader().plan(),
            Plan::RuleEncoder(encoder) => encoder.get_plan(),
            Plan::Released => return None,
        };
        callback(plan.downcast_ref()?)
    }

    pub(super) fn inspect_plan<T>(&self, callback: impl FnOnce(&Plan) -> T) -> T {
        callback(&self.state.borrow().plans[self.handle as usize])
    }
}

/// The Node-API functions that bypass napi's conversions. Their other parameters are in the control block.
#[napi(object, object_from_js = false)]
pub struct RawFunctions<'env> {
    /// Decodes the jobs onto the tape. Returns the first string chunk if there are few, otherwise all chunks.
    #[napi(ts_type = "(message: Uint8Array | undefined, toArray: <T>(...items: T[]) => T[]) => \
        string | (string | Buffer | bigint)[] | undefined")]
    pub decode_jobs: Unknown<'env>,
    /// Like `decodeJobs`, specialized for one job whose message is in the input buffer.
    #[napi(ts_type = "(message: undefined, toArray: <T>(...items: T[]) => T[]) => \
        string | (string | Buffer | bigint)[] | undefined")]
    pub decode_first_job: Unknown<'env>,
    /// Returns the chunk with index `chunk_index` of the last decoding call.
    #[napi(ts_type = "() => string")]
    pub fetch_chunk: Unknown<'env>,
    /// Writes a frame for each job, and stops at the first job that fails.
    #[napi(ts_type = "(stringBuffer: string, largeValues: Uint8Array[]) => void")]
    pub encode_jobs: Unknown<'env>,
    /// Like `encodeJobs`, specialized for one job with no large values.
    #[napi(ts_type = "(stringBuffer: string) => void")]
    pub encode_first_job: Unknown<'env>,
}

#[napi]
impl CodecBinding {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi(catch_unwind)]
    pub fn create_raw_functions<'env>(&self, env: &'env Env) -> Result<RawFunctions<'env>> {
        Ok(RawFunctions {
            decode_jobs: raw::create_function::<DecodeJobs>(env, &self.state)?,
            decode_first_job: raw::create_function::<DecodeFirstJob>(env, &self.state)?,
            fetch_chunk: raw::create_function::<FetchChunk>(env, &self.state)?,
            encode_jobs: raw::create_function::<EncodeJobs>(env, &self.state)?,
            encode_first_job: raw::create_function::<EncodeFirstJob>(env, &self.state)?,
        })
    }

    #[napi(catch_unwind)]
    pub fn bind_tape(&self, control: Uint8Array, input: Uint8Array, tape: Uint8Array) {
        let state = &mut *self.state.borrow_mut();
        (state.control, state.input) = (SharedMemory::new(control), SharedMemory::new(input));
        state.tape = SharedMemory::new(tape);
        // A short message that needed a larger tape may have filled the pool with default values.
        state.string_pool.release_excess_capacity();
    }

    /// Copies the output that exceeded the slab to `target`. If `is_slab` is true, `target` becomes the slab.
    #[napi(catch_unwind)]
    pub fn drain_output(&self, target: Uint8Array, is_slab: bool) {
        let (state, mut target) = (&mut *self.state.borrow_mut(), SharedMemory::new(target));
        assert!(state.output.get_target_offset().is_none(), "drain_output needs an output in its own buffer");
        let length = state.output.len();
        target.as_mut_slice()[..length].copy_from_slice(state.output.as_slice());
        state.output.clear();
        if is_slab {
            state.slab = Slab { memory: target, used: length.next_multiple_of(8) };
        }
    }

    #[napi(catch_unwind)]
    pub fn drop_slab(&self) {
        self.state.borrow_mut().slab = Slab::default();
    }

    /// Returns the error of the last failed job as the JSON array `[cause, path]`.
    #[napi(catch_unwind)]
    pub fn take_error(&self) -> Result<String> {
        let error = self.state.borrow_mut().last_error.take();
        let error = error.ok_or_else(|| Error::from_reason("internal error: no job has failed"))?;
        Ok(serde_json::to_string(&(error.get_kind(), error.format_path()))?)
    }

    #[napi(catch_unwind)]
    pub fn create_decoder_plan(
        &self,
        env: &Env,
        schema: &NativeSchema,
        reader_schema: Option<&NativeSchema>,
        envelope: String,
        message_type_index: u32,
    ) -> Result<NativePlan> {
        let (reader, envelope) = (reader_schema.map(|reader| &*reader.schema), from_js(envelope)?);
        self.register_plan(env, || {
            BodyReader::new(&*schema.schema, reader, envelope, message_type_index as usize, &schema.options)
                .map(Plan::Decoder)
        })
    }

    #[napi(catch_unwind)]
    pub fn create_encoder_plan(
        &self,
        env: &Env,
        schema: &NativeSchema,
        prefix: &[u8],
        envelope: String,
        message_type_index: u32,
    ) -> Result<NativePlan> {
        let envelope = from_js(envelope)?;
        self.register_plan(env, || {
            FrameWriter::new(&*schema.schema, prefix, envelope, message_type_index as usize, &schema.options)
                .map(Plan::Encoder)
        })
    }

    pub(super) fn register_plan(
        &self,
        env: &Env,
        compile: impl FnOnce() -> std::result::Result<Plan, SchemaError>,
    ) -> Result<NativePlan> {
        let (plan, memory) = ExternalMemory::measure(env, || compile().map_err(to_napi_error))?;
        let state = &mut *self.state.borrow_mut();
        let handle = state.free_handles.pop().unwrap_or_else(|| {
            state.plans.push(Plan::Released);
            state.plans.len() as u32 - 1
        });
        let needs_transform = matches!(&plan, Plan::RuleDecoder(_))
            || matches!(&plan, Plan::Decoder(decoder) if decoder.needs_transform());
        state.plans[handle as usize] = plan;
        Ok(NativePlan { state: Rc::clone(&self.state), memory: Some(memory), handle, needs_transform })
    }
}

#[inline(always)]
fn get_decoder(plans: &[Plan], handle: u32) -> raw::Result<&BodyReader> {
    match plans.get(handle as usize) {
        Some(Plan::Decoder(decoder)) => Ok(decoder),
        _ => Err(FfiError),
    }
}

/// The buffer of which small results are views.
#[derive(Default)]
struct Slab {
    memory: SharedMemory<u8>,
    used: usize,
}

impl Slab {
    /// Appends `output` and stores its range in `header`. Returns false if `output` exceeds the free space.
    #[inline(always)]
    fn try_append(&mut self, output: &[u8], header: &mut Header) -> bool {
        header.output_length = output.len() as u32;
        let Some(target) = self.memory.as_mut_slice().get_mut(self.used..self.used + output.len()) else {
            header.output_offset = output_offset::OVERFLOW;
            return false;
        };
        target.copy_from_slice(output);
        self.commit_output(output.len(), header);
        true
    }

    /// Marks the first `length` free bytes as used, and stores their range in `header`.
    #[inline(always)]
    fn commit_output(&mut self, length: usize, header: &mut Header) {
        (header.output_offset, header.output_length) = (self.used as i32, length as u32);
        self.used += length.next_multiple_of(8);
        // A slab is rarely in the CPU cache, and the hardware prefetcher keeps up only with short messages.
        if length > 128 {
            self.get_free_space().iter().take(length.min(2048) + 64).step_by(64).for_each(raw::prefetch);
        }
    }

    #[inline(always)]
    fn get_free_space(&mut self) -> &mut [u8] {
        self.memory.as_mut_slice().get_mut(self.used..).unwrap_or_default()
    }
}

/// See [`RawFunctions::decode_jobs`].
struct DecodeJobs;

impl Callback for DecodeJobs {
    type State = RefCell<State>;

    #[inline(always)]
    fn call<'call>(state: &Self::State, call: &Call<'call>) -> raw::Result<Value<'call>> {
        let state = &mut *state.borrow_mut();
        match state.control.as_mut_slice()[0].header {
            Header { argument_count: 0, job_count, .. } => decode_jobs(state, call, None, job_count as usize),
            _ => decode_argument(state, call),
        }
    }
}

/// See [`RawFunctions::decode_first_job`].
struct DecodeFirstJob;

impl Callback for DecodeFirstJob {
    type State = RefCell<State>;

    #[inline(always)]
    fn call<'call>(state: &Self::State, call: &Call<'call>) -> raw::Result<Value<'call>> {
        decode_jobs_inline::<false>(&mut state.borrow_mut(), call, None, 1)
    }
}

#[inline(never)]
fn decode_jobs<'call>(
    state: &mut State,
    call: &Call<'call>,
    message: Option<&[u8]>,
    job_count: usize,
) -> raw::Result<Value<'call>> {
    decode_jobs_inline::<false>(state, call, message, job_count)
}

#[inline(never)]
fn decode_with_rules<'call>(state: &mut State, call: &Call<'call>, body: &[u8]) -> raw::Result<Value<'call>> {
    decode_jobs_inline::<true>(state, call, Some(body), 1)
}

/// Decodes a message that JavaScript passed as an argument, because it is large or needs a transform.
#[inline(never)]
fn decode_argument<'call>(state: &mut State, call: &Call<'call>) -> raw::Result<Value<'call>> {
    let message = call.get_bytes(call.get_argument::<0>()).ok_or(FfiError)?;
    let ControlBlock { header, jobs: [job, ..] } = &mut state.control.as_mut_slice()[0];
    let start = message.len().min(job.start as usize);
    let (body, has_rules) = match state.plans.get(job.plan_handle as usize) {
        Some(Plan::RuleDecoder(decoder)) => (Some(decoder.transform_body(&message[start..])), true),
        Some(Plan::Decoder(decoder)) => {
            (decoder.needs_transform().then(|| decoder.transform_body(message, start).map(Cow::Owned)), false)
        }
        _ => return Err(FfiError),
    };
    let chunks = match body {
        None => decode_jobs(state, call, Some(message), 1),
        Some(Ok(body)) => {
            (job.start, job.end) = (0, body.len() as u32);
            if has_rules { decode_with_rules(state, call, &body) } else { decode_jobs(state, call, Some(&body), 1) }
        }
        Some(Err(error)) => {
            (job.status, state.last_error) = (job_status::FAILED, Some(error));
            (header.chunk_count, header.output_length) = (0, 0);
            Ok(Value::UNDEFINED)
        }
    };
    state.string_pool.release_excess_capacity();
    chunks
}

#[inline(always)]
fn decode_jobs_inline<'call, const HAS_RULES: bool>(
    state: &mut State,
    call: &Call<'call>,
    message: Option<&[u8]>,
    job_count: usize,
) -> raw::Result<Value<'call>> {
    let State { plans, control, input, tape, slab, string_pool: pool, output, last_error, default_limits, .. } = state;
    let ControlBlock { header, jobs } = &mut control.as_mut_slice()[0];
    let input = message.unwrap_or(input.as_mut_slice());
    pool.clear();

    let mut writer = TapeWriter::new(tape.as_mut_slice(), MAX_JOBS, pool, default_limits);
    for (index, job) in jobs.iter_mut().take(job_count).enumerate() {
        let range = job.start.min(job.end) as usize..job.end as usize;
        let result = match plans.get(job.plan_handle as usize) {
            Some(Plan::RuleDecoder(decoder)) if HAS_RULES => decoder.decode_body(input, range, &mut writer),
            Some(Plan::Decoder(decoder)) if !HAS_RULES => decoder.decode_body(input, range, &mut writer),
            _ => return Err(FfiError),
        };
        (job.status, writer.slots[index]) = match result {
            Ok((message_type_index, slot)) => (message_type_index as i32, slot),
            Err(error) => {
                *last_error = Some(error);
                writer.invalid_value.take().map_or((job_status::FAILED, Slot::NULL), |slot| (job_status::INVALID, slot))
            }
        };
    }

    header.output_length = 0;
    let blobs = pool.get_blobs();
    // A rule may have decrypted the bytes, and every result in a slab exposes the whole slab.
    if !blobs.is_empty() && (HAS_RULES || !slab.try_append(blobs, header)) {
        header.output_length = blobs.len() as u32;
        header.output_offset = if HAS_RULES { output_offset::PRIVATE } else { output_offset::OVERFLOW };
        output.clear();
        output.put_bytes(blobs);
    }
    let chunk_count = pool.chunk_count();
    header.chunk_count = chunk_count as u32;
    match chunk_count {
        0 => Ok(Value::UNDEFINED),
        1 => call.create_chunk(pool.get_only_chunk(input)),
        ..=MAX_FETCHED_CHUNKS if message.is_none() => {
            pool.finish_chunks();
            call.create_chunk(pool.get_chunk(0, input))
        }
        _ => create_chunk_array(call, pool, input),
    }
}

/// A very long ASCII chunk of the message argument is returned as the bigint `start << 32 | end`. Node.js can store
/// such a string outside the V8 heap, which is several times as fast as creating it through Node-API.
#[inline(never)]
fn create_chunk_array<'call>(call: &Call<'call>, pool: &mut StringPool, input: &[u8]) -> raw::Result<Value<'call>> {
    let get_range_in_message = |text: &[u8]| {
        let message = call.get_bytes(call.get_argument::<0>())?.as_ptr_range();
        let start = message.contains(&text.as_ptr()).then(|| text.as_ptr().addr() - message.start.addr())?;
        Some((start as u64) << 32 | (start + text.len()) as u64)
    };
    pool.finish_chunks();
    let values = (0..pool.chunk_count()).map(|index| match pool.get_chunk(index, input) {
        StringChunk::OneByte(text)
            if text.len() >= EXTERNAL_STRING_BYTES
                && let Some(range) = get_range_in_message(text) =>
        {
            call.create_bigint(range)
        }
        chunk => call.create_chunk(chunk),
    });
    call.create_array(call.get_argument::<1>(), values)
}

/// See [`RawFunctions::fetch_chunk`].
struct FetchChunk;

impl Callback for FetchChunk {
    type State = RefCell<State>;

    fn call<'call>(state: &Self::State, call: &Call<'call>) -> raw::Result<Value<'call>> {
        let State { control, input, string_pool, .. } = &mut *state.borrow_mut();
        let index = control.as_mut_slice()[0].header.chunk_index as usize;
        call.create_chunk(string_pool.get_chunk(index, input.as_mut_slice()))
    }
}

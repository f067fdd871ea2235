//! Bounds the memory of a JSONata evaluation. The library has no such limit, so the global allocator reports to this
//! module, which cancels the evaluation.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use jsonata_core::evaluator::CancelToken;

pub const MAX_BYTES: isize = 512 << 20;

/// While this is zero, [`count_allocated_bytes`] skips the thread-local access.
static ACTIVE_LIMIT_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static NET_BYTES: Cell<isize> = const { Cell::new(0) };
    /// The token of the running evaluation. Registering a destructor could allocate, so the variable has none.
    static TOKEN: ManuallyDrop<RefCell<Option<CancelToken>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// The global allocator calls this with each `change` of the allocated size. It neither allocates nor panics.
#[inline(always)]
pub fn count_allocated_bytes(change: isize) {
    if ACTIVE_LIMIT_COUNT.load(Relaxed) != 0 {
        charge_bytes(change);
    }
}

#[inline(never)]
fn charge_bytes(change: isize) {
    NET_BYTES.set(NET_BYTES.get().wrapping_add(change));
    if is_exceeded() {
        TOKEN.with(|token| token.try_borrow().map(|token| token.iter().for_each(CancelToken::cancel)).ok());
    }
}

pub fn is_exceeded() -> bool {
    NET_BYTES.get() > MAX_BYTES
}

/// While this value exists, its `token` is cancelled if the thread's allocations grow by more than [`MAX_BYTES`].
pub struct MemoryLimit {
    pub token: CancelToken,
}

impl MemoryLimit {
    pub fn start_tracking() -> Self {
        let token = CancelToken::new();
        TOKEN.with(|current| current.replace(Some(token.clone())));
        NET_BYTES.set(0);
        ACTIVE_LIMIT_COUNT.fetch_add(1, Relaxed);
        Self { token }
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        ACTIVE_LIMIT_COUNT.fetch_sub(1, Relaxed);
        TOKEN.with(|current| current.take());
    }
}

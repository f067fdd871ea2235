//! Caches the results of matching patterns against short texts that recur between messages, such as property names.

use std::cell::RefCell;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::budget;
use super::pattern::Pattern;

const ENTRY_COUNT: usize = 512;
/// An entry then fills one cache line.
const MAX_TEXT_BYTES: usize = 54;

#[derive(Clone, Copy)]
struct Entry {
    /// 0 in an unused entry.
    pattern_id: u64,
    text: [u8; MAX_TEXT_BYTES],
    length: u8,
    is_match: bool,
}

thread_local! {
    /// A direct-mapped cache, which is allocated on first use.
    static ENTRIES: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// Like [`budget::match_pattern`]. A backtracking pattern is not cached, so that its steps always count.
pub fn match_recurring_text(pattern: &Pattern, text: &str) -> bool {
    if text.len() > MAX_TEXT_BYTES || !pattern.is_linear() {
        return budget::match_pattern(pattern, text);
    }
    ENTRIES.with_borrow_mut(|entries| {
        entries.resize(ENTRY_COUNT, Entry { pattern_id: 0, text: [0; _], length: 0, is_match: false });
        let entry = &mut entries[FxBuildHasher.hash_one((pattern.id, text)) as usize % ENTRY_COUNT];
        if entry.pattern_id != pattern.id || entry.text[..entry.length.into()] != *text.as_bytes() {
            entry.is_match = budget::match_pattern(pattern, text);
            entry.text[..text.len()].copy_from_slice(text.as_bytes());
            (entry.pattern_id, entry.length) = (pattern.id, text.len() as u8);
        }
        entry.is_match
    })
}

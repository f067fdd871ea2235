//! The regular expressions of `pattern` and `patternProperties`: ECMAScript's syntax and semantics on code points, with
//! Java's common extensions.
//!
//! A pattern runs on a `regex-automata` automaton, in linear time, if the automaton is small. Lookarounds,
//! backreferences and large counts run on [`backtrack`], which needs no memory for a count and has a step limit.

mod automaton;
mod backtrack;
mod classes;
mod parse;
mod syntax;

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use automaton::Automaton;
use backtrack::Program;

use crate::error::SchemaError;

/// The number of backtracking steps that each byte of input adds to a step limit.
pub const STEPS_PER_BYTE: usize = 64;

type PatternCache = HashMap<Arc<str>, Weak<Pattern>>;

/// Locks the process-wide index of live patterns. A pattern removes its own entry when its last user drops it.
fn lock_cache() -> MutexGuard<'static, PatternCache> {
    static CACHE: LazyLock<Mutex<PatternCache>> = LazyLock::new(Mutex::default);
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Pattern {
    /// Not 0, and never reused in this process.
    pub id: u64,
    source: Arc<str>,
    engine: Engine,
}

enum Engine {
    Automaton(Automaton),
    Backtracking(Program),
}

impl Pattern {
    fn new(source: &str, engine: Engine) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), source: source.into(), engine }
    }

    /// Compiles `source`, or returns the pattern that another schema in the process already uses.
    pub fn compile(source: &str) -> Result<Arc<Self>, SchemaError> {
        if let Some(pattern) = lock_cache().get(source).and_then(Weak::upgrade) {
            return Ok(pattern);
        }
        let tree = parse::parse_pattern(source).map_err(|error| {
            const MAX_QUOTED_CHARACTERS: usize = 200;
            let quoted: String = source.chars().take(MAX_QUOTED_CHARACTERS).collect();
            SchemaError(format!("the pattern {quoted:?} is not a valid regex: {error}"))
        })?;
        let engine = match Automaton::new(&tree.root, source.len()) {
            Some(automaton) => Engine::Automaton(automaton),
            None => Engine::Backtracking(Program::compile(&tree)),
        };
        let pattern = Arc::new(Self::new(source, engine));
        lock_cache().insert(pattern.source.clone(), Arc::downgrade(&pattern));
        Ok(pattern)
    }

    /// Compiles `source` for the backtracking engine, for comparing the two engines.
    #[doc(hidden)]
    pub fn compile_backtracking(source: &str) -> Option<Self> {
        let tree = parse::parse_pattern(source).ok()?;
        Some(Self::new(source, Engine::Backtracking(Program::compile(&tree))))
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Whether a match takes linear time, and so never reaches a step limit.
    pub fn is_linear(&self) -> bool {
        matches!(self.engine, Engine::Automaton(_))
    }

    /// Returns the pattern in the syntax of the `regex` crate, if the pattern [is linear](Self::is_linear).
    pub fn to_regex_syntax(&self) -> Option<String> {
        if let Engine::Automaton(automaton) = &self.engine { Some(automaton.to_regex_syntax()) } else { None }
    }

    /// Whether the pattern matches anywhere in `text`. Returns `None` if the search uses up `remaining_steps`.
    #[inline]
    pub fn search(&self, text: &str, remaining_steps: &mut usize) -> Option<bool> {
        match &self.engine {
            Engine::Automaton(automaton) => Some(automaton.is_match(text)),
            Engine::Backtracking(program) => program.search(text, remaining_steps),
        }
    }

    /// Searches with a step limit that is linear in the length of `text`, for the fast path.
    #[inline]
    pub fn search_inline(&self, text: &str) -> Option<bool> {
        self.search(text, &mut (STEPS_PER_BYTE * (text.len() + 16) + 2 * self.source.len()))
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        let mut cache = lock_cache();
        // Another thread may have compiled the same source again in the meantime.
        if cache.get(&self.source).is_some_and(|entry| entry.strong_count() == 0) {
            cache.remove(&self.source);
        }
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.source.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_shared_until_its_last_user_drops_it() {
        let source = r"^shared \p{L}{0,100}$";
        let (first, second) = (Pattern::compile(source).unwrap(), Pattern::compile(source).unwrap());
        assert!(Arc::ptr_eq(&first, &second));
        drop(first);
        assert!(lock_cache().contains_key(source));
        drop(second);
        assert!(!lock_cache().contains_key(source));
    }
}

//! A decoder's inline caches: the keys that occur at each schema location, and their orders (layouts).
//!
//! A cached layout is matched without hashing, and JavaScript builds its objects with a generated constructor. Entries
//! are never evicted, so an id on a tape stays valid. The caches stop growing at fixed limits.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::constraints::{ANY, Constraint, Property, PropertyCounts};
use super::key_table::{KeyTable, PACKED_BYTES, PackedText};
use super::plan::Plan;

const MAX_CACHED_KEYS: usize = 4096;
const MAX_KEYS_PER_CACHE: usize = 1024;
const MAX_KEY_LENGTH: usize = 128;
const MAX_LAYOUTS_PER_CACHE: usize = 32;
const MAX_LAYOUT_LENGTH: usize = 4096;
/// The total number of keys in all layouts.
const MAX_LAYOUT_KEYS: usize = 16_384;

/// An index into [`Layouts::caches`]. The first caches correspond to the plan's constraints.
pub type CacheId = u32;
pub type KeyId = u32;
pub type LayoutId = u32;

pub struct InlineCache {
    pub id: CacheId,
    pub constraint: Arc<Constraint>,
    pub items: CacheId,
    pub keys: FxHashMap<Box<[u8]>, KeyId>,
    /// The entries of `keys` whose names are short.
    pub short_keys: KeyTable<(KeyId, CacheId)>,
    pub layouts: FxHashMap<Box<[u64]>, LayoutId>,
    /// The root of the prefix tree of `layouts`, as an index into [`Layouts::branches`].
    root_branch: Option<usize>,
    /// The layout of the last object at this location, which is tried first for the next object.
    pub expected: Cell<LayoutId>,
}

impl InlineCache {
    fn new(id: usize, constraint: Arc<Constraint>) -> Self {
        let id = id as CacheId;
        let (keys, short_keys, layouts, root_branch) = Default::default();
        let expected = Cell::new(Layouts::EMPTY);
        Self { id, items: constraint.items, constraint, keys, short_keys, layouts, root_branch, expected }
    }
}

pub struct Key {
    pub name: Box<str>,
    pub cache: CacheId,
    pub counts: PropertyCounts,
    /// The sequence number of the last object that had this key, for detecting duplicates.
    pub counted_in: Cell<u64>,
}

#[derive(Default)]
pub struct Layout {
    pub keys: Box<[LayoutKey]>,
    /// For each prefix of `keys`, including all of them, an index into [`Layouts::branches`].
    branches: Box<[usize]>,
    pub counts: PropertyCounts,
}

/// The text before one of a layout's values, as `{"id":` or `,"name":`.
pub struct LayoutKey {
    packed: PackedText,
    pub text: Box<[u8]>,
    pub key: KeyId,
    pub cache: CacheId,
    /// A copy from the value's constraint, so that most values are read without it.
    pub unchecked_kinds: u8,
}

impl LayoutKey {
    fn new(is_first: bool, id: KeyId, key: &Key, caches: &[InlineCache]) -> Self {
        let text = format!("{}{}:", if is_first { '{' } else { ',' }, serde_json::Value::from(&*key.name)).into_bytes();
        let unchecked_kinds = caches[key.cache as usize].constraint.unchecked_kinds;
        Self { packed: PackedText::new(&text), text: text.into(), key: id, cache: key.cache, unchecked_kinds }
    }

    /// Returns the length of the text if all of it is at the start of `chunk`.
    #[inline(always)]
    pub fn match_short_text(&self, chunk: &[u8; PACKED_BYTES]) -> Option<usize> {
        let length = self.text.len();
        self.packed.matches_start(length, chunk)?.then_some(length)
    }

    #[inline(always)]
    pub fn is_prefix_of(&self, input: &[u8]) -> bool {
        self.packed.matches_start(self.text.len(), input).unwrap_or_else(|| input.starts_with(&self.text))
    }
}

/// One way in which a prefix of keys continues or ends.
struct Continuation {
    /// The start of the next key's text, or a closing brace. A copy, so that a search reads no layout.
    packed: PackedText,
    length: u32,
    layout: LayoutId,
}

/// New keys and key orders seen in one message. Added to [`Layouts`] only after the message passes validation.
#[derive(Default)]
pub struct PendingLayouts {
    keys: Vec<(CacheId, Box<str>)>,
    layouts: Vec<(CacheId, Box<[u64]>)>,
}

impl PendingLayouts {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.layouts.is_empty()
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

pub struct Layouts {
    pub caches: Vec<InlineCache>,
    pub keys: Vec<Key>,
    pub layouts: Vec<Layout>,
    /// The nodes of the prefix trees. Each lists one layout for each way in which its prefix continues or ends.
    branches: Vec<Vec<Continuation>>,
    declared_keys: usize,
    layout_key_count: usize,
}

impl Layouts {
    /// The layout of `{}`.
    pub const EMPTY: LayoutId = 0;

    pub fn new(plan: &Plan, names: &[String]) -> Self {
        let caches = plan
            .constraints
            .iter()
            .cloned()
            .enumerate()
            .map(|(id, constraint)| InlineCache::new(id, constraint))
            .collect();
        let mut layouts = Self {
            caches,
            keys: Vec::new(),
            layouts: vec![Layout::default()],
            branches: Vec::new(),
            declared_keys: 0,
            layout_key_count: 0,
        };
        for (cache, constraint) in plan.constraints.iter().enumerate() {
            for (&name, &property) in &constraint.properties {
                layouts.add_key(cache, names[name as usize].as_str().into(), property);
            }
        }
        layouts.declared_keys = layouts.keys.len();
        layouts
    }

    fn add_key(&mut self, owner: usize, name: Box<str>, Property { constraint: mut cache, counts }: Property) {
        // An unconstrained property still gets its own cache.
        if cache == ANY {
            cache = self.caches.len() as CacheId;
            self.caches.push(InlineCache {
                items: cache,
                ..InlineCache::new(cache as usize, self.caches[ANY as usize].constraint.clone())
            });
        }
        let (owner, id) = (&mut self.caches[owner], self.keys.len() as KeyId);
        owner.keys.insert(name.as_bytes().into(), id);
        owner.short_keys.insert(&name, (id, cache));
        self.keys.push(Key { name, cache, counts, counted_in: Cell::new(0) });
    }

    /// Finds a layout that shares the first `matched` keys of `layout`, and continues or ends as `input` does.
    #[inline(never)]
    pub fn find_branch(&self, cache: &InlineCache, layout: &Layout, matched: usize, input: &[u8]) -> Option<LayoutId> {
        // A full cache means that most objects have an order of their own.
        let root = cache.root_branch.filter(|_| cache.layouts.len() < MAX_LAYOUTS_PER_CACHE)?;
        let candidates = &self.branches[if matched == 0 { root } else { layout.branches[matched] }];
        let matches_input = |candidate: &&Continuation| {
            candidate.packed.matches_start(candidate.length as usize, input).unwrap_or_else(|| {
                let key = self.layouts[candidate.layout as usize].keys.get(matched);
                input.starts_with(key.map_or(b"}", |key| &key.text))
            })
        };
        candidates.iter().find(matches_input).map(|candidate| candidate.layout)
    }

    #[inline]
    fn can_add_key(&self, cache: &InlineCache) -> bool {
        self.keys.len() < self.declared_keys + MAX_CACHED_KEYS
            && cache.keys.len() < cache.constraint.properties.len() + MAX_KEYS_PER_CACHE
    }

    #[inline]
    fn can_add_layout(&self, cache: &InlineCache, length: usize) -> bool {
        cache.layouts.len() < MAX_LAYOUTS_PER_CACHE
            && length <= MAX_LAYOUT_LENGTH
            && self.layout_key_count + length <= MAX_LAYOUT_KEYS
    }

    #[inline]
    pub fn queue_key(&self, cache: &InlineCache, name: &[u8], pending: &mut PendingLayouts) {
        if self.can_add_key(cache) && name.len() <= MAX_KEY_LENGTH && pending.keys.len() < MAX_KEYS_PER_CACHE {
            pending.keys.extend(str::from_utf8(name).map(|name| (cache.id, name.into())));
        }
    }

    /// `keys` are all [`KeyId`]s.
    #[inline]
    pub fn queue_layout(&self, cache: &InlineCache, keys: &[u64], pending: &mut PendingLayouts) {
        let is_new = |pending: &PendingLayouts| {
            !pending.layouts.iter().any(|(id, pending_keys)| *id == cache.id && **pending_keys == *keys)
        };
        if self.can_add_layout(cache, keys.len()) && pending.layouts.len() < MAX_LAYOUTS_PER_CACHE && is_new(pending) {
            pending.layouts.push((cache.id, keys.into()));
        }
    }

    #[cold]
    pub fn commit_layouts(&mut self, pending: PendingLayouts) {
        for (id, name) in pending.keys {
            let cache = &self.caches[id as usize];
            if self.can_add_key(cache) && !cache.keys.contains_key(name.as_bytes()) {
                let constraint = cache.constraint.get_undeclared_constraint(|| (*name).into());
                self.add_key(id as usize, name, Property::undeclared(constraint));
            }
        }
        for (id, keys) in pending.layouts {
            let repeats_a_key = keys.iter().collect::<FxHashSet<_>>().len() < keys.len();
            if !repeats_a_key && self.can_add_layout(&self.caches[id as usize], keys.len()) {
                self.add_layout(id as usize, keys);
            }
        }
    }

    fn add_layout(&mut self, cache: usize, keys: Box<[u64]>) {
        let create_entry = |(index, &id): (usize, &u64)| {
            LayoutKey::new(index == 0, id as KeyId, &self.keys[id as usize], &self.caches)
        };
        let entries: Box<[_]> = keys.iter().enumerate().map(create_entry).collect();
        let counts = keys.iter().fold(PropertyCounts::default(), |counts, &id| counts + self.keys[id as usize].counts);
        self.layout_key_count += keys.len();
        let branches = self.insert_branches(cache, &entries);
        self.caches[cache].layouts.insert(keys, self.layouts.len() as LayoutId);
        self.layouts.push(Layout { keys: entries, branches, counts });
    }

    /// Adds the next layout, which has `keys`, to the prefix tree of `cache`. Returns the layout's `branches`.
    fn insert_branches(&mut self, cache: usize, keys: &[LayoutKey]) -> Box<[usize]> {
        let mut existing = self.caches[cache].root_branch;
        self.caches[cache].root_branch.get_or_insert(self.branches.len());
        let insert_at = |index: usize| {
            let branch = existing.unwrap_or_else(|| {
                self.branches.push(Vec::new());
                self.branches.len() - 1
            });
            let mut siblings = self.branches[branch].iter().map(|sibling| &self.layouts[sibling.layout as usize]);
            let has_same_key = |other: &&Layout| {
                other.keys.get(index).is_some_and(|it| keys.get(index).is_some_and(|own| own.key == it.key))
            };
            existing = siblings.find(has_same_key).map(|other| other.branches[index + 1]);
            if existing.is_none() {
                let text: &[u8] = keys.get(index).map_or(b"}", |key| &key.text);
                let (packed, layout) = (PackedText::new(text), self.layouts.len() as LayoutId);
                self.branches[branch].push(Continuation { packed, length: text.len() as u32, layout });
            }
            branch
        };
        (0..=keys.len()).map(insert_at).collect()
    }
}

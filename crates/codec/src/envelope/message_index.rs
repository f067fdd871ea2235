//! The three encodings of a Protobuf message type in a frame.

use rustc_hash::FxHashMap;

use super::Envelope;
use crate::bail_schema;
use crate::error::{CodecError, SchemaError};
use crate::model::get_simple_name;
use crate::schema::MessageType;
use crate::tape::{encode_zigzag, read_varint};

/// The lowest first byte of a Protobuf body: field 1, as a varint.
const LOWEST_TAG: u8 = 0x08;

/// Resolves the message type of a body. `fallback` is the type of a body that does not specify one.
#[repr(u8)]
pub enum MessageTypeResolver {
    None {
        fallback: usize,
    },
    /// Confluent's indexes, which two popular clients omit. `first` is the type that a single zero byte selects.
    Indexes {
        roots: FxHashMap<Vec<u8>, usize>,
        first: Option<usize>,
        fallback: usize,
    },
    /// Apicurio's `Ref` and then, with its `send-indexes` setting, Confluent's indexes. Either may be omitted.
    Ref {
        roots: FxHashMap<Vec<u8>, usize>,
        /// For each encoded index path: its type, and the type that the same simple name selects in a `Ref`.
        indexed: Box<FxHashMap<Vec<u8>, (usize, usize)>>,
        fallback: usize,
    },
    /// Glue's index into the sorted full names.
    Sorted(Vec<usize>),
}

impl MessageTypeResolver {
    pub fn new(envelope: Envelope, types: &[MessageType], fallback: usize) -> Self {
        match envelope {
            _ if types.is_empty() => Self::None { fallback },
            Envelope::ConfluentBare | Envelope::Plain => Self::None { fallback },
            Envelope::Confluent => {
                // A later entry replaces an earlier one, so Java's indexes take precedence.
                let fallback_paths = types.iter().map(|ty| &ty.path_with_groups).enumerate();
                let paths = fallback_paths.chain(types.iter().map(|ty| &ty.path).enumerate());
                let roots =
                    paths.filter(|(_, path)| !path.is_empty()).map(|(root, path)| (encode_path(path), root)).collect();
                Self::Indexes { roots, first: types.iter().position(|ty| ty.path == [0]), fallback }
            }
            Envelope::Apicurio => {
                let roots = index_by_ref(types);
                let mut indexed = FxHashMap::default();
                for (root, ty) in types.iter().enumerate().filter(|(_, ty)| !ty.path.is_empty()) {
                    let entry = (root, roots[&encode_ref(get_simple_name(&ty.full_name))]);
                    indexed.insert(encode_path(&ty.path), entry);
                    indexed.extend((ty.path == [0]).then(|| (vec![0], entry)));
                }
                Self::Ref { roots, indexed: Box::new(indexed), fallback }
            }
            Envelope::Glue | Envelope::GlueZlib => Self::Sorted(sort_by_full_name(types)),
        }
    }

    /// Returns the message type index, and the offset of the datum.
    #[inline(always)]
    pub fn read_message_type(&self, input: &[u8], offset: usize) -> Result<(usize, usize), CodecError> {
        match self {
            Self::None { fallback } => Ok((*fallback, offset)),
            Self::Indexes { first: Some(first), .. } if input.get(offset) == Some(&0) => Ok((*first, offset + 1)),
            _ => self.read_message_type_slow(input, offset),
        }
    }

    fn read_message_type_slow(&self, input: &[u8], offset: usize) -> Result<(usize, usize), CodecError> {
        let unknown =
            || CodecError::new_malformed("the frame names a message type that the schema does not have", offset);
        let body = &input[offset..];
        let (named, fallback) = match self {
            Self::None { fallback } => return Ok((*fallback, offset)),
            Self::Sorted(roots) => {
                let (index, next) = read_varint(input, offset)?;
                return Ok((*roots.get(index as usize).ok_or_else(unknown)?, next));
            }
            Self::Indexes { roots, fallback, .. } => (find_prefix(roots, body, measure_indexes(body)), fallback),
            Self::Ref { roots, indexed, fallback } => {
                let by_ref = find_prefix(roots, body, measure_ref(body));
                let ref_length = by_ref.map_or(0, |(_, length)| length);
                let rest = &body[ref_length..];
                let has_indexes = rest.first().is_some_and(|&byte| byte < LOWEST_TAG);
                let indexes_length = if has_indexes { measure_indexes(rest) } else { None };
                let named = match (by_ref, find_prefix(indexed, rest, indexes_length)) {
                    (None, by_indexes) => by_indexes.map(|((root, _), length)| (root, length)),
                    // The indexes distinguish messages with the same simple name. Otherwise the `Ref` takes precedence.
                    (Some((ref_root, _)), Some(((root, namesake), length))) if namesake == ref_root => {
                        Some((root, ref_length + length))
                    }
                    (Some((ref_root, _)), _) => Some((ref_root, ref_length + indexes_length.unwrap_or(0))),
                };
                (named, fallback)
            }
        };
        match named {
            Some((root, length)) => Ok((root, offset + length)),
            None if body.first().is_some_and(|&byte| byte < LOWEST_TAG) => Err(unknown()),
            None => Ok((*fallback, offset)),
        }
    }
}

/// Looks up the first `length` bytes of `body` in `entries`. Returns the value and `length`.
fn find_prefix<T: Copy>(entries: &FxHashMap<Vec<u8>, T>, body: &[u8], length: Option<usize>) -> Option<(T, usize)> {
    Some((*entries.get(body.get(..length?)?)?, length?))
}

/// Returns the bytes that select the message type `root`.
pub fn encode_message_type(envelope: Envelope, types: &[MessageType], root: usize) -> Result<Vec<u8>, SchemaError> {
    let Some(ty) = types.get(root) else { return Ok(Vec::new()) };
    Ok(match envelope {
        Envelope::ConfluentBare | Envelope::Plain => Vec::new(),
        Envelope::Confluent => encode_confluent_indexes(ty)?,
        Envelope::Apicurio => {
            let simple = encode_ref(get_simple_name(&ty.full_name));
            if index_by_ref(types).get(&simple) == Some(&root) { simple } else { encode_ref(&ty.full_name) }
        }
        Envelope::Glue | Envelope::GlueZlib => {
            encode_varints(sort_by_full_name(types).iter().position(|&other| other == root).map(|index| index as u64))
        }
    })
}

pub fn encode_confluent_indexes(ty: &MessageType) -> Result<Vec<u8>, SchemaError> {
    match ty.path[..] {
        [] => bail_schema!("{} is a map entry or a group, which a frame cannot name", ty.full_name),
        [0] => Ok(vec![0]),
        _ => Ok(encode_path(&ty.path)),
    }
}

fn encode_varints(values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.into_iter().for_each(|value| prost::encoding::encode_varint(value, &mut bytes));
    bytes
}

fn encode_path(path: &[u32]) -> Vec<u8> {
    encode_varints([path.len() as u32].iter().chain(path).map(|&index| encode_zigzag(index.into())))
}

fn measure_indexes(body: &[u8]) -> Option<usize> {
    let count = usize::from(body.first().filter(|&&byte| byte < 0x80)? / 2);
    body.iter().enumerate().filter(|(_, byte)| **byte < 0x80).nth(count).map(|(last, _)| last + 1)
}

fn encode_ref(name: &str) -> Vec<u8> {
    let message = [&encode_varints([0x0a, name.len() as u64]), name.as_bytes()].concat();
    [encode_varints([message.len() as u64]), message].concat()
}

fn measure_ref(body: &[u8]) -> Option<usize> {
    let (length, start) = read_varint(body, 0).ok()?;
    start.checked_add(length.try_into().ok()?).filter(|_| body.get(start) == Some(&0x0a))
}

/// Maps each encoded `Ref` to its type. A simple name prefers a top-level message, as in Apicurio's serdes.
fn index_by_ref(types: &[MessageType]) -> FxHashMap<Vec<u8>, usize> {
    let mut roots = FxHashMap::default();
    for (root, ty) in types.iter().enumerate() {
        roots.insert(encode_ref(&ty.full_name), root);
        let named = roots.entry(encode_ref(get_simple_name(&ty.full_name))).or_insert(root);
        if ty.path.len() == 1 {
            *named = root;
        }
    }
    roots
}

fn sort_by_full_name(types: &[MessageType]) -> Vec<usize> {
    let mut roots: Vec<_> = (0..types.len()).collect();
    roots.sort_by_key(|&root| &types[root].full_name);
    roots
}

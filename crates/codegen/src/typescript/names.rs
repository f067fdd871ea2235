//! Chooses an identifier for each full name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::printer::{HELPERS, INPUT_SUFFIX};

/// The global types that declarations refer to, and therefore must not shadow.
const GLOBALS: [&str; 4] = ["Buffer", "Date", "Temporal", "Uint8Array"];

/// Identifiers, keyed by scope index and full name.
pub struct Names<'a>(FxHashMap<(usize, &'a str), String>);

impl<'a> Names<'a> {
    /// Assigns each key the shortest unused suffix of its full name, or else a numbered name.
    pub fn assign_names(keys: impl Iterator<Item = (usize, &'a str)>, reserved: &[&'static str]) -> Self {
        let reserved = GLOBALS.iter().chain(reserved).copied().chain(HELPERS.iter().map(|helper| helper.name));
        let mut taken: FxHashSet<_> = reserved.map(str::to_owned).collect();
        let (mut assigned, mut uses) = (FxHashMap::default(), FxHashMap::<&str, usize>::default());
        for key @ (_, full_name) in keys {
            assigned.entry(key).or_insert_with(|| {
                let starts = full_name.rmatch_indices('.').map(|(dot, _)| dot + 1).chain([0]);
                let suffixes: Vec<_> = starts.map(|start| to_pascal_case(&full_name[start..])).collect();
                let numbered = (2..).map(|number| format!("{}{number}", suffixes[0]));
                // A second version of a type is numbered, because its namespace does not distinguish it.
                let is_repeat = *uses.entry(full_name).and_modify(|uses| *uses += 1).or_insert(1) > 1;
                let mut candidates = suffixes.iter().filter(|_| !is_repeat).cloned().chain(numbered);
                let is_unused = |name: &String| !taken.contains(name) && !taken.contains(&to_input_name(name));
                let name = candidates.find(is_unused).unwrap_or_default();
                taken.extend([to_input_name(&name), name.clone()]);
                name
            });
        }
        Self(assigned)
    }

    pub fn get_identifier(&self, scope: usize, full_name: &'a str) -> &str {
        &self.0[&(scope, full_name)]
    }
}

fn to_input_name(name: &str) -> String {
    format!("{name}{INPUT_SUFFIX}")
}

/// The result starts with an uppercase letter or `_`, so it is never a keyword.
fn to_pascal_case(name: &str) -> String {
    let words = name.split(|character: char| !is_identifier_char(character));
    let capitalized = words.flat_map(|word| {
        let mut characters = word.chars();
        characters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .filter(|&it| is_identifier_char(it))
            .chain(characters)
    });
    let name: String = capitalized.collect();
    match name.chars().next() {
        None => "Value".into(),
        Some(first) if first.is_ascii_digit() => format!("_{name}"),
        Some(_) => name,
    }
}

/// Unicode also counts some marks and symbols as alphabetic, so letters are taken only from blocks that have none.
fn is_identifier_char(character: char) -> bool {
    let is_known = matches!(character, 'À'..='ʯ' | 'Ά'..='ԯ' | 'ぁ'..='ヺ' | '一'..='龥' | '가'..='힣');
    character.is_ascii_alphanumeric() || is_known && character.is_alphabetic()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assign_identifiers(keys: &[(usize, &'static str)]) -> Vec<String> {
        let names = Names::assign_names(keys.iter().copied(), &[]);
        keys.iter().map(|&(scope, name)| names.get_identifier(scope, name).to_owned()).collect()
    }

    #[test]
    fn assigns_the_shortest_unused_suffix() {
        let keys =
            [(0, "shop.Order"), (0, "old.Order"), (1, "shop.Order"), (0, "shop.OrderInput"), (0, "google.type.Date")];
        assert_eq!(assign_identifiers(&keys), ["Order", "OldOrder", "Order2", "ShopOrderInput", "TypeDate"]);
    }

    #[test]
    fn converts_any_name_to_an_identifier() {
        let keys = [(0, "my-team.line item"), (0, "class"), (0, "3d"), (0, "*/"), (0, "größe"), (0, "注文")];
        assert_eq!(assign_identifiers(&keys), ["LineItem", "Class", "_3d", "Value", "Größe", "注文"]);
    }
}

//! An input is a byte that selects a schema, followed by messages for one decoder, which caches their layouts.

use std::sync::{Arc, LazyLock};

use jsonschema::Validator;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{SEPARATOR, compile_text, is_past_limit};
use schemawire_codec::error::ErrorKind;
use schemawire_codec::options::Options;
use schemawire_codec::schema::{Format, Schema};
use schemawire_codec::tape::{Slot, StringPool, TapeWriter};

/// Each schema, with a valid message.
const CASES: [(&str, &str); 4] = [
    ("{}", r#"{"a":[1,-2.5e3,18446744073709551615,true,null],"é\n":{"b":"\ud83c\udf89"}, "c" : [ {} ] }"#),
    (
        r#"{"type":"object","required":["id","tags"],"additionalProperties":false,"properties":{
        "id":{"type":"integer","minimum":1,"exclusiveMaximum":1000},"kind":{"enum":["a","é",null,2]},
        "name":{"type":["string","null"],"minLength":2,"maxLength":5,"pattern":"^[a-zé]"},
        "tags":{"type":"array","items":{"type":"string"},"minItems":1,"maxItems":3}}}"#,
        r#"{"id":12,"kind":"é","name":"\u00e9ab","tags":["x","y"]}"#,
    ),
    (
        r##"{"type":"object","required":["v"],"additionalProperties":{"type":"boolean"},"properties":{
        "v":{"anyOf":[{"type":"null"},{"type":"number","maximum":5.5}]},"next":{"type":"array","items":{"$ref":"#"}}}}"##,
        r#"{"v":1.5,"next":[{"v":null,"x":true},{"next":[],"v":-0}]}"#,
    ),
    (
        r#"{"type":"array","uniqueItems":true,"prefixItems":[{"const":{"a":[1]}},{"not":{"type":"string"}}],
        "items":{"oneOf":[{"type":"object","required":["a"],"maxProperties":2},{"type":"integer"}]}}"#,
        r#"[{"a":[1.0]},false,{"a":1,"b":"c"},3,{"a":1,"a":2}]"#,
    ),
];

static SCHEMAS: LazyLock<[(Arc<dyn Schema>, Validator); 4]> = LazyLock::new(|| {
    CASES.map(|(text, _)| {
        let oracle = jsonschema::validator_for(&serde_json::from_str(text).unwrap()).unwrap();
        (compile_text(Format::Json, text.as_bytes()).unwrap(), oracle)
    })
});

pub fn check_input(input: &[u8]) -> bool {
    let [choice, messages @ ..] = input else { return false };
    let (schema, oracle) = &SCHEMAS[usize::from(*choice) % CASES.len()];
    let options = Options::default();
    let decoder = schema.create_decoder(None, &options).unwrap();
    let mut slots = [Slot::ZERO].repeat(1 << 12);
    let mut is_accepted = false;
    for message in std::iter::repeat_n(messages.split(|&byte| byte == SEPARATOR), 3).flatten() {
        let mut pools = StringPool::default();
        let mut tape = TapeWriter::new(&mut slots, 0, &mut pools, &options.limits);
        tape.begin_message(message, message.len());
        let outcome = decoder.decode(0, 0, &mut tape);
        if outcome.as_ref().is_err_and(is_past_limit) {
            continue;
        }
        let text = str::from_utf8(message).unwrap_or_default();
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let is_malformed = outcome.as_ref().is_err_and(|error| matches!(error.get_kind(), ErrorKind::Malformed { .. }));
        assert_eq!(is_malformed, serde_json::from_str::<IgnoredAny>(text).is_err(), "{outcome:?} for {text}");
        // A `Value` holds neither half of a surrogate pair nor a number past the doubles.
        if let Ok(mut value) = serde_json::from_str::<Value>(text) {
            // The oracle compares the members of two objects in their order.
            value.sort_all_objects();
            assert_eq!(outcome.is_ok(), oracle.is_valid(&value), "{outcome:?} for {text}");
        }
        is_accepted |= outcome.is_ok();
    }
    is_accepted
}

pub fn create_seeds() -> Vec<Vec<u8>> {
    let seeds = CASES.iter().zip(0..).flat_map(|((_, message), choice)| {
        [1, 2].map(|count| [vec![choice], vec![message.as_bytes(); count].join(&SEPARATOR)].concat())
    });
    seeds.collect()
}

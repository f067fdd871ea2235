//! Seeded comparisons with prost-reflect's `DynamicMessage`, on random schemas.

mod compatibility;
mod random;

use fastrand::Rng;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, Value};

use super::{ProtobufSchema, check_strictly, list_imports, to_base64_descriptor};
use crate::error::CodecError;
use crate::model::{Model, Type};
use crate::options::Options;
use crate::schema::{Decode, Encode, Format, Schema, SchemaBundle};
use crate::tape::datum::Datum;

fn create_bundle(schema: &str) -> SchemaBundle {
    SchemaBundle { format: Format::Protobuf, schema: schema.to_owned(), dependencies: Vec::new() }
}

struct TestCase {
    rng: Rng,
    text: String,
    oracle: MessageDescriptor,
    model: Model,
    decoder: Box<dyn Decode>,
    encoder: Box<dyn Encode>,
}

impl TestCase {
    /// `seed` selects the form that is loaded: text, a descriptor, or a descriptor with an undefined custom option.
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let text = random::generate_schema(&mut rng);
        let mut pool = DescriptorPool::new();
        pool.add_file_descriptor_proto(protox::file::File::from_source("case", &text).unwrap().into()).unwrap();
        // A pool heeds `packed` only in a file whose options were resolved before it was added.
        let pool = DescriptorPool::decode(&pool.encode_to_vec()[..]).unwrap();
        let served = match seed % 3 {
            0 => text.clone(),
            1 => to_base64_descriptor(&create_bundle(&text)).unwrap(),
            _ => to_base64_descriptor(&create_bundle(&format!("{text} option (undefined) = 1;"))).unwrap(),
        };
        let schema = ProtobufSchema::new(&create_bundle(&served)).unwrap();
        let options = Options::default();
        Self {
            rng,
            text,
            oracle: pool.get_message_by_name("M0").unwrap(),
            model: schema.build_model(0).unwrap(),
            decoder: schema.create_decoder(None, &options).unwrap(),
            encoder: schema.create_encoder(0, &options).unwrap(),
        }
    }

    fn create_message(&mut self) -> DynamicMessage {
        random::generate_message(&mut self.rng, &self.oracle, 0)
    }

    fn decode_bytes(&self, bytes: &[u8]) -> Result<Datum, CodecError> {
        Datum::decode(&*self.decoder, 0, &self.model, bytes)
    }

    fn has_undeclared_closed_number(&self, bytes: &[u8]) -> bool {
        fn is_undeclared(value: &Value) -> bool {
            match value {
                Value::EnumNumber(number) => ![0, 1, -7].contains(number),
                Value::Message(message) => message.fields().any(|(_, value)| is_undeclared(value)),
                Value::List(items) => items.iter().any(is_undeclared),
                Value::Map(entries) => entries.values().any(is_undeclared),
                _ => false,
            }
        }
        let message = DynamicMessage::decode(self.oracle.clone(), bytes);
        self.text.contains("proto2") && message.is_ok_and(|message| is_undeclared(&Value::Message(message)))
    }

    fn decode_with_oracle(&self, bytes: &[u8]) -> Option<Datum> {
        DynamicMessage::decode(self.oracle.clone(), bytes)
            .ok()
            .map(|message| to_record_datum(&message, Unset::AsDecoded))
    }
}

fn for_each_case(check: impl Fn(&mut TestCase)) {
    for seed in 0..150 {
        let mut case = TestCase::new(seed);
        (0..8).for_each(|_| check(&mut case));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unset {
    AsDecoded,
    AsNull,
}

fn to_record_datum(message: &DynamicMessage, unset: Unset) -> Datum {
    let descriptor = message.descriptor();
    let fields = descriptor.descriptor_proto().field.iter().map(|declared| {
        let field = descriptor.get_field(declared.number() as u32).unwrap();
        let has_default = !field.supports_presence();
        let has_value = message.has_field(&field) || (has_default && unset == Unset::AsDecoded);
        if has_value { to_datum(&message.get_field(&field), unset) } else { Datum::Null }
    });
    Datum::List(fields.collect())
}

fn to_datum(value: &Value, unset: Unset) -> Datum {
    match value {
        Value::Bool(value) => Datum::Integer((*value).into()),
        Value::I32(value) | Value::EnumNumber(value) => Datum::Integer((*value).into()),
        Value::U32(value) => Datum::Integer((*value).into()),
        Value::I64(value) => Datum::Integer((*value).into()),
        Value::U64(value) => Datum::Integer((*value).into()),
        Value::F32(value) => Datum::from_double((*value).into()),
        Value::F64(value) => Datum::from_double(*value),
        Value::String(text) => Datum::Text(text.clone()),
        Value::Bytes(bytes) => Datum::Bytes(bytes.to_vec()),
        Value::Message(message) => to_record_datum(message, unset),
        Value::List(items) => Datum::List(items.iter().map(|item| to_datum(item, unset)).collect()),
        Value::Map(entries) => Datum::Map(
            entries.iter().map(|(key, value)| (to_datum(&key.clone().into(), unset), to_datum(value, unset))).collect(),
        ),
    }
}

#[test]
fn decodes_what_the_oracle_encodes() {
    for_each_case(|case| {
        let message = case.create_message();
        assert_eq!(
            case.decode_bytes(&message.encode_to_vec()).unwrap(),
            to_record_datum(&message, Unset::AsDecoded),
            "{}",
            case.text
        );
    });
}

#[test]
fn encodes_what_the_oracle_does() {
    for_each_case(|case| {
        let message = case.create_message();
        let bytes = to_record_datum(&message, Unset::AsNull).encode(&*case.encoder, &case.model).unwrap();
        assert_eq!(case.decode_with_oracle(&bytes), Some(to_record_datum(&message, Unset::AsDecoded)), "{}", case.text);
        // The oracle writes a map's entries in no fixed order.
        if !case.text.contains("map<") {
            assert_eq!(bytes, message.encode_to_vec(), "{}", case.text);
        }
    });
}

#[test]
fn merges_concatenated_messages_as_the_oracle_does() {
    for_each_case(|case| {
        let bytes: Vec<u8> = (0..4).flat_map(|_| case.create_message().encode_to_vec()).collect();
        assert_eq!(Some(case.decode_bytes(&bytes).unwrap()), case.decode_with_oracle(&bytes), "{}", case.text);
    });
}

#[test]
fn a_mutated_message_fails_or_reads_as_it_does_for_the_oracle() {
    for_each_case(|case| {
        let valid_bytes = case.create_message().encode_to_vec();
        for _ in 0..valid_bytes.len().min(10) {
            let (mut bytes, offset) = (valid_bytes.clone(), case.rng.usize(..valid_bytes.len()));
            match case.rng.usize(..4) {
                0 => bytes.truncate(offset),
                1 => bytes[offset] ^= 1 << case.rng.u8(..8),
                2 => bytes.insert(offset, case.rng.u8(..)),
                _ => _ = bytes.remove(offset),
            }
            match case.decode_bytes(&bytes) {
                // The oracle checks neither required fields nor the wire type of a map.
                Err(error) if case.text.contains("map<") && format!("{error:?}").contains("expected 2") => {}
                Err(error) if format!("{error:?}").contains("required") => {}
                // The oracle keeps an undeclared number of a closed enum in its field.
                Ok(_) if case.has_undeclared_closed_number(&bytes) => {}
                outcome => assert_eq!(outcome.ok(), case.decode_with_oracle(&bytes), "{}\n{bytes:02x?}", case.text),
            }
        }
    });
}

#[test]
fn a_mutated_descriptor_is_rejected_or_usable() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut rejected_count = 0;
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let valid_bytes = BASE64_STANDARD
            .decode(to_base64_descriptor(&create_bundle(&random::generate_schema(&mut rng))).unwrap())
            .unwrap();
        for _ in 0..50 {
            let mut bytes = valid_bytes.clone();
            bytes[rng.usize(..valid_bytes.len())] ^= 1 << rng.u8(..7);
            let Ok(schema) = ProtobufSchema::new(&create_bundle(&BASE64_STANDARD.encode(bytes))) else {
                rejected_count += 1;
                continue;
            };
            for root in 0..schema.message_types().len() {
                assert!(schema.build_model(root).is_ok() && schema.create_decoder(None, &Options::default()).is_ok());
            }
        }
    }
    assert!(rejected_count > 0);
}

#[test]
fn lists_the_imports_that_need_a_reference() {
    let text = "syntax = 'proto3'; import 'google/protobuf/any.proto'; import public 'acme/money.proto';
        import 'google/type/date.proto'; import 'confluent/meta.proto'; import 'google/api/http.proto';";
    assert_eq!(list_imports(text).unwrap(), ["acme/money.proto", "google/api/http.proto"]);
}

#[test]
fn the_model_has_the_comments_and_the_order_of_the_text() {
    let text =
        "syntax = 'proto3';\n// An order,\n// as placed.\nmessage A {\n int32 b = 2; // Cents.\n int32 a = 1;\n}";
    let model = ProtobufSchema::new(&create_bundle(text)).unwrap().build_model(0).unwrap();
    let Type::Record(record) = &model[model.root] else { panic!("a message is a record") };
    assert_eq!(record.doc.as_deref(), Some("An order,\nas placed."));
    let fields: Vec<_> = record.fields.iter().map(|field| (&*field.name, field.doc.as_deref())).collect();
    assert_eq!(fields, [("b", Some("Cents.")), ("a", None)]);
}

#[test]
fn a_descriptor_keeps_the_indexes_of_its_text() {
    let text = "syntax = 'proto3'; message A { map<string, int32> tags = 1; message B {} }";
    let list_paths = |text: &str| {
        let types = ProtobufSchema::new(&create_bundle(text)).unwrap().message_types;
        types.into_iter().map(|message| format!("{} {:?}", message.full_name, message.path)).collect::<Vec<_>>()
    };
    assert_eq!(list_paths(text), ["A [0]", "A.TagsEntry []", "A.B [0, 0]"]);
    assert_eq!(
        list_paths(&to_base64_descriptor(&create_bundle(text)).unwrap()),
        ["A [0]", "A.B [0, 0]", "A.TagsEntry [0, 1]"]
    );
}

#[test]
fn tags_are_read_from_text_and_from_descriptors() {
    let fields = r#"string a = 1 [(confluent.field_meta) = { tags: ["PII", "X"] params: [{ key: "k", value: "v" }] }];
        string b = 2 [(confluent.field_meta).tags = "PII", (.confluent.field_meta).tags = "X"];
        string c = 3 [(confluent.field_meta).tags = ["PII", "X"], json_name = "third"];
        string d = 4 [(other.field_meta).tags = "PII"];
        option (confluent.message_meta).tags = "RECORD";"#;
    for header in ["syntax = 'proto3'; import 'confluent/meta.proto';", "syntax = 'proto3';", "edition = '2023';"] {
        let text = format!("{header} message M {{ {fields} }}");
        for schema in [to_base64_descriptor(&create_bundle(&text)).unwrap(), text] {
            let model = ProtobufSchema::new(&create_bundle(&schema)).unwrap().build_model(0).unwrap();
            let Type::Record(record) = &model[model.root] else { panic!("a message is a record") };
            let tags: Vec<_> = record.fields.iter().map(|field| field.tags.join(",")).collect();
            assert_eq!(tags, ["PII,X", "PII,X", "PII,X", ""]);
            assert_eq!(record.fields[2].json_names, ["third"]);
            assert_eq!(model.type_tags[0].tags, ["RECORD"]);
        }
    }
}

#[test]
fn the_strict_check_reports_what_the_loader_accepts() {
    let check =
        |body: &str| check_strictly(&create_bundle(&format!("syntax = 'proto3';\n{body}"))).map_err(|error| error.0);
    let imports = "import 'confluent/meta.proto'; import 'google/protobuf/any.proto';";
    assert_eq!(
        check(&format!("{imports} message M {{ string a = 1 [(confluent.field_meta).tags = 'PII']; }}")),
        Ok(())
    );
    assert!(check("message M { int32 a = 19000; }").unwrap_err().contains("line 2"));
    assert!(check("package my-server;").unwrap_err().contains("line 2"));
    assert!(check("import 'missing.proto';").unwrap_err().contains("missing.proto"));
}

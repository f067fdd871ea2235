//! The files that serializers import without registering a reference.

use prost_reflect::{DescriptorPool, FileDescriptor};

use super::source::SourceFile;

/// The files that Confluent's serializers assume, besides `google/protobuf/*`. A file's directory is its package.
const KNOWN_FILES: &[(&str, &str)] = &[
    (
        "confluent/meta.proto",
        r#"import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    ("confluent/type/decimal.proto", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"),
    ("confluent/type/variant.proto", "message Variant { bytes metadata = 1; bytes value = 2; }"),
    (
        "google/type/calendar_period.proto",
        "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; FORTNIGHT = 3; MONTH = 4;
        QUARTER = 5; HALF = 6; YEAR = 7; }",
    ),
    (
        "google/type/color.proto",
        r#"import "google/protobuf/wrappers.proto";
        message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }"#,
    ),
    ("google/type/date.proto", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/datetime.proto",
        r#"import "google/protobuf/duration.proto";
        message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5;
        int32 seconds = 6; int32 nanos = 7;
        oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
        message TimeZone { string id = 1; string version = 2; }"#,
    ),
    (
        "google/type/dayofweek.proto",
        "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4;
        FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }",
    ),
    ("google/type/decimal.proto", "message Decimal { string value = 1; }"),
    (
        "google/type/expr.proto",
        "message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }",
    ),
    ("google/type/fraction.proto", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    (
        "google/type/interval.proto",
        r#"import "google/protobuf/timestamp.proto";
        message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"#,
    ),
    ("google/type/latlng.proto", "message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/money.proto", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    (
        "google/type/month.proto",
        "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6;
        JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }",
    ),
    (
        "google/type/phone_number.proto",
        "message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }
        oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }",
    ),
    (
        "google/type/postal_address.proto",
        "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;
        string postal_code = 4; string sorting_code = 5; string administrative_area = 6; string locality = 7;
        string sublocality = 8; repeated string address_lines = 9; repeated string recipients = 10;
        string organization = 11; }",
    ),
    ("google/type/quaternion.proto", "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"),
    (
        "google/type/timeofday.proto",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// Confluent's JavaScript serializer assumes the first file, and Glue's serializer assumes the others.
const SERIALIZER_SPECIFIC_FILES: &[(&str, &str)] = &[
    ("google/type/localized_text.proto", "message LocalizedText { string text = 1; string language_code = 2; }"),
    (
        "additionalTypes/decimal.proto",
        "message Decimal { int64 units = 1; int32 fraction = 2; uint32 precision = 3; int32 scale = 4; }",
    ),
    // Schemas import it for its field options, which change nothing on the wire.
    ("metadata/metadata.proto", ""),
];

/// Returns whether every registry resolves the import `name` without a reference.
pub fn is_known(name: &str) -> bool {
    KNOWN_FILES.iter().any(|(known, _)| *known == name) || get_standard_file(name).is_some()
}

/// Returns the text of the built-in file `name`, except for those in `google/protobuf/`.
pub fn get_text(name: &str) -> Option<String> {
    // Descriptors from Confluent's JavaScript client import the decimal type from this directory.
    if name == "confluent/types/decimal.proto" {
        return Some("import public 'confluent/type/decimal.proto';".into());
    }
    let (_, body) = KNOWN_FILES.iter().chain(SERIALIZER_SPECIFIC_FILES).find(|(known, _)| *known == name)?;
    Some(format!("syntax = 'proto3'; package {}; {body}", name.rsplit_once('/')?.0.replace('/', ".")))
}

pub fn open_file(name: &str) -> Option<SourceFile<'static>> {
    let file = match get_text(name) {
        Some(text) => SourceFile::parse_schema(name, &text).ok()?.file,
        None => SourceFile::decode_descriptor(name, &get_standard_file(name)?.encode_to_vec()).ok()?.file,
    };
    Some(SourceFile { file, text: None, is_builtin: true })
}

fn get_standard_file(name: &str) -> Option<FileDescriptor> {
    name.starts_with("google/protobuf/").then(DescriptorPool::global)?.get_file_by_name(name)
}

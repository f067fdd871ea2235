//! Flink's data types, and their SQL syntax.

use std::fmt::{self, Display, Formatter};

use serde_json::Value;

use schemawire_codec::bail_schema;
use schemawire_codec::error::SchemaError;
use schemawire_codec::model::{Enum, TimeUnit};

/// In UTF-16 units, as Flink's parser counts them.
const MAX_IDENTIFIER_LENGTH: usize = 256;

pub struct DataType<'a> {
    pub kind: Kind<'a>,
    pub nullable: bool,
}

/// Named types keep their names, which an Avro reader schema needs.
pub enum Kind<'a> {
    Boolean,
    Int,
    BigInt,
    /// An unsigned 32-bit integer that the format can only read as the `INT` with the same bits.
    Uint32Bits,
    /// An unsigned 64-bit integer that the format can only read as the `BIGINT` with the same bits.
    Uint64Bits,
    Float,
    Double,
    String,
    Enum(&'a Enum),
    Bytes,
    Binary(usize),
    VarBinary(Fixed<'a>),
    Decimal {
        precision: u32,
        scale: u32,
        fixed: Option<Fixed<'a>>,
    },
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    Instant(TimeUnit),
    /// An instant that the format can only read as its count of units since 1970.
    Epoch(TimeUnit),
    Array(Box<DataType<'a>>),
    Map(Box<DataType<'a>>, Box<DataType<'a>>),
    Row(Row<'a>),
}

pub struct Fixed<'a> {
    pub name: &'a str,
    pub size: usize,
}

pub struct Row<'a> {
    pub name: &'a str,
    pub doc: Option<&'a str>,
    pub fields: Vec<RowField<'a>>,
}

pub struct RowField<'a> {
    pub name: String,
    pub ty: DataType<'a>,
    pub doc: Option<&'a str>,
    pub default: Option<&'a Value>,
    pub aliases: &'a [String],
}

impl<'a> Kind<'a> {
    pub fn not_null(self) -> DataType<'a> {
        DataType { kind: self, nullable: false }
    }

    pub fn into_nullable(self) -> DataType<'a> {
        DataType { kind: self, nullable: true }
    }
}

impl Display for DataType<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}{}", self.kind, if self.nullable { "" } else { " NOT NULL" })
    }
}

impl Display for Kind<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Int | Self::Uint32Bits => f.write_str("INT"),
            Self::BigInt | Self::Uint64Bits | Self::Epoch(_) => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::String | Self::Enum(_) => f.write_str("STRING"),
            Self::Bytes => f.write_str("BYTES"),
            Self::Binary(size) => write!(f, "BINARY({size})"),
            Self::VarBinary(fixed) => write!(f, "VARBINARY({})", fixed.size),
            Self::Decimal { precision, scale, .. } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(unit) => write!(f, "TIME({})", get_precision(*unit)),
            Self::Timestamp(unit) => write!(f, "TIMESTAMP({})", get_precision(*unit)),
            Self::Instant(unit) => write!(f, "TIMESTAMP_LTZ({})", get_precision(*unit)),
            Self::Array(item) => write!(f, "ARRAY<{item}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(row) => {
                f.write_str("ROW<")?;
                for (index, row_field) in row.fields.iter().enumerate() {
                    write!(
                        f,
                        "{}{} {}",
                        if index == 0 { "" } else { ", " },
                        Identifier(&row_field.name),
                        row_field.ty
                    )?;
                }
                f.write_str(">")
            }
        }
    }
}

fn get_precision(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Millis => 3,
        TimeUnit::Micros => 6,
        TimeUnit::Nanos => 9,
    }
}

/// Displays as a quoted SQL identifier.
pub struct Identifier<'a>(pub &'a str);

impl Identifier<'_> {
    /// Rejects a name that Flink's parser does not accept even when quoted.
    pub fn validate_name(&self) -> Result<(), SchemaError> {
        let name = self.0;
        if name.trim().is_empty() || name.contains(['\r', '\n']) || name.encode_utf16().count() > MAX_IDENTIFIER_LENGTH
        {
            bail_schema!(
                "{name:?} cannot be a name in Flink, which takes 1 to {MAX_IDENTIFIER_LENGTH} characters on one line"
            );
        }
        Ok(())
    }
}

impl Display for Identifier<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "`{}`", self.0.replace('`', "``"))
    }
}

/// Displays as an SQL string literal.
pub struct Literal<'a>(pub &'a str);

impl Display for Literal<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "'{}'", self.0.replace('\'', "''"))
    }
}

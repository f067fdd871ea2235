//! The bits with which the type table describes a type or a field to the interpreter.
//!
//! The addon's build script includes this file by path, so the file must not import from its crate.

crate::shared_constants! {
    /// The low bits of the flags. They are consecutive integers, for which V8 compiles a `switch` to a jump table.
    type_code {
        NEVER: u32 = 0;
        NULL: u32 = 1;
        BOOLEAN: u32 = 2;
        INT32: u32 = 3;
        UINT32: u32 = 4;
        INT64: u32 = 5;
        UINT64: u32 = 6;
        FLOAT: u32 = 7;
        DOUBLE: u32 = 8;
        STRING: u32 = 9;
        ENUM: u32 = 10;
        BYTES: u32 = 11;
        LOGICAL: u32 = 12;
        /// This type and the following ones have children.
        ARRAY: u32 = 13;
        MAP: u32 = 14;
        RECORD: u32 = 15;
        OPTIONAL: u32 = 16;
        UNION: u32 = 17;
    }

    /// Each flag has a meaning only for the types that its comment names. All flags fit V8's 31-bit small integers.
    type_flag {
        CODE_MASK: u32 = 0x1f;
        /// Optional, union, field: null is written as a null slot.
        ACCEPTS_NULL: u32 = 1 << 5;
        /// String: short values are written to the tape, and not to the string buffer.
        INLINES_STRINGS: u32 = 1 << 6;
        /// 64-bit integer.
        DECODES_BIGINT: u32 = 1 << 7;
        /// 64-bit integer, enum.
        DECODES_STRING: u32 = 1 << 8;
        /// Enum: encoding accepts any 32-bit integer.
        ACCEPTS_ANY_NUMBER: u32 = 1 << 9;
        /// Enum: encoding accepts the declared numbers.
        ACCEPTS_DECLARED_NUMBERS: u32 = 1 << 10;
        /// Bytes.
        ACCEPTS_BASE64: u32 = 1 << 11;
        /// Logical: decoding applies the converter too.
        CONVERTS_DECODED: u32 = 1 << 12;
        /// Bytes, record, and a logical type that is a `google.protobuf.Struct`: it decodes as in protobuf-es.
        PROTOBUF_ES: u32 = 1 << 13;
        /// Array, map: the length of the string buffer is checked after each item.
        CHECKS_STRING_BUFFER: u32 = 1 << 14;
        /// Record: an unknown property is an error.
        STRICT: u32 = 1 << 15;
        /// Record: it is a Protobuf message, and has a layout.
        MESSAGE: u32 = 1 << 16;
        /// Record.
        HAS_ONEOFS: u32 = 1 << 17;
        /// Optional: its branch is dispatched.
        DISPATCHED: u32 = 1 << 18;
        /// Union: it decodes to `{ branchName: value }`.
        WRAPPED: u32 = 1 << 19;
    }

    /// The flags of a field are these and those of its type. For an optional, they are those of the non-null type.
    field_flag {
        /// The type is an optional, so a null slot decodes to null.
        OPTIONAL: u32 = 1 << 20;
        /// A missing property is an error.
        REQUIRED: u32 = 1 << 21;
        /// A missing property selects the default value.
        HAS_DEFAULT: u32 = 1 << 22;
        /// Null leaves the field unset. If the type is an optional, the field's type id is that of the non-null type.
        UNSETTABLE: u32 = 1 << 23;
        HAS_UNSET_VALUE: u32 = 1 << 24;
        /// `Object.prototype` has one of the field's names.
        HAS_INHERITED_NAME: u32 = 1 << 25;
    }
}

//! The two tape layouts of JSON values. Both store values in the order of the text. The addon's build script
//! includes this file by path, so the file must not import from its crate.
//!
//! **Decoding.** The root slot's `lo` is the index of the first value. A value's slot is a double, or a NaN whose `hi`
//! has a [`json_value_tag`] in its upper 16 bits:
//!
//! | Tag | `lo` | Lower 16 bits of `hi` | Followed by |
//! |---|---|---|---|
//! | `CONSTANT` | a [`json_constant`] | | |
//! | `INT32` | the number | | |
//! | `STRING`; `WHOLE_CHUNK` | the string's location in the pool | the length; unused | |
//! | `INT64` | 1 if unsigned | | a slot with the integer's bits |
//! | `BIG_INTEGER` | 1 for a Connect decimal | | a `STRING` with the text of a number that no other slot holds exactly |
//! | `ARRAY`, `NUMBERS` | the item count | for `NUMBERS`, 0 if all items are `INT32` | the items |
//! | `LAYOUT` | the layout id | | the property values |
//! | `KEYED` | the index of the key list | | the values, their count, and each key as a string or a key id |
//!
//! **Encoding.** The root slot's `lo` is the index of the first entry. The low bits of an entry's `hi` are an
//! [`json_entry_tag`]. The other bits are the number of the property name, or 0 in an array or after a `NAME` entry.
//!
//! | Tag | `lo` | Followed by |
//! |---|---|---|
//! | `NULL`, `FALSE`, `TRUE`, `END` | | |
//! | `NUMBER` | | a slot with a finite double |
//! | `STRING`, `NAME`, `VERBATIM`, `BIGINT`, `ANNOTATED_TIME` | the index of the next entry | a slot with the string |
//! | `ARRAY`, `OBJECT` | | the container's entries, and `END` |

crate::shared_constants! {
    json_value_tag {
        STRING: i32 = -1;
        INT32: i32 = -2;
        CONSTANT: i32 = -3;
        LAYOUT: i32 = -4;
        KEYED: i32 = -5;
        ARRAY: i32 = -6;
        NUMBERS: i32 = -7;
        WHOLE_CHUNK: i32 = -8;
        INT64: i32 = -9;
        BIG_INTEGER: i32 = -10;
        /// The lowest tag. A slot with a lower value is a negative double.
        MIN: i32 = BIG_INTEGER;
        /// The position of the tag in `hi`.
        SHIFT: u32 = 16;
        DETAIL_MASK: u32 = (1 << SHIFT) - 1;
    }

    /// The `lo` of a `CONSTANT` slot.
    json_constant {
        NULL: u32 = 0;
        FALSE: u32 = 1;
        TRUE: u32 = 2;
    }

    json_entry_tag {
        /// The number of low bits that a tag occupies in an entry's `hi`.
        BITS: u32 = 4;
        END: u32 = 0;
        NULL: u32 = 1;
        FALSE: u32 = 2;
        TRUE: u32 = FALSE + 1;
        NUMBER: u32 = 4;
        STRING: u32 = 5;
        NAME: u32 = 6;
        /// JSON text, from `JSON.rawJSON`.
        VERBATIM: u32 = 7;
        ARRAY: u32 = 8;
        OBJECT: u32 = 9;
        /// The digits of a bigint.
        BIGINT: u32 = 10;
        /// The text of a Temporal object that ends with a time zone or a calendar in brackets.
        ANNOTATED_TIME: u32 = 11;
    }
}

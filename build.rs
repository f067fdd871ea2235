//! Sets up the link, and the inputs from which `scripts/native-types.mjs` generates `js/native/generated`.

use std::{env, fs, io};

#[allow(dead_code)]
#[path = "crates/codec/src/json_schema/tags.rs"]
mod json_tags;
#[allow(dead_code)]
#[path = "crates/codec/src/tape/layout.rs"]
mod tape_layout;
#[allow(dead_code)]
#[path = "crates/codegen/src/js/type_flags.rs"]
mod type_flags;

fn main() -> io::Result<()> {
    napi_build::setup();

    // Both outputs stay in OUT_DIR, so they are available when cargo finds the addon up to date and compiles nothing.
    let output_directory = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    println!("cargo::rustc-env=NAPI_TYPE_DEF_TMP_FOLDER={output_directory}");

    let mut constants = String::new();
    for (group, members) in
        [tape_layout::SHARED_CONSTANTS, json_tags::SHARED_CONSTANTS, type_flags::SHARED_CONSTANTS].concat()
    {
        members.iter().for_each(|(name, value)| constants += &format!("{group} {name} {value}\n"));
    }
    fs::write(format!("{output_directory}/shared-constants"), constants)
}

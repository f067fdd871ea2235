#![no_main]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    schemawire::fuzzing::avro::check(input);
});

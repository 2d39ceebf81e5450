#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| _ = proviso_policy::properties::template(text));

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| proviso_fuzz::expression(text));

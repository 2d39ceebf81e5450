#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    proviso_policy::properties::args(text);
});

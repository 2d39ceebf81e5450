#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| proviso_store::ledger::properties::record(text));

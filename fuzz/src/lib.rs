//! The host's three pure modules, included by path. Fuzzing them needs no wasmtime, and makes
//! nothing of the host public. What must hold is in host/src/policy/properties.rs.

#![cfg(fuzzing)]
// Much of these modules serves the rest of the host.
#![allow(dead_code, unused_imports)]

#[path = "../../host/src/expr/mod.rs"]
mod expr;
#[path = "../../host/src/policy/mod.rs"]
mod policy;
#[path = "../../host/src/value/mod.rs"]
mod value;

use policy::properties;

pub fn args(text: &str) {
    properties::args(text);
}

pub fn template(source: &str) {
    properties::template(source);
}

pub fn expression(source: &str) {
    properties::expression(source);
}

//! Comparing two records.

use std::collections::BTreeSet;

use serde_json::Value;

/// Each place where `found` is not `expected`. A null field is an absent one, and numbers agree to
/// half a cent, since the reference keeps some as unrounded floats.
pub fn differences(path: &str, expected: &Value, found: &Value) -> Vec<String> {
    match (expected, found) {
        (Value::Object(a), Value::Object(b)) => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
            keys.into_iter()
                .flat_map(|key| differences(&format!("{path}.{key}"), &expected[key], &found[key]))
                .collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a
            .iter()
            .zip(b)
            .enumerate()
            .flat_map(|(at, (a, b))| differences(&format!("{path}[{at}]"), a, b))
            .collect(),
        _ if expected
            .as_f64()
            .zip(found.as_f64())
            .map_or(expected == found, |(a, b)| (a - b).abs() < 0.005) =>
        {
            Vec::new()
        }
        _ => vec![format!("{path}: expected {expected}, found {found}")],
    }
}

#[test]
fn a_cent_an_extra_field_or_another_order_is_a_difference() {
    use serde_json::json;

    let expected = json!({"price": 16.630000000000052, "ids": [1, 2]});
    assert!(
        differences("r", &expected, &json!({"price": 16.63, "ids": [1, 2], "note": null}))
            .is_empty()
    );
    let found = differences("r", &expected, &json!({"price": 16.64, "ids": [2, 1], "note": "x"}));
    let paths: Vec<_> = found.iter().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(paths, ["r.ids[0]", "r.ids[1]", "r.note", "r.price"]);
}

//! Ways to take old JSON apart, and to put it together again.

use serde_json::Value;

/// The name of an enum's variant, and its data.
pub fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|fields| fields.iter().next()) {
        Some((name, data)) => (name, data),
        None => (value.as_str().unwrap_or_default(), &Value::Null),
    }
}

/// The object with further keys, which replace any of the same names.
pub fn with(object: &Value, added: Value) -> Value {
    let fields = [object, &added]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten();
    Value::from_iter(fields.map(|(key, value)| (key.as_str(), value.clone())))
}

pub fn or(value: &Value, otherwise: Value) -> Value {
    if value.is_null() {
        otherwise
    } else {
        value.clone()
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

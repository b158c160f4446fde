//! The JSON Schema of `hookmoor.toml`, with which editors complete and check it.

use serde_json::{Map, Value, json};
use utoipa::{PartialSchema, ToSchema};

use super::file::Root;

pub fn json_schema() -> Value {
    let mut definitions = Vec::new();
    Root::schemas(&mut definitions);
    let definitions: Map<_, _> =
        definitions.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    let mut schema = json!(Root::schema());
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "hookmoor.toml".into();
    schema["$defs"] = definitions.into();
    fit_to_toml(&mut schema);
    schema
}

/// The derived schemas are made for an HTTP API, and so describe JSON.
fn fit_to_toml(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(items) => return items.iter_mut().for_each(fit_to_toml),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    keywords.values_mut().for_each(fit_to_toml);
    drop_null(keywords);
    for (keyword, from, to) in [("$ref", "components/schemas", "$defs"), ("description", "\n", " ")]
    {
        if let Some(Value::String(text)) = keywords.get_mut(keyword) {
            *text = text.replace(from, to);
        }
    }
    // Every list may be written as its one item.
    if let Some(item) = keywords.remove("items") {
        keywords.remove("type");
        keywords.insert("anyOf".into(), json!([{ "type": "array", "items": item }, item]));
    }
}

/// TOML has none: an optional key is left out.
fn drop_null(keywords: &mut Map<String, Value>) {
    if let Some(Value::Array(types)) = keywords.get("type") {
        keywords["type"] = types[0].clone();
    }
    if let Some(Value::Array(choices)) = keywords.get_mut("oneOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = &mut choices[..] {
            let only = std::mem::take(only);
            keywords.remove("oneOf");
            keywords.extend(only);
        }
    }
}

//! `docs/reference/config.md`, from the config's JSON Schema.

use std::fmt::Write;

use serde_json::Value;

use super::table;
use crate::config::json_schema;

const INTRODUCTION: &str = "# Config keys

Every key of `hookmoor.toml`. [Configuration](../configuration.md) explains the file, and
[`hookmoor.schema.json`](hookmoor.schema.json) gives an editor the same text. A list of one item needs no brackets.
";

pub fn page() -> String {
    let schema = Schema(json_schema());
    let mut page = INTRODUCTION.to_owned();
    schema.write_table(&mut page, "", &schema.0);
    let values = schema.0["$defs"].as_object().unwrap().iter().filter(|(name, _)| is_value(name));
    let rows = values.map(|(name, value)| {
        let (first, rest) = description(value).trim_end_matches('.').split_at(1);
        [name.clone(), format!("{}{rest}.", first.to_uppercase())]
    });
    page + "\n## Values\n" + &table(["Value", "Written as"], rows)
}

/// Kinds of value are named in lower case, and the rest after their Rust types.
fn is_value(name: &str) -> bool {
    name.starts_with(char::is_lowercase)
}

fn description(node: &Value) -> &str {
    node["description"].as_str().unwrap_or_default()
}

fn referred_name(node: &Value) -> Option<&str> {
    node["$ref"].as_str()?.rsplit('/').next()
}

struct Schema(Value);

impl Schema {
    /// Writes a table's keys, and then the sections of the tables in it.
    fn write_table(&self, page: &mut String, path: &str, node: &Value) {
        let is_required =
            |key: &str| node["required"].as_array().is_some_and(|all| all.contains(&key.into()));
        let mut keys: Vec<_> = node["properties"].as_object().unwrap().iter().collect();
        keys.sort_by_key(|(key, _)| !is_required(key));
        let (mut rows, mut inner) = (Vec::new(), Vec::new());
        for (key, value) in keys {
            let inner_path = format!("{path}.{key}").trim_start_matches('.').to_owned();
            if let Some(table) = self.table_at(value) {
                inner.push((format!("[{inner_path}]"), description(table), table));
            } else if let Some(table) = self.table_at(&value["additionalProperties"]) {
                inner.push((format!("[{inner_path}.NAME]"), description(table), table));
            } else if let Some(table) = self.table_at(&value["anyOf"][1]) {
                // Two lists may have one kind of table.
                let about = if description(value).is_empty() { table } else { value };
                inner.push((format!("[[{inner_path}]]"), description(about), table));
            } else {
                assert!(!description(value).is_empty(), "give `{inner_path}` a doc comment");
                let default = match value.get("default") {
                    Some(default) => format!("`{default}`"),
                    None if is_required(key) => "required".to_owned(),
                    None if value["type"] == "boolean" => "`false`".to_owned(),
                    None => String::new(),
                };
                rows.push([
                    format!("`{key}`"),
                    self.kind(value),
                    default,
                    description(value).to_owned(),
                ]);
            }
        }
        *page += &table(["Key", "Value", "Default", "Meaning"], rows);
        let mut written = Vec::new();
        for (heading, about, table) in inner {
            write!(page, "\n## `{heading}`\n\n{about}").unwrap();
            if let Some((_, earlier)) = written.iter().find(|(it, _)| *it == table) {
                writeln!(page, " Its keys are those of `{earlier}`.").unwrap();
            } else {
                page.push('\n');
                self.write_table(page, heading.trim_matches(['[', ']']), table);
                written.push((table, heading));
            }
        }
    }

    fn table_at(&self, node: &Value) -> Option<&Value> {
        Some(&self.0["$defs"][referred_name(node)?]).filter(|it| it.get("properties").is_some())
    }

    fn kind(&self, node: &Value) -> String {
        match (referred_name(node), node["type"].as_str()) {
            (Some(name), _) if is_value(name) => format!("[{name}](#values)"),
            (Some(name), _) => self.kind(&self.0["$defs"][name]),
            (_, Some("string")) => "text".to_owned(),
            (_, Some("object")) if node["additionalProperties"].is_object() => {
                format!("table of {}", self.kind(&node["additionalProperties"]))
            }
            (_, Some("object")) => "table".to_owned(),
            (_, Some(kind)) => kind.to_owned(),
            _ => node["anyOf"]
                .get(1)
                .map(|item| format!("list of {}", self.kind(item)))
                .unwrap_or_default(),
        }
    }
}

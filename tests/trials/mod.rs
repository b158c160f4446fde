//! Trials: `handler test` and `handler rehearse`.

mod fixtures;
mod neighbours;
mod order;
mod rehearsal;
mod rows;

use serde_json::{Value, json};

use crate::harness::script::GUEST;
use crate::harness::*;

/// The guest with `fixtures/1.json` and so on beside it, each a list of steps.
fn project(db: &Postgres, fixtures: &[&[Value]]) -> Project {
    let project = Project::new(&db.url(), GUEST);
    write_fixtures(&project, fixtures);
    project
}

fn write_fixtures(project: &Project, fixtures: &[&[Value]]) {
    let _ = std::fs::remove_dir_all(project.path("fixtures"));
    for (steps, number) in fixtures.iter().zip(1..) {
        let event = json!({ "id": format!("evt_{number}"), "type": "test", "steps": steps });
        project.write(&format!("fixtures/{number}.json"), event.to_string());
    }
}

/// The exit code and the lines of a command with `--json`.
fn outcome(project: &Project, args: &[&str]) -> (i32, Vec<Value>) {
    let finished = project.try_cli(&[args, &["--json"]].concat());
    let lines = serde_json::Deserializer::from_slice(&finished.stdout).into_iter();
    let lines: Vec<Value> = lines.map(Result::unwrap).collect();
    assert!(!lines.is_empty(), "{args:?}: {}", finished.stderr);
    (finished.code.unwrap(), lines)
}

/// Each as `update t {"id":1} {"id":2}`, sorted.
fn changes(run: &Value) -> Vec<String> {
    let line = |change: &Value| {
        let rows = [&change["before"], &change["after"]].into_iter().filter(|row| !row.is_null());
        let names = ["action", "table"].map(|name| change[name].as_str().unwrap().to_owned());
        names.into_iter().chain(rows.map(Value::to_string)).collect::<Vec<_>>().join(" ")
    };
    let mut lines: Vec<_> = run["changes"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

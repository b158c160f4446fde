use std::fs;
use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::*;

/// A Stripe event for the guest, with a type and an ordering key.
pub fn about(id: &str, kind: &str, key: &str, steps: &[Value]) -> Webhook {
    let event =
        json!({ "id": id, "type": kind, "data": { "object": { "id": key } }, "steps": steps });
    Webhook::stripe(event.to_string())
}

/// The ids that a command lists, with a space between each.
#[track_caller]
pub fn listed(engine: &Engine, args: &[&str]) -> String {
    let found = engine.json(args);
    found.iter().map(|it| it["id"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn read(engine: &Engine, file: &str) -> String {
    fs::read_to_string(engine.path(file)).unwrap()
}

pub fn parsed(response: &Response) -> Value {
    serde_json::from_slice(&response.body).unwrap()
}

pub fn time(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Asks for a path under `/api/`, and leaves the answer to be read.
pub fn ask(engine: &Engine, path: &str, token: &str) -> TcpStream {
    let addresses: Value = serde_json::from_str(&read(engine, "data/addresses.json")).unwrap();
    let Connection(mut stream) =
        Connection::open(addresses["admin"].as_str().unwrap().parse().unwrap()).unwrap();
    let request =
        Webhook::get(&format!("/api/{path}")).with("authorization", &format!("Bearer {token}"));
    stream.write_all(&request.head("connection: close")).unwrap();
    stream
}

/// All of an answer, streamed or not, with its head.
pub fn get_whole(engine: &Engine, path: &str, token: &str) -> String {
    std::io::read_to_string(ask(engine, path, token)).unwrap()
}

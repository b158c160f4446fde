//! A handler that does whatever its event says, so that one module serves every test.
//!
//! The event's `steps` run in order. Those under `steps_for.<handler>` run for that handler alone.

mod wasi;

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hookmoor_sdk::{Event, Failure, Outcome, Transaction, Value, handler, http, log};
use serde::Deserialize;

/// Lets a test make another version of the module by changing one byte.
static VERSION: [u8; 15] = *b"guest-version-a";

/// How many events this instance has begun.
static SERVED: AtomicU32 = AtomicU32::new(0);

#[derive(Deserialize)]
struct Script {
    #[serde(default)]
    steps: Vec<Step>,
    #[serde(default)]
    steps_for: HashMap<String, Vec<Step>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Execute(String, Vec<Param>),
    ExecuteIgnoringErrors(String),
    /// Runs a query, and stores its column `v` in the table `seen`.
    Query(String, Vec<Param>),
    Upsert {
        table: String,
        key: Columns,
        values: Columns,
        conflict: Conflict,
    },
    /// Makes a call, and stores the status and the body in the table `seen`.
    Call(String, String),
    /// Makes a GET that must succeed.
    Get(String),
    Skip(String),
    Retry(String),
    RetryAfter(u64),
    Reject(String),
    FailUntilAttempt(u32),
    Panic(String),
    PanicUnlessFresh,
    Log(String),
    Print(String),
    Sleep,
    /// Fails with all that WASI shows of the machine.
    Snoop,
    Loop,
    Recurse,
    EatMemory,
    FloodLogs,
    QueueEndlessRows,
}

type Columns = Vec<(String, Param)>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Conflict {
    Keep,
    Replace,
    ReplaceUnlessOlder(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Param {
    Null,
    Boolean(bool),
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
    Json(String),
    Id,
    Version,
    RawBody,
    Header(String),
    Attribute(String),
}

impl Param {
    fn value(self, event: &Event) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(flag) => Value::Boolean(flag),
            Self::Integer(number) => Value::Integer(number),
            Self::Real(number) => Value::Real(number),
            Self::Text(text) => Value::Text(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::Json(json) => Value::Json(json),
            Self::Id => Value::Text(event.id.clone()),
            Self::Version => Value::Text(String::from_utf8_lossy(black_box(&VERSION)).into()),
            Self::RawBody => Value::Bytes(event.raw_body()),
            Self::Header(name) => event.header(&name).map_or(Value::Null, Value::Bytes),
            Self::Attribute(name) => event.attribute(&name).map_or(Value::Null, Value::Text),
        }
    }
}

fn check() -> Result<(), Failure> {
    let settings: HashMap<String, String> = hookmoor_sdk::settings()?;
    settings.get("refuse").map_or(Ok(()), |reason| Err(Failure::reject(reason)))
}

#[handler(check = check)]
fn follow_script(event: Event, tx: &Transaction) -> Result<Outcome, Failure> {
    let fresh = SERVED.fetch_add(1, Ordering::Relaxed) == 0;
    let Script { mut steps, mut steps_for } = event.payload.parse()?;
    let handler = event.attribute("handler").unwrap_or_default();
    steps.extend(steps_for.remove(&handler).unwrap_or_default());
    let values = |params: Vec<Param>| -> Vec<Value> {
        params.into_iter().map(|param| param.value(&event)).collect()
    };

    for step in steps {
        match step {
            Step::Execute(sql, params) => drop(tx.execute(&sql, &*values(params))?),
            Step::ExecuteIgnoringErrors(sql) => drop(tx.execute(&sql, ())),
            Step::Query(sql, params) => {
                for row in tx.query(&sql, &*values(params))? {
                    let seen = format!("{:?}", row.get::<Value>("v")?);
                    tx.upsert("seen").set("id", &event.id).set("value", seen).keep();
                }
            }
            Step::Upsert { table, key, values, conflict } => {
                upsert(tx, &event, &table, key, values, conflict);
            }
            Step::Call(method, url) => {
                let answer = http::request(&method, &url).header("authorization", "mine").send()?;
                let seen = format!("{} {}", answer.status, String::from_utf8_lossy(&answer.body));
                tx.upsert("seen").set("id", &event.id).set("value", seen).keep();
            }
            Step::Get(url) => drop(http::get(&url).send()?.success()?),
            Step::Skip(reason) => return Ok(Outcome::skip(reason)),
            Step::Retry(reason) => return Err(Failure::retry(reason)),
            Step::RetryAfter(seconds) => {
                return Err(Failure::retry_after(Duration::from_secs(seconds), "later"));
            }
            Step::Reject(reason) => return Err(Failure::reject(reason)),
            Step::FailUntilAttempt(wanted) => {
                if event.attribute("attempt").unwrap_or_default().parse::<u32>()? < wanted {
                    return Err(Failure::retry("not yet"));
                }
            }
            Step::Panic(message) => panic!("{message}"),
            Step::PanicUnlessFresh => assert!(fresh, "this instance has been used"),
            Step::Log(message) => log::info(message),
            Step::Print(text) => wasi::print(&text),
            Step::Sleep => wasi::sleep_for_an_hour(),
            Step::Snoop => return Err(Failure::reject(wasi::surroundings())),
            Step::Loop => loop {
                black_box(());
            },
            Step::Recurse => drop(recurse(0)),
            Step::EatMemory => loop {
                black_box(Vec::<u8>::with_capacity(1 << 24).leak());
            },
            Step::FloodLogs => loop {
                log::info("again");
            },
            Step::QueueEndlessRows => loop {
                tx.upsert("effects").set("id", "x".repeat(1000)).keep();
            },
        }
    }
    Ok(Outcome::Done)
}

fn upsert(
    tx: &Transaction,
    event: &Event,
    table: &str,
    key: Columns,
    values: Columns,
    conflict: Conflict,
) {
    let mut row = tx.upsert(table);
    for (name, param) in key {
        row = row.key(&name, param.value(event));
    }
    for (name, param) in values {
        row = row.set(&name, param.value(event));
    }
    match conflict {
        Conflict::Keep => row.keep(),
        Conflict::Replace => row.replace(),
        Conflict::ReplaceUnlessOlder(version) => {
            row.replace_unless_older(&version.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

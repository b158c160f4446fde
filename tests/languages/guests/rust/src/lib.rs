//! The conformance cases. An event's type names one.

#[macro_use]
extern crate hookmoor_sdk;

use std::time::{Duration, UNIX_EPOCH};

use hookmoor_sdk::{
    Decimal, Event, Failure, Json, Outcome, Transaction, Value, http, log, now, random, settings,
};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Settings {
    greeting: String,
}

#[derive(Deserialize)]
struct Exact {
    big: i64,
    price: Decimal,
    note: Option<String>,
    document: Box<RawValue>,
}

#[derive(Deserialize)]
struct Versioned {
    version: i64,
}

#[derive(Deserialize)]
struct Call {
    url: String,
}

fn check() -> Result<(), Failure> {
    if settings::<Settings>()?.greeting.is_empty() {
        return Err(Failure::reject("the greeting is empty"));
    }
    Ok(())
}

fn exact(event: &Event, tx: &Transaction) -> Result<u64, Failure> {
    let Exact { big, price, note, document } = event.payload.parse()?;
    let row = tx.upsert("exact").key("id", &event.id).set("big", big).set("price", price);
    row.set("note", note).set("document", document).replace();
    let row = &tx.query("SELECT * FROM exact WHERE id = $1", (&event.id,))?[0];
    let copy = (
        format!("{} again", event.id),
        row.get::<i64>("big")? - 1,
        row.get::<Decimal>("price")?,
        row.get::<Option<String>>("note")?,
        row.get::<Json>("document")?,
    );
    Ok(tx.execute("INSERT INTO exact VALUES ($1, $2, $3, $4, $5)", copy)?)
}

fn values(tx: &Transaction) -> Result<u64, Failure> {
    let row = &tx.query("SELECT flag, ratio, bytes, absent, at FROM kinds", ())?[0];
    let copy = (
        row.get::<bool>("flag")?,
        row.get::<f64>("ratio")?,
        row.get::<Vec<u8>>("bytes")?,
        row.get::<Value>("absent")?,
        row.get::<String>("at")?,
    );
    Ok(tx.execute("INSERT INTO kinds VALUES ($1, $2, $3, $4, $5)", copy)?)
}

fn print() {
    println!("printed {}", 1);
    log::warn("logged");
    print!("unfinished");
}

/// A function that has been inlined leaves its line in a trace, and not its name.
#[inline(never)]
fn explode(id: &str) {
    panic!("no customer for {id}"); // the failing line
}

#[handler(check = check)]
fn conform(event: Event, tx: &Transaction) -> Result<Outcome, Failure> {
    let see = |value: String| tx.upsert("seen").set("id", &event.id).set("value", value).keep();
    tx.upsert("effects").set("id", &event.id).keep();
    match event.kind.as_str() {
        "exact" => see(exact(&event, tx)?.to_string()),
        "values" => drop(values(tx)?),
        "versioned" => {
            let Versioned { version } = event.payload.parse()?;
            let row = |rule| tx.upsert("versions").key("rule", rule).set("version", version);
            row("keep").keep();
            row("replace").replace();
            row("unless older").replace_unless_older(&["version"]);
        }
        "context" => see(format!(
            "{} {} {} {} {}",
            event.source,
            settings::<Settings>()?.greeting,
            String::from_utf8(event.header("X-Note").unwrap_or_default())?,
            event.attribute("attempt").unwrap_or_default(),
            event.raw_body().len()
        )),
        "fresh" => see(format!("{} {}", random(), now().duration_since(UNIX_EPOCH)?.as_secs())),
        "print" => print(),
        "skip" => return Ok(Outcome::skip("not ours")),
        "retry" => return Err(Failure::retry("not yet")),
        "later" => return Err(Failure::retry_after(Duration::from_hours(1), "in an hour")),
        "reject" => return Err(Failure::reject("never")),
        "panic" => explode(&event.id),
        "violation" => {
            let sql = "INSERT INTO versions VALUES ('twice', 1), ('twice', 2)";
            if let Err(error) = tx.execute(sql, ()) {
                let (class, constraint) = (&error.code[..2], error.constraint.unwrap_or_default());
                return Err(Failure::reject(format!("class {class} on {constraint}")));
            }
        }
        "call" => {
            let Call { url } = event.payload.parse()?;
            let answer =
                http::post(&url).header("X-Note", "asked").body("x".repeat(10_000)).send()?;
            let note = str::from_utf8(answer.header("x-note").unwrap_or_default())?;
            see(format!("{} {note} {}", answer.status, answer.body.len()));
        }
        _ => {}
    }
    Ok(Outcome::Done)
}

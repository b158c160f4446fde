//! What a running engine tells: through its admin port, its commands and its log.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::{Connection, Engine, Response, Webhook, until_some};

impl Engine {
    pub fn admin(&self, request: &Webhook) -> Response {
        self.connect_to_admin().send(request).unwrap()
    }

    /// A request to the admin API, with the token.
    pub fn api(&self, request: Webhook) -> Response {
        self.admin(&request.with("authorization", &self.bearer()))
    }

    /// The JSON lines of a streamed answer, as they come. Dropping it hangs up.
    pub fn api_stream(&self, request: Webhook) -> impl Iterator<Item = String> + use<> {
        let lines = BufReader::new(self.api_begin(request)).lines();
        lines.map(Result::unwrap).filter(|line| line.starts_with('{'))
    }

    /// Sends a request to the admin API, and leaves its answer unread.
    pub fn api_begin(&self, request: Webhook) -> TcpStream {
        let Connection(mut stream) = self.connect_to_admin();
        let request = request.with("authorization", &self.bearer()).with("connection", "close");
        stream.write_all(&request.bytes()).unwrap();
        stream
    }

    /// Gets paths under `/api/`, all on one connection.
    pub fn api_session(&self) -> impl FnMut(&str) -> Vec<u8> + use<> {
        let (mut connection, bearer) = (self.connect_to_admin(), self.bearer());
        move |path| {
            connection
                .send(&Webhook::get(&format!("/api/{path}")).with("authorization", &bearer))
                .unwrap()
                .body
        }
    }

    pub fn admin_address(&self) -> SocketAddr {
        let addresses: Value =
            serde_json::from_slice(&fs::read(self.path("data/addresses.json")).unwrap()).unwrap();
        addresses["admin"].as_str().unwrap().parse().unwrap()
    }

    fn connect_to_admin(&self) -> Connection {
        Connection::open(self.admin_address()).unwrap()
    }

    fn bearer(&self) -> String {
        format!("Bearer {}", fs::read_to_string(self.path("data/admin-token")).unwrap())
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json(&["status"]).remove(0)
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.json(&["show", id]).remove(0)
    }

    /// The attempts of an event's first delivery.
    #[track_caller]
    pub fn attempts(&self, id: &str) -> Vec<Value> {
        self.show(id)["deliveries"][0]["attempts"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn until_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        // Not through the command, whose start would cost more than the work that is awaited.
        until_some(what, || {
            let answer = self.api(Webhook::get("/api/status"));
            assert_eq!(answer.status, 200, "{}", answer.text());
            serde_json::from_slice(&answer.body).ok().filter(&holds)
        })
    }

    /// Waits for as long as the backlog keeps shrinking.
    #[track_caller]
    pub fn until_idle(&self) -> Value {
        let mut pending = u64::MAX;
        loop {
            let status = self.until_status("the backlog to drain", |status| {
                status["pending"].as_u64() < Some(pending)
            });
            pending = status["pending"].as_u64().unwrap();
            if pending == 0 {
                return status;
            }
            // A large backlog needs the CPU more than we need news of it.
            std::thread::sleep(std::time::Duration::from_millis((pending / 50).clamp(10, 500)));
        }
    }

    #[track_caller]
    pub fn until_live(&self) {
        let live = |handler: &Value| handler["source"].is_null() || handler["version"].is_string();
        self.until_status("the handlers to go live", |status| {
            status["handlers"].as_array().unwrap().iter().all(live)
        });
    }

    pub fn metrics(&self) -> String {
        self.admin(&Webhook::get("/metrics")).text()
    }

    /// The sum of a metric's series that have all these labels, each written `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> u64 {
        let metrics = self.metrics();
        let series = metrics.lines().filter(|line| line.starts_with(&format!("{name}{{")));
        let series = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap()).into_owned()
    }

    /// The first log line that has all these parts.
    #[track_caller]
    pub fn until_logged(&self, parts: &[&str]) -> Value {
        until_some(&format!("a log line with {parts:?}"), || {
            let log = self.log();
            serde_json::from_str(
                log.lines().find(|line| parts.iter().all(|part| line.contains(part)))?,
            )
            .ok()
        })
    }
}

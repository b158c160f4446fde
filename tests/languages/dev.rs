//! `dev`, with a handler in C because that builds fastest.

use std::fs;

use serde_json::json;

use super::workshop::C;
use crate::harness::*;

#[test]
fn it_builds_first_swaps_on_save_and_outlives_a_broken_save() {
    let (db, mut project) = (Postgres::empty(), C.project());
    project.env.push(("DATABASE_URL".into(), db.url()));
    project
        .configure("[handlers.app]\nsource = 'stripe'\nevents = '*'\nmodule = 'app/handler.wasm'");
    let source = fs::read_to_string(project.path("app/handler.c")).unwrap();
    let mut engine = project.launch(&["dev"]);
    let printed = |part: &str, times| until(part, || engine.log().matches(part).count() == times);
    let send =
        |id, kind| engine.accept([Webhook::stripe(json!({ "id": id, "type": kind }).to_string())]);

    send("evt_1", "order.paid");
    printed("evt_1 app │ got order.paid\n", 1);
    printed("evt_1 app order.paid: done\n", 1);

    engine.write("app/handler.c", "int broken(");
    printed("the build failed, and the old module keeps serving", 1);
    assert_contains(engine.log(), "handler.c:1:");
    send("evt_2", "order.sent");
    printed("evt_2 app order.sent: done", 1);

    engine.write("app/handler.c", source.replace("hm_done()", r#"hm_reject("\033[2J")"#));
    printed("a module is live", 2);
    send("evt_3", "order.paid");
    printed("evt_3 app order.paid: dead", 1);
    assert_contains(engine.log(), r": \u{1b}[2J");

    engine.terminate();
    assert_eq!(engine.log().matches(" building").count(), 3);
}

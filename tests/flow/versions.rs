//! `handler list` and `handler rollback`.

use super::*;
use crate::harness::script::plain;

#[test]
fn rollbacks_undo_deploys_one_by_one_and_survive_a_restart() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    assert_contains(engine.cli_error(&["handler", "rollback", "guest"]), "no earlier version");
    let live = |engine: &Engine| {
        engine.json(&["handler", "list"])[0]["version"].as_str().unwrap().to_owned()
    };
    let mut versions = vec![live(&engine)];
    for letter in ['b', 'c'] {
        engine.write("next.wasm", guest_version(letter));
        engine.cli(&["handler", "deploy", "guest", "next.wasm"]);
        versions.push(live(&engine));
    }

    for (id, how, at) in [("1", &[][..], 1), ("2", &[], 0), ("3", &["--to", &versions[2][..6]], 2)]
    {
        assert_contains(
            engine.cli(&[&["handler", "rollback", "guest"], how].concat()),
            &versions[at],
        );
        engine.restart();
        engine.accept([plain(id)]);
        engine.until_idle();
        assert_eq!(engine.attempts(id)[0]["version"], *versions[at]);
    }
    assert_eq!(db.run("SELECT right(note, 1) FROM effects ORDER BY id"), ["b", "a", "c"]);
    let origins: Vec<_> =
        engine.json(&["handler", "list", "guest"]).iter().map(|it| it["origin"].clone()).collect();
    assert_eq!(origins, ["rollback", "rollback", "rollback", "command", "command", "config"]);
    assert_contains(
        engine.cli_error(&["handler", "rollback", "guest", "--to", "zz"]),
        "has no version zz",
    );
    assert_contains(engine.cli_error(&["handler", "list", "gest"]), "did you mean `guest`?");
}

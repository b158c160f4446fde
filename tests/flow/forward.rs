//! `builtin:forward`, with no Postgres anywhere.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::*;

const KEYS: [&str; 2] = ["the key that the application has", "the key that it will have next.."];

fn project(keys: &str) -> Project {
    let project = Project::empty();
    let config = format!(
        "listen = '{}'\nadmin.listen = '127.0.0.1:0'
        [sources.github]\nprovider = 'github'\nsecrets = ['{GITHUB_SECRET}']
        [handlers.app]\nsource = 'github'\nevents = ['*']\nmodule = 'builtin:forward'\nretry.first = '10ms'\n{keys}",
        project.intake
    );
    project.write("hookmoor.toml", config);
    project
}

fn forwarding_to(app: &Mock) -> Engine {
    let secrets = KEYS.map(|key| format!("whsec_{}", BASE64_STANDARD.encode(key)));
    project(&format!(
        "settings.url = '{}/hooks?from=hookmoor'\ncredentials.'{}'.sign = {secrets:?}",
        app.url(),
        app.address
    ))
    .start()
}

/// As a Standard Webhooks library would check it.
#[track_caller]
fn assert_signed(asked: &Asked) {
    let [id, timestamp, signatures] = ["webhook-id", "webhook-timestamp", "webhook-signature"]
        .map(|name| asked.header(name).unwrap());
    assert!(timestamp.parse::<u64>().unwrap().abs_diff(unix_now()) < 300 && !id.contains('.'));
    let signature = |key| {
        let mac = hmac_hex(key, &[format!("{id}.{timestamp}.").as_bytes(), &asked.body]);
        format!("v1,{}", BASE64_STANDARD.encode(hex::decode(mac).unwrap()))
    };
    assert_eq!(signatures, KEYS.map(signature).join(" "));
}

#[test]
fn events_arrive_signed_and_byte_for_byte() {
    let app = Mock::serve(|_| Reply::new(204, ""));
    let engine = forwarding_to(&app);
    let large = format!(r#"{{ "n": 820982911946154509, "text": "{}" }}"#, "é".repeat(2 << 20));
    let bodies = [("application/json", large.as_bytes()), ("text/plain", b"caf\xE9")];
    for (index, (media_type, body)) in bodies.into_iter().enumerate() {
        engine
            .accept([Webhook::github("push", &format!("id {index}"), body)
                .with("content-type", media_type)]);
        engine.until_idle();
        let asked = app.asked().remove(index);
        assert_signed(&asked);
        assert!(asked.body == body);
        assert_eq!((&*asked.method, &*asked.target), ("POST", "/hooks?from=hookmoor"));
        assert_eq!(
            ["content-type", "hookmoor-source", "hookmoor-event-id", "hookmoor-event-type"]
                .map(|name| asked.header(name).unwrap()),
            [media_type, "github", &format!("id%20{index}"), "push"]
        );
    }
}

#[test]
fn only_a_2xx_is_done_and_only_a_replay_changes_the_id() {
    let app = Mock::serve(|asked| match asked.header("hookmoor-attempt") {
        Some("1") => Reply::new(500, "no such column"),
        Some("2") => Reply::new(302, "").with("location", "/login"),
        _ => Reply::new(200, ""),
    });
    let engine = forwarding_to(&app);
    engine.accept([Webhook::github("push", "one", "{}")]);
    engine.until_state("one", "done");
    assert_eq!(engine.attempts("one")[0]["detail"], "the answer was 500\nno such column");
    engine.cli(&["replay", "one"]);

    let asked = app.asked();
    let ids: Vec<_> = asked.iter().map(|asked| asked.header("webhook-id").unwrap()).collect();
    assert!(ids.len() == 4 && ids[0] == ids[2] && ids[2] != ids[3], "{ids:?}");
}

#[test]
fn events_wait_through_the_applications_absence_and_a_crash() {
    let mut app = Mock::serve(|_| Reply::new(200, ""));
    app.stop();
    let mut engine = forwarding_to(&app);
    let push = |n| {
        Webhook::github(
            "push",
            &format!("{n:02}"),
            format!(r#"{{"n":{n},"ref":"main","repository":{{"id":1}}}}"#),
        )
    };
    engine.accept((0..30).map(push));
    engine.until_logged(&["target is down"]);
    engine.restart();
    app.start();
    assert_eq!(engine.until_idle()["dead"], 0);
    let arrived: Vec<u8> = app
        .asked()
        .iter()
        .map(|it| it.header("hookmoor-event-id").unwrap().parse().unwrap())
        .collect();
    assert_eq!(arrived, (0..30).collect::<Vec<_>>());
}

#[test]
fn bad_settings_are_refused_at_load() {
    for (keys, advice) in [
        ("", "missing field `url`"),
        ("settings.url = 'app.test/hooks'", "is not a URL"),
        ("settings.url = 'https://me:pass@app.test'", "give that as `basic`"),
        (
            "settings.url = 'http://app:3000/a'\nallow_hosts = 'http://app:3000'",
            r#"credentials."http://app:3000".sign"#,
        ),
    ] {
        assert_contains(project(keys).cli_error(&["serve"]), advice);
    }
}

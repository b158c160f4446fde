//! `builtin:forward`: posts each event to an application. The engine signs it, as Standard Webhooks says.

use hookmoor_sdk::{Event, Failure, Transaction, handler, http};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: String,
}

fn check() -> Result<(), Failure> {
    let Settings { url } = hookmoor_sdk::settings()?;
    let lower = url.to_lowercase();
    let parts = lower.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
    let Some((scheme, rest)) = parts.filter(|_| url.bytes().all(|byte| byte.is_ascii_graphic()))
    else {
        return Err(Failure::reject(
            "`settings.url` is not a URL; write it like \"https://app.example.com/webhooks\"",
        ));
    };
    let host = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    if host.contains('@') {
        return Err(Failure::reject(
            "`settings.url` has a login in it; give that as `basic` in the host's `credentials`",
        ));
    }
    if !http::credentials(&url).is_some_and(|kinds| kinds.iter().any(|kind| kind == "sign")) {
        return Err(Failure::reject(format!(
            "it needs a secret to sign with; give the handler `credentials.\"{scheme}://{host}\".sign = {{ env = \"FORWARD_SECRET\" }}`"
        )));
    }
    Ok(())
}

#[handler(check = check)]
fn forward(event: Event, _: &Transaction) -> Result<(), Failure> {
    let Settings { url } = hookmoor_sdk::settings()?;
    let (media_type, body): (Vec<u8>, Vec<u8>) = match event.payload.json() {
        Some(json) => (b"application/json".into(), json.into()),
        None => (
            event.header("content-type").unwrap_or(b"application/octet-stream".into()),
            event.raw_body(),
        ),
    };
    let request = http::post(&url)
        .header("content-type", media_type)
        .header("hookmoor-source", &event.source)
        .header("hookmoor-event-id", http::escape(&event.id))
        .header("hookmoor-event-type", http::escape(&event.kind))
        .header("hookmoor-attempt", event.attribute("attempt").unwrap_or_default());
    request.body(body).send()?.success().map(drop)
}

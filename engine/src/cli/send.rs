//! `send`: posts a payload as its provider would.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, bail};
use jiff::Timestamp;
use reqwest::StatusCode;
use serde_json::json;

use super::args::Send;
use super::output::Output;
use crate::admin::api::Addresses;
use crate::config::{ConfigFile, Source};
use crate::providers::{Draft, Request, Signed, Verdict};

pub async fn run(file: &ConfigFile, args: Send, output: Output) -> anyhow::Result<()> {
    let (source, fixed) = (file.source(&args.source)?, file.fixed());
    let path = source.paths[0].clone();
    let draft = Draft {
        path: path.clone(),
        body: read(&args.file)?,
        kind: args.kind,
        id: args.id,
        content_type: args.content_type,
    };
    let signed = source.endpoint.sign(draft, Timestamp::now())?;
    let ids = event_ids(&source, &signed);

    let status =
        post(Addresses::of(&fixed.data_dir)?.intake, fixed.tls.is_some(), &path, signed).await?;
    let advice = ids
        .first()
        .filter(|_| status.is_success())
        .map(|id| format!("; see it with `hookmoor show {id}`"));
    output.say(
        &json!({ "status": status.as_u16(), "ids": ids }),
        format!("{status}{}", advice.unwrap_or_default()),
    )?;
    if !status.is_success() {
        bail!("the request was refused; `hookmoor rejections` says why");
    }
    Ok(())
}

pub async fn post(
    intake: SocketAddr,
    tls: bool,
    path: &str,
    signed: Signed,
) -> anyhow::Result<StatusCode> {
    let query = if signed.query.is_empty() { String::new() } else { format!("?{}", signed.query) };
    let url = format!("{}://{intake}{path}{query}", if tls { "https" } else { "http" });
    // The certificate is for the public name, and this goes to the engine's own socket.
    let client = crate::http_client::local().tls_danger_accept_invalid_certs(true).build()?;
    let request = signed
        .headers
        .iter()
        .fold(client.post(url), |request, (name, value)| request.header(name, value));
    let response = request.body(signed.body).send().await.map_err(reqwest::Error::without_url);
    Ok(response.with_context(|| format!("cannot post to {intake}; is hookmoor running?"))?.status())
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    if file != "-" {
        return std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    }
    let mut body = Vec::new();
    io::stdin().read_to_end(&mut body)?;
    Ok(body)
}

/// The ids that the engine will find.
fn event_ids(source: &Source, signed: &Signed) -> Vec<String> {
    let headers: Vec<_> =
        signed.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    let (path, query, body) = (&source.paths[0], &signed.query, &signed.body);
    let request =
        Request { method: "POST", path, query, headers: &headers, body, ..Request::default() };
    match source.endpoint.verify(&request, Timestamp::now()) {
        Verdict::Authentic(authentic) => {
            authentic.events.into_iter().map(|event| event.id).collect()
        }
        _ => Vec::new(),
    }
}

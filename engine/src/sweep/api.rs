//! Calls to a provider's API.
//!
//! Every URL is made here from the configured one, and no redirect is followed, so the credential
//! goes nowhere else. Errors never quote an answer, which may echo it.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::header::HeaderMap;
use reqwest::{Client, StatusCode};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::config::{Login, Sweep};
use crate::event::Moment;
use crate::http_client;

const WITHIN: Duration = Duration::from_mins(1);
/// Room for GitHub's largest payload, however it is escaped.
const MOST_BYTES: usize = 128 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A provider that asks for longer ends the sweep, and the next one goes on.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const TRIES_AFTER_FAILURE: u32 = 3;
const TRIES_AFTER_LIMIT: u32 = 7;

pub struct Api<'a> {
    client: Client,
    sweep: &'a Sweep,
}

pub struct Answer {
    status: StatusCode,
    pub headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let advice = "the provider's answer is not what its API documents; check `api_url`";
        serde_json::from_slice(&self.body).map_err(|_| anyhow!(advice))
    }

    fn number(&self, header: &str) -> Option<u64> {
        self.headers.get(header)?.to_str().ok()?.parse().ok()
    }

    /// How long it asks us to wait, if it is a rate limit. GitHub's may be a 403.
    fn limit(&self) -> Option<Duration> {
        let spent = self.number("x-ratelimit-remaining") == Some(0);
        let until_reset = (self.number("x-ratelimit-reset").filter(|_| spent))
            .map(|at| Moment::from_millis(at.saturating_mul(1_000)).since(Moment::now()));
        let asked = self.number("retry-after").map(Duration::from_secs).or(until_reset);
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => Some(asked.unwrap_or_default()),
            StatusCode::FORBIDDEN => asked,
            _ => None,
        }
    }
}

impl<'a> Api<'a> {
    pub fn new(sweep: &'a Sweep) -> anyhow::Result<Self> {
        Ok(Self { client: http_client::to(&sweep.api_url).timeout(WITHIN).build()?, sweep })
    }

    /// `None` for a 404. It waits out rate limits and brief failures.
    pub async fn get(
        &self,
        path: &str,
        query: &str,
        headers: &[(&str, &str)],
    ) -> anyhow::Result<Option<Answer>> {
        let mut tries = 0;
        loop {
            let backoff = FIRST_PAUSE * (1 << tries);
            let (problem, pause, most_tries) = match self.ask(path, query, headers).await {
                Err(error) => (error, backoff, TRIES_AFTER_FAILURE),
                Ok(answer) => match (answer.limit(), answer.status) {
                    (Some(asked), _) => {
                        let problem = anyhow!("the provider's rate limit has been reached");
                        (problem, asked.max(backoff), TRIES_AFTER_LIMIT)
                    }
                    (_, status) if status.is_success() => return Ok(Some(answer)),
                    (_, StatusCode::NOT_FOUND) => return Ok(None),
                    (_, status) if status.is_server_error() => {
                        (anyhow!("the provider answered {status}"), backoff, TRIES_AFTER_FAILURE)
                    }
                    (_, status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => bail!(
                        "the provider answered {status}; give `sweep` a credential that is current, and may read events"
                    ),
                    (_, status) => {
                        bail!("the provider answered {status}; check `sweep` in the config")
                    }
                },
            };
            if tries >= most_tries || pause > LONGEST_PAUSE {
                return Err(problem);
            }
            tries += 1;
            tokio::time::sleep(pause).await;
        }
    }

    async fn ask(
        &self,
        path: &str,
        query: &str,
        headers: &[(&str, &str)],
    ) -> anyhow::Result<Answer> {
        let mut url = self.sweep.api_url.clone();
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        let request = match &self.sweep.login {
            Login::Bearer(token) => self.client.get(url).bearer_auth(token),
            Login::GitHubApp { id, key } => self.client.get(url).bearer_auth(app_token(*id, key)?),
        };
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = request.send().await.map_err(reqwest::Error::without_url);
        let mut response = response.context("cannot reach the provider's API")?;
        let body = http_client::read_body(&mut response, MOST_BYTES).await?;
        Ok(Answer { status: response.status(), headers: response.headers().clone(), body })
    }
}

/// The JWT that a GitHub App signs in with. It is dated a minute back, in case the clocks differ.
fn app_token(id: u64, key: &RsaKeyPair) -> anyhow::Result<String> {
    let now = Moment::now().millis() / 1_000;
    let parts = [
        json!({ "alg": "RS256", "typ": "JWT" }),
        json!({ "iss": id.to_string(), "iat": now - 60, "exp": now + 300 }),
    ];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| anyhow!("cannot sign with `private_key`"))?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

/// Of a URL that a provider names as the next page, the only part that we take.
pub fn query_of(url: &str) -> String {
    url.split_once('?').map(|(_, query)| query.to_owned()).unwrap_or_default()
}

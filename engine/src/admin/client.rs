//! The admin API from the outside. Commands use nothing else to reach a running engine.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, bail};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::api::{Addresses, Problem};
use super::lines::Lines;
use crate::data_dir::DataDir;

const START_IT: &str = "start it with `hookmoor serve` or `hookmoor dev`";

pub struct Client {
    http: reqwest::Client,
    token: String,
    pub addresses: Addresses,
    /// As it is bound, which may be to every interface.
    pub listening_on: SocketAddr,
}

impl Client {
    pub fn new(data_dir: &DataDir) -> anyhow::Result<Self> {
        let token = read(&data_dir.admin_token())?.trim().to_owned();
        // No connection is kept: while a command waits at a prompt, nothing would see the engine close it.
        let http = crate::http_client::local().pool_max_idle_per_host(0).build()?;
        let bound = Addresses::bound(data_dir)?;
        Ok(Self { http, token, addresses: bound.reachable(), listening_on: bound.intake })
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> anyhow::Result<T> {
        Ok(self.send(self.request(Method::GET, path).query(query)).await?.json().await?)
    }

    pub async fn get_bytes(&self, path: &str) -> anyhow::Result<bytes::Bytes> {
        Ok(self.send(self.request(Method::GET, path)).await?.bytes().await?)
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        Ok(self.send(self.request(Method::POST, path).json(body)).await?.json().await?)
    }

    pub async fn put<T: DeserializeOwned>(&self, path: &str, body: Vec<u8>) -> anyhow::Result<T> {
        Ok(self.send(self.request(Method::PUT, path).body(body)).await?.json().await?)
    }

    /// For routes that answer a line at a time.
    pub async fn lines<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> anyhow::Result<Lines<T>> {
        self.send(request).await.map(Lines::new)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("http://{}/api/{path}", self.addresses.admin))
            .bearer_auth(&self.token)
    }

    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = match request.send().await {
            Err(error) if error.is_connect() => {
                bail!("hookmoor is not answering at {}; {START_IT}", self.addresses.admin)
            }
            response => response?,
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.json().await {
            Ok(Problem { error }) => bail!(error),
            Err(_) => bail!("the admin API answered {status}"),
        }
    }
}

impl Addresses {
    /// Where to reach the engine that is using a data folder.
    pub fn of(data_dir: &DataDir) -> anyhow::Result<Self> {
        Self::bound(data_dir).map(Self::reachable)
    }

    fn bound(data_dir: &DataDir) -> anyhow::Result<Self> {
        Ok(serde_json::from_str(&read(&data_dir.addresses())?)?)
    }

    fn reachable(self) -> Self {
        Self { intake: reachable(self.intake), admin: reachable(self.admin) }
    }
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

fn read(path: &std::path::Path) -> anyhow::Result<String> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            bail!("hookmoor is not running with this config; {START_IT}")
        }
        text => text.with_context(|| {
            format!("cannot read {}; run this as the user that runs hookmoor", path.display())
        }),
    }
}

//! The few calls that verification makes: for a certificate, or to confirm a subscription.
//!
//! The provider layer has checked each URL against the provider's exact hosts. The rest of the URL is
//! chosen by whoever sent the request, so the cache and the number of calls in flight are bounded.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use crate::providers::Certificate;

const WITHIN: Duration = Duration::from_secs(8);
const MOST_BYTES: usize = 64 << 10;
const MOST_CALLS: usize = 8;
const MOST_CACHED: usize = 256;
const KEEP_FOR: Duration = Duration::from_hours(24);

type Slot = Arc<OnceCell<Arc<Certificate>>>;

pub struct Fetcher {
    /// Built on first use, since loading the system's roots takes a while.
    client: OnceLock<reqwest::Result<reqwest::Client>>,
    calls: Semaphore,
    certificates: Mutex<HashMap<String, (Instant, Slot)>>,
}

impl Default for Fetcher {
    fn default() -> Self {
        Self {
            client: OnceLock::new(),
            calls: Semaphore::new(MOST_CALLS),
            certificates: Mutex::default(),
        }
    }
}

impl Fetcher {
    /// Requests that need the same one share a call.
    pub async fn certificate(&self, url: &str) -> anyhow::Result<Arc<Certificate>> {
        let fetch = || async { Ok(Arc::new(Certificate::from_pem(&self.get(url).await?)?)) };
        self.slot(url).get_or_try_init(fetch).await.cloned()
    }

    /// The errors leave out the URL, which may hold a token.
    pub async fn get(&self, url: &str) -> anyhow::Result<Vec<u8>> {
        let _call = self
            .calls
            .try_acquire()
            .map_err(|_| anyhow!("too many calls to providers are in flight"))?;
        let client =
            self.client.get_or_init(|| crate::http_client::builder().timeout(WITHIN).build());
        let client = client.as_ref().map_err(|error| anyhow!("cannot set up TLS: {error}"))?;
        let mut response = client.get(url).send().await.map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "the provider answered {}", response.status());
        crate::http_client::read_body(&mut response, MOST_BYTES).await
    }

    fn slot(&self, url: &str) -> Slot {
        let mut certificates = self.certificates.lock();
        if let Some((_, slot)) =
            certificates.get(url).filter(|(since, _)| since.elapsed() < KEEP_FOR)
        {
            return slot.clone();
        }
        if certificates.len() >= MOST_CACHED {
            // Failures go first, so that made-up URLs cannot push out real certificates.
            let victim =
                certificates.iter().min_by_key(|(_, (since, slot))| (slot.initialized(), *since));
            let victim = victim.map(|(url, _)| url.clone()).unwrap_or_default();
            certificates.remove(&victim);
        }
        let slot = Slot::default();
        certificates.insert(url.to_owned(), (Instant::now(), slot.clone()));
        slot
    }
}

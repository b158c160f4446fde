//! `dashboard`: a link that signs in.

use serde_json::json;

use super::output::Output;
use crate::admin::Client;
use crate::admin::api::{Pass, PassOrder};

pub async fn run(client: &Client, read_only: bool, output: Output) -> anyhow::Result<()> {
    let Pass { pass, access, expires_at } = client.post("pass", &PassOrder { read_only }).await?;
    // A browser sends no fragment, so the pass reaches no proxy's log.
    let url = format!("http://{}/#pass={pass}", client.addresses.admin);
    output.say(&json!({ "url": url, "access": access, "expires_at": expires_at }), &url)?;
    if !output.json {
        let may = if read_only { "look, but not at bodies or errors," } else { "look and act" };
        eprintln!("Whoever has this link can {may} until {expires_at}.");
    }
    Ok(())
}

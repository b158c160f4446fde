//! `builtin:github`: pull requests merged into the default branch, into the table of `schema.sql`.

use hookmoor_sdk::{Event, Failure, Outcome, Transaction, handler};
use serde::Deserialize;

#[derive(Deserialize)]
struct Closed {
    pull_request: PullRequest,
    repository: Repository,
}

#[derive(Deserialize)]
struct PullRequest {
    id: i64,
    number: i64,
    title: String,
    merged: Option<bool>,
    merged_at: Option<String>,
    /// Null once the author's account is deleted.
    user: Option<User>,
    base: Base,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Base {
    #[serde(rename = "ref")]
    branch: String,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    default_branch: String,
}

#[handler]
fn github(event: Event, tx: &Transaction) -> Result<Outcome, Failure> {
    if event.kind != "pull_request.closed" {
        return Ok(Outcome::skip("not a closed pull request"));
    }
    let Closed { pull_request: pull, repository } = event.payload.parse()?;
    if pull.merged != Some(true) {
        return Ok(Outcome::skip("closed without merging"));
    }
    if pull.base.branch != repository.default_branch {
        let branch = pull.base.branch;
        return Ok(Outcome::skip(format!("merged into `{branch}`, not the default branch")));
    }
    tx.upsert("merged_pull_requests")
        .key("id", pull.id)
        .set("number", pull.number)
        // Anyone can choose a title, and Postgres text cannot hold NUL.
        .set("title", pull.title.replace('\0', "\u{FFFD}"))
        .set("merged_at", pull.merged_at)
        .set("author", pull.user.map(|user| user.login))
        .set("repository", repository.full_name)
        .keep();
    Ok(Outcome::Done)
}

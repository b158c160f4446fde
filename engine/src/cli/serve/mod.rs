//! `serve` and `dev`.

mod rebuild;

use serde_json::json;

use self::rebuild::Rebuilder;
use super::migrate;
use super::output::Output;
use crate::config::ConfigFile;
use crate::private_postgres::PrivatePostgres;
use crate::server;

pub async fn serve(file: ConfigFile) -> anyhow::Result<()> {
    let _lock = file.fixed().data_dir.lock()?;
    Box::pin(server::run(file)).await
}

pub async fn dev(mut file: ConfigFile, output: Output) -> anyhow::Result<()> {
    let data_dir = file.fixed().data_dir;
    let _lock = data_dir.lock()?;
    // From here on Ctrl-C is ours to handle, so Postgres is never left running.
    let mut stopped = std::pin::pin!(super::scratch::interrupted()?);
    let rebuilder = tokio::select! {
        () = &mut stopped => return Ok(()),
        rebuilder = Rebuilder::start(file.reread()?) => rebuilder?,
    };
    let postgres = file
        .lacks_database_url()
        .then(|| PrivatePostgres::lasting(&data_dir.0.join("postgres")))
        .transpose()?;
    if let Some(postgres) = &postgres {
        let (url, path) = (postgres.url(), data_dir.private_database_url());
        crate::data_dir::write_private(&path, url.as_bytes())?;
        let advice = format!(
            "a private Postgres is running; open it with: psql \"$(cat {})\"",
            path.display()
        );
        output.say(&json!({ "database_url_file": path }), advice)?;
        file.fallback_url = Some(url);
    }
    if file.migrations().is_dir() && !file.database_names().is_empty() {
        tokio::select! {
            biased;
            () = stopped => return Ok(()),
            migrated = migrate::run(&file, None, output) => migrated?,
        }
    }
    let ran = tokio::select! {
        ran = Box::pin(server::run(file)) => ran,
        never = rebuilder.watch() => match never {},
    };
    let _ = std::fs::remove_file(data_dir.private_database_url());
    ran
}

/// Lets a command reach the private Postgres of a `dev` that is running.
pub fn beside_dev(mut file: ConfigFile) -> ConfigFile {
    file.fallback_url = std::fs::read_to_string(file.fixed().data_dir.private_database_url()).ok();
    file
}

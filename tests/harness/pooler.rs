//! A pooler in front of a test's Postgres.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::{Postgres, free_port, until};

/// In transaction mode, with fewer backends than clients, so that they really are shared.
pub struct PgBouncer {
    process: Child,
    pub url: String,
}

impl PgBouncer {
    pub fn before(db: &Postgres) -> Self {
        let (port, url) = (free_port(), url::Url::parse(&db.url()).unwrap());
        let config = db.server.cluster().with_file_name("pgbouncer.ini");
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres password={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n",
            db.address().port(),
            url.password().unwrap()
        );
        fs::write(&config, settings).unwrap();
        // Like Postgres, it will not run as root.
        let owner = fs::metadata(db.server.cluster()).unwrap();
        let process =
            Command::new("pgbouncer").arg(config).uid(owner.uid()).stderr(Stdio::null()).spawn();
        let this = Self {
            process: process.expect("install pgbouncer, as scripts/test does"),
            url: db.url_via(port),
        };
        until("PgBouncer to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        this
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

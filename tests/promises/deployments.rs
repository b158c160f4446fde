//! As it is really deployed: behind a pooler, over TLS, and with its socket held by a service manager.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use super::oracle::{self, Plan};
use super::{bad_handlers, crashes, values};
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn the_oracle_holds_through_pgbouncer_with_default_settings() {
    let db = oracle::database();
    crashes::crashing(Plan::new(3_000, 8), &db, &PgBouncer::before(&db).url, &[])
        .assert_exactly_once_despite_crashes();
}

#[test]
fn values_and_failures_are_the_same_through_pgbouncer() {
    for suite in [values::values_arrive_exactly, bad_handlers::bad_sql_fails_alone] {
        let db = Postgres::start();
        suite(&db, &PgBouncer::before(&db).url);
    }
}

/// Makes Postgres refuse anything but TLS, with a certificate for `localhost` alone.
fn require_tls(db: &mut Postgres, authority: &Authority) {
    let (cluster, (certificate, key)) = (db.server.cluster(), authority.issue("localhost"));
    let files = [
        ("server.crt", &*certificate),
        ("server.key", &*key),
        ("pg_hba.conf", "hostssl all all all scram-sha-256"),
    ];
    db.run("ALTER SYSTEM SET ssl = on");
    for (name, text) in files {
        fs::write(cluster.join(name), text).unwrap();
        fs::set_permissions(cluster.join(name), fs::Permissions::from_mode(0o600)).unwrap();
        chown(cluster.join(name), Some(fs::metadata(&cluster).unwrap().uid()), None).unwrap();
    }
    db.restart();
}

#[test]
fn the_oracle_values_and_failures_hold_over_tls() {
    let oracle = |db: &Postgres, url: &str| {
        crashes::crashing(Plan::new(2_000, 8), db, url, &[]).assert_exactly_once_despite_crashes();
    };
    let suites: [fn(&Postgres, &str); 3] =
        [oracle, values::values_arrive_exactly, bad_handlers::bad_sql_fails_alone];
    for suite in suites {
        let (mut db, authority, folder) = (oracle::database(), Authority::new(), Project::empty());
        require_tls(&mut db, &authority);
        folder.write("root.pem", authority.pem());
        let query =
            format!("?sslmode=verify-full&sslrootcert={}", folder.path("root.pem").display());
        suite(&db, &(db.url().replace("127.0.0.1", "localhost") + &query));
    }
}

#[test]
fn sslmode_means_what_it_means_to_libpq() {
    let (mut db, authority) = (Postgres::empty(), Authority::new());
    let mut project = Project::new("", "");
    project.write("ours.pem", authority.pem());
    project.write("other.pem", Authority::new().pem());
    // The system trusts the server's authority, which must not matter once `sslrootcert` names another.
    project.env.push(("SSL_CERT_FILE".into(), "ours.pem".into()));
    let mut connects = |db: &Postgres, host: &str, query: &str| {
        project.env[0].1 = format!("{}?{query}", db.url().replace("127.0.0.1", host));
        project.try_cli(&["check"]).code == Some(0)
    };
    for (query, expected) in [
        ("", true),
        ("sslmode=allow", true),
        ("sslmode=require", false),
        ("sslmode=verify-ca&sslrootcert=ours.pem", false),
    ] {
        assert_eq!(connects(&db, "localhost", query), expected, "without TLS: {query}");
    }

    require_tls(&mut db, &authority);
    let cases = [
        ("localhost", "sslmode=disable", false),
        ("localhost", "sslmode=allow", true),
        ("localhost", "", true),
        ("127.0.0.1", "sslmode=require&connect_timeout=9", true),
        ("127.0.0.1", "sslmode=require&sslrootcert=ours.pem", true),
        ("localhost", "sslmode=require&sslrootcert=other.pem", false),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=ours.pem", true),
        ("localhost", "sslmode=verify-ca&sslrootcert=other.pem", false),
        ("localhost", "sslmode=verify-ca", false),
        ("localhost", "sslmode=verify-full&sslrootcert=ours.pem", true),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ours.pem", false),
        ("localhost", "sslmode=verify-full&sslrootcert=absent.pem", false),
        ("localhost", "sslrootcert=system", true),
        ("127.0.0.1", "sslrootcert=system", false),
    ];
    for (host, query, expected) in cases {
        assert_eq!(connects(&db, host, query), expected, "{host} {query}");
    }
}

#[test]
fn with_an_inherited_socket_restarts_refuse_no_sender_that_never_retries() {
    let db = Postgres::start();
    let project = Project::new(&db.url(), GUEST);
    let (intake, socket) = (project.intake, TcpListener::bind(project.intake).unwrap());
    // What systemd does: the socket as descriptor 3, and two variables that say so.
    let activated = |project: &Project| {
        let script = "LISTEN_FDS=1 LISTEN_PID=$$ exec \"$0\" serve 3<&0 </dev/null";
        let mut command = project.program("sh", &["-c", script, &binary()]);
        command.stdin(OwnedFd::from(socket.try_clone().unwrap()));
        command
    };
    let command = activated(&project);
    let (mut engine, restarted) = (project.launch_with(command), AtomicBool::new(false));

    let sent = thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let ids = ids(99_999).into_iter().take_while(|_| !restarted.load(SeqCst));
            ids.inspect(|id| {
                assert_eq!(Connection::open(intake).unwrap().send(&plain(id)).unwrap().status, 200);
            })
            .collect::<Vec<_>>()
        });
        for _ in 0..4 {
            let before = engine.status()["events"].as_u64();
            engine.until_status("traffic", |status| {
                status["events"].as_u64() > before || sender.is_finished()
            });
            engine.terminate();
            engine.spawn(activated(&engine));
        }
        restarted.store(true, SeqCst);
        sender.join().unwrap()
    });
    engine.until_idle();
    assert_eq!(db.effects(), sent);
}

#[test]
fn a_service_manager_hears_that_it_is_ready_once_commands_work() {
    let mut project = Project::new("postgres://127.0.0.1:1/none", "");
    let path = project.path("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    project.env.push(("NOTIFY_SOCKET".into(), path.display().to_string()));
    let mut engine = project.command(&["serve"]).stderr(Stdio::null()).spawn().unwrap();

    let mut message = [0; 64];
    let (heard, status) = (manager.recv(&mut message), project.try_cli(&["status"]));
    engine.kill().and_then(|()| engine.wait()).unwrap();
    assert_eq!(message[..heard.unwrap()].trim_ascii(), b"READY=1");
    assert_eq!(status.code, Some(0), "{}", status.stderr);
}

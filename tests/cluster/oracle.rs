//! The oracle, with three nodes that suffer in turn.

use std::process::{Child, Command, Stdio};

use rustix::process::Signal;

use super::*;
use crate::promises::oracle::{self, CONFIG, Plan};

/// Each node reaches Postgres through a proxy of its own.
pub fn suffer(plan: Plan) -> oracle::Verdict {
    let db = oracle::database();
    let proxies = [(); 3].map(|()| Proxy::to(db.address()));
    let mut nodes: [Engine; 3] = std::array::from_fn(|index| {
        let url = db.url_via(proxies[index].port);
        node_at(&url, &url, &format!("n{index}"), CONFIG).start()
    });
    let intakes = nodes.each_ref().map(|node| node.intake);
    let sent = oracle::send_all(plan, &intakes, |number, _| {
        let (victim, witness) =
            (usize::try_from(number).unwrap() % 3, usize::try_from(number + 1).unwrap() % 3);
        let missed = |witness: &Engine| {
            until("it to be missed", || {
                nodes_that(witness, |it| it["alive"] == false) == [format!("n{victim}")]
            });
        };
        match number % 4 {
            0 => nodes[victim].restart(),
            1 => {
                nodes[victim].signal(Signal::STOP);
                missed(&nodes[witness]);
                nodes[victim].signal(Signal::CONT);
            }
            2 => {
                proxies[victim].set_silent(true);
                missed(&nodes[witness]);
                proxies[victim].set_silent(false);
            }
            _ => {
                nodes[victim].terminate();
                nodes[victim].restart();
            }
        }
        until("it to be back", || nodes[victim].admin(&Webhook::get("/readyz")).status == 200);
    });
    oracle::judge(plan, &sent, &nodes[0], &db)
}

#[test]
fn the_oracle_holds_while_nodes_are_killed_frozen_cut_off_and_restarted() {
    let verdict = suffer(Plan::new(5_000, 5));
    verdict.assert_exactly_once();
    assert!(verdict.resent > 0, "the faults hit nothing: {verdict:?}");
}

struct HaProxy(Child);

impl Drop for HaProxy {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_rolling_restart_behind_the_documented_haproxy_fails_no_request() {
    let db = oracle::database();
    let mut nodes: [Engine; 3] = std::array::from_fn(|index| {
        let project = node(&db, &format!("n{index}"), CONFIG);
        let config = std::fs::read_to_string(project.path("hookmoor.toml")).unwrap();
        project.write(
            "hookmoor.toml",
            config.replace("127.0.0.1:0", &format!("127.0.0.1:{}", free_port())),
        );
        project.start()
    });
    let manual = std::fs::read_to_string(repository().join("docs/nodes.md")).unwrap();
    let front = std::net::SocketAddr::from(([127, 0, 0, 1], free_port()));
    let mut config = manual
        .split("```haproxy")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .replace(":80\n", &format!("{front}\n"));
    for (index, node) in nodes.iter().enumerate() {
        let documented = format!("10.0.0.{}:8080 check port 8081", index + 1);
        assert_contains(&config, &documented);
        config = config.replace(
            &documented,
            &format!("{} check port {}", node.intake, node.admin_address().port()),
        );
    }
    nodes[0].write("haproxy.cfg", config);
    let haproxy = Command::new("haproxy")
        .arg("-f")
        .arg(nodes[0].path("haproxy.cfg"))
        .stderr(Stdio::null())
        .spawn();
    let _haproxy = HaProxy(haproxy.expect("install haproxy, as scripts/test does"));
    until("HAProxy to listen", || Connection::open(front).is_ok());

    let plan = Plan::new(6_000, 6);
    let sent = oracle::send_all(plan, &[front], |number, _| {
        let node = &mut nodes[usize::try_from(number).unwrap() % 3];
        node.terminate();
        node.restart();
        let taken = || node.metric("webhooks_received_total", &[]) > 0;
        until("HAProxy to use it again", taken);
    });
    let verdict = oracle::judge(plan, &sent, &nodes[0], &db);
    verdict.assert_exactly_once();
    assert_eq!(verdict.resent, 0);
}

//! Nodes and databases that fail under load.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rustix::process::Signal;
use serde_json::json;

use super::{items, nodes, stored_numbers, two_replicas};
use crate::support::{
    Collection, Postgres, Server, Setup, content, ids, merged, settings, wait_for,
};

const BATCH: u64 = 20;

/// Writes batches through some nodes, and searches each through the next.
#[derive(Default)]
struct Load {
    next: AtomicU64,
    /// The first number of each batch.
    acknowledged: Mutex<Vec<u64>>,
    /// The statuses of the requests that failed.
    failures: Mutex<Vec<u16>>,
    stops: AtomicBool,
}

impl Load {
    fn during(&self, nodes: &[&Server], trouble: impl FnOnce()) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let collections = Vec::from_iter(nodes.iter().map(|node| node.collection("c")));
        self.stops.store(false, Ordering::Relaxed);
        std::thread::scope(|scope| {
            let _stop = Stop(&self.stops);
            for (here, there) in collections.iter().zip(collections.iter().cycle().skip(1)) {
                scope.spawn(|| {
                    while !self.stops.load(Ordering::Relaxed) {
                        self.step(here, there);
                    }
                });
            }
            self.await_writes();
            trouble();
            self.await_writes();
        });
    }

    fn step(&self, here: &Collection, there: &Collection) {
        let first = self.next.fetch_add(BATCH, Ordering::Relaxed);
        let written = here.post("/items", json!({"items": items("set", first..first + BATCH)}));
        if written.status != 200 {
            return self.failures.lock().unwrap().push(written.status);
        }
        self.acknowledged.lock().unwrap().push(first);
        match there.post("/query", merged(content("set", first), json!({"threshold": 0.9}))) {
            found if found.status == 200 => assert_eq!(ids(&found.json()), [first.to_string()]),
            failed => self.failures.lock().unwrap().push(failed.status),
        }
    }

    fn await_writes(&self) {
        let count = || self.acknowledged.lock().unwrap().len();
        let before = count();
        wait_for("writes", || (count() >= before + 20).then_some(()));
    }

    /// Every acknowledged batch is there, and any other is whole or absent.
    #[track_caller]
    fn check(&self, node: &Server) {
        let stored = stored_numbers(&node.collection("c"));
        assert!(stored.chunk_by(|a, b| a / BATCH == b / BATCH).all(|it| it.len() as u64 == BATCH));
        let acknowledged = self.acknowledged.lock().unwrap();
        assert!(acknowledged.iter().all(|first| stored.binary_search(first).is_ok()));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn killing_a_node_fails_no_request_to_the_others() {
    let ([a, b, mut c, mut d], load) =
        (nodes(Setup::new(), ["1/2", "2/2", "1/2", "2/2"]), Load::default());
    a.create("c", settings("set", "encrypted"));
    load.during(&[&a, &b], || {
        for node in [&mut c, &mut d] {
            // It dies in the middle of writes of its own.
            let collection = node.collection("c");
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let batch = || load.next.fetch_add(BATCH, Ordering::Relaxed);
                    let write = |first| {
                        collection.try_post(
                            "/items",
                            json!({"items": items("set", first..first + BATCH)}),
                        )
                    };
                    while write(batch()).is_some() {}
                });
                load.await_writes();
                node.kill();
            });
            load.await_writes();
            node.start();
        }
    });
    assert_eq!(*load.failures.lock().unwrap(), [0; 0]);
    [&a, &b, &c, &d].into_iter().for_each(|node| load.check(node));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_node_is_passed_over_and_loses_its_turn_to_write() {
    let ([a, b, frozen], load) = (nodes(Setup::new(), ["1/2", "2/2", "2/2"]), Load::default());
    a.create("c", settings("set", "encrypted"));
    let (theirs, stops) = (frozen.collection("c"), AtomicBool::new(false));
    let free = "SELECT count(*) FROM (SELECT 1 FROM nearveil_catalog FOR UPDATE SKIP LOCKED) free";
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let batch = json!({"items": items("set", BATCH << 20..(BATCH << 20) + 10 * BATCH)});
            while !stops.load(Ordering::Relaxed) {
                theirs.try_post("/items", batch.clone());
            }
        });
        wait_for("it to freeze during its turn", || {
            frozen.pause_or_resume(Signal::STOP);
            // The archive's row is the one that is free.
            let holds_turn = a.setup.sql(free) == "1";
            holds_turn.then_some(()).or_else(|| (frozen.pause_or_resume(Signal::CONT), None).1)
        });
        stops.store(true, Ordering::Relaxed);
        load.during(&[&a, &b], || {});
        // It sleeps through a purge, so the rows that it would go on from are gone.
        a.collection("c").purge();
        frozen.pause_or_resume(Signal::CONT);
    });
    assert_eq!(*load.failures.lock().unwrap(), [0; 0]);
    [&a, &b, &frozen].into_iter().for_each(|node| load.check(node));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_nodes_job_fails_and_its_half_restored_collection_is_erased() {
    let [mut lost, other] = two_replicas();
    let source = lost.create("source", settings("text", "none"));
    source.insert(items("text", 0..5000));
    let (snapshot, address) = (source.snapshot(), lost.address().unwrap());
    let mut upload = TcpStream::connect(&address).unwrap();
    let head = format!("Host: {address}\r\nContent-Length: {}", snapshot.len());
    write!(upload, "PUT /v1/collections/half/snapshot HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    upload.write_all(&snapshot[..snapshot.len() - 1]).unwrap();
    let unlisted = || {
        other.setup.sql("SELECT count(*) FROM nearveil_rows WHERE collection NOT IN (SELECT collection FROM nearveil_catalog)")
    };
    wait_for("the rows", || (unlisted() == "5000").then_some(()));
    let long = json!({"collection": settings("text", "noise"), "items": items("text", 0..5000), "min_recall": 0.9});
    let job = lost.start_job("tune", &long);

    lost.kill();
    wait_for("the job to fail", || (other.get(&job).ok()["state"] == "failed").then_some(()));
    wait_for("the rows to go", || (unlisted() == "0").then_some(()));
    other.collection("half").get("").problem(404, "collection_not_found");
}

fn two_shards_on(url: &str) -> [Server; 2] {
    let setup = Setup::new().env("NEARVEIL_DATABASE_URL", url);
    let nodes = ["1/2", "2/2"].map(|shard| setup.clone().flag("--shard", shard).start());
    nodes[0].create("c", settings("set", "encrypted"));
    nodes
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_a_crash_and_a_failover_of_the_database_lose_no_acknowledged_write() {
    let primary = Postgres::new();
    // Nodes must not take the database's word that commits need not wait.
    primary.configure("synchronous_commit = off");
    primary.control("start");
    let standby = primary.standby();
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.control("reload");
    wait_for("the standby", || {
        (primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync").then_some(())
    });

    let ([a, mut b], load) =
        (two_shards_on(&Postgres::url(&[&primary, &standby])), Load::default());
    for _ in 0..crate::support::rounds("NEARVEIL_DATABASE_RESTARTS", 1) {
        for mode in ["fast", "immediate"] {
            load.during(&[&a, &b], || primary.control(&format!("restart --mode={mode}")));
        }
    }
    load.during(&[&a, &b], || {
        primary.control("stop --mode=immediate");
        standby.control("promote");
    });
    let failures = load.failures.lock().unwrap().clone();
    assert!(failures.iter().all(|status| [503, 504].contains(status)), "{failures:?}");
    println!(
        "{} batches acknowledged; failures: {failures:?}",
        load.acknowledged.lock().unwrap().len()
    );
    b.crash_and_restart();
    [&a, &b].into_iter().for_each(|node| load.check(node));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_the_database_a_node_refuses_and_if_that_comes_back_older_goes_back_with_it() {
    let primary = Postgres::new();
    primary.control("start");
    let standby = primary.standby();
    let [a, b] = two_shards_on(&Postgres::url(&[&primary, &standby]));
    a.collection("c").insert(items("set", 0..50));
    wait_for("the standby", || {
        (standby.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'nearveil_rows'") == "1")
            .then_some(())
    });
    wait_for("the standby", || {
        (standby.sql("SELECT count(*) FROM nearveil_rows") == "50").then_some(())
    });
    standby.control("stop");
    a.collection("c").insert(items("set", 50..100));
    assert_eq!(b.collection("c").count(), 100);

    primary.control("stop --mode=immediate");
    b.collection("c").post("/query", content("set", 1)).problem(503, "database_unavailable");
    wait_for("it to be unready", || (b.get("/readyz").status == 503).then_some(()));
    b.get("/metrics").expect(200);

    // The other node sleeps until the log is as long again, with other rows.
    b.pause_or_resume(Signal::STOP);
    standby.control("start");
    standby.control("promote");
    let spare = a.setup.clone().flag("--shard", "1/1").start();
    spare.collection("c").insert(items("set", 100..150));
    b.pause_or_resume(Signal::CONT);
    for node in [&a, &b] {
        assert_eq!(stored_numbers(&node.collection("c")), Vec::from_iter((0..50).chain(100..150)));
    }
}

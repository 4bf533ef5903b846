//! `kill -9` among writes, retraining and purges. `NEARVEIL_CRASH_ROUNDS` sets how many times.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Collection, Server, content, ids, merged, random, settings, wait_for};

/// Each write covers one whole group of ids, so half a batch shows as a mixed or short group.
const GROUPS: u64 = 8;

/// The version of each group that is stored.
type Versions = BTreeMap<u64, u64>;

struct Writer {
    collection: Collection,
    kind: &'static str,
    group_size: u64,
    keeps_content: bool,
    random: ChaCha8Rng,
    version: u64,
    acknowledged: Versions,
    /// What is stored if the write that got no answer went through.
    attempted: Versions,
}

impl Writer {
    fn new(server: &Server, kind: &'static str, mode: &str, group_size: u64) -> Self {
        let mut settings = settings(kind, mode);
        if mode == "noise" {
            settings["privacy"]["max_releases"] = json!(1_000_000);
        }
        let mut writer = Self {
            collection: server.create(kind, settings),
            kind,
            group_size,
            keeps_content: mode != "noise",
            random: random(group_size),
            version: 0,
            acknowledged: Versions::new(),
            attempted: Versions::new(),
        };
        (0..GROUPS).for_each(|group| writer.put(group).unwrap());
        writer
    }

    fn members(&self, group: u64) -> std::ops::Range<u64> {
        group * self.group_size..(group + 1) * self.group_size
    }

    fn content(&self, id: u64, version: u64) -> Value {
        content(self.kind, version << 32 | id)
    }

    fn put(&mut self, group: u64) -> Option<()> {
        self.version += 1;
        let version = self.version;
        let item = |id| {
            merged(self.content(id, version), json!({"id": id, "payload": {"version": version}}))
        };
        let items = Value::from_iter(self.members(group).map(item));
        self.attempted.insert(group, version);
        self.send("/items", json!({"items": items}))
    }

    fn delete(&mut self, group: u64) -> Option<()> {
        self.attempted.remove(&group);
        self.send("/delete", json!({"ids": Value::from_iter(self.members(group))}))
    }

    fn send(&mut self, route: &str, body: Value) -> Option<()> {
        self.collection.try_post(route, body)?.expect(200);
        self.acknowledged = self.attempted.clone();
        Some(())
    }

    /// Returns `None` once the server is gone.
    fn write_something(&mut self) -> Option<()> {
        let group = self.random.random_range(0..GROUPS);
        if self.random.random_bool(0.15) { self.delete(group) } else { self.put(group) }
    }

    /// Checks the restarted server, and takes its word on the unanswered write.
    fn check(&mut self) {
        let mut groups = BTreeMap::<u64, Vec<u64>>::new();
        for item in self.collection.scroll(json!({"limit": 10_000})) {
            let id: u64 = item["id"].as_str().unwrap().parse().unwrap();
            let version = item["payload"]["version"].as_u64().unwrap();
            if self.keeps_content {
                assert_eq!(item[self.kind], self.content(id, version)[self.kind]);
            }
            groups.entry(id / self.group_size).or_default().push(version);
        }
        let mut stored = Versions::new();
        for (group, versions) in groups {
            let whole = vec![versions[0]; self.group_size as usize];
            assert!(versions == whole, "half a batch in {}: {versions:?}", self.kind);
            stored.insert(group, versions[0]);
            let id = self.members(group).start;
            let answer = self.collection.query(self.content(id, versions[0]));
            assert_eq!(ids(&answer)[0], id.to_string(), "{}", self.kind);
        }
        let Self { kind, acknowledged, attempted, .. } = self;
        assert!(
            stored == *acknowledged || stored == *attempted,
            "{kind} has {stored:?}, not {acknowledged:?} or {attempted:?}"
        );
        (*acknowledged, *attempted) = (stored.clone(), stored);
    }
}

#[test]
fn no_acknowledged_write_is_lost_and_no_batch_is_half_stored() {
    let rounds = std::env::var("NEARVEIL_CRASH_ROUNDS").map_or(6, |rounds| rounds.parse().unwrap());
    let mut server = Server::new();
    let mut writers = [
        Writer::new(&server, "vector", "encrypted", 400),
        Writer::new(&server, "text", "none", 150),
        Writer::new(&server, "set", "noise", 20),
    ];
    let collections = writers.each_ref().map(|writer| writer.collection.clone());
    let (vectors, mut random) = (&collections[0], random(0));
    for round in 0..rounds {
        let (is_training_round, is_purge_round) = (round % 3 == 1, round % 3 == 2);
        let writes = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for writer in &mut writers {
                scope.spawn(|| {
                    while writer.write_something().is_some() {
                        writes.fetch_add(1, Ordering::Relaxed);
                    }
                });
            }
            if is_purge_round {
                for collection in &collections {
                    scope.spawn(|| {
                        while let Some(reply) = collection.try_post("/purge", json!({})) {
                            reply.expect(200);
                        }
                    });
                }
            }
            // The threads end only when the server does, so it must die even if a wait fails.
            let server = KillOnDrop(&mut server);
            wait_for("writes", || (writes.load(Ordering::Relaxed) >= 10).then_some(()));
            if is_training_round {
                // During a load, only a collection that is queried is retrained.
                wait_for("training", || {
                    vectors.query(content("vector", 0));
                    (vectors.get("").ok()["index"]["state"] == "training").then_some(())
                });
                vectors.query(content("vector", 0));
            }
            std::thread::sleep(Duration::from_millis(random.random_range(0..300)));
            drop(server);
        });
        server.start();
        writers.iter_mut().for_each(Writer::check);
    }
}

struct KillOnDrop<'a>(&'a mut Server);

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        self.0.kill();
    }
}

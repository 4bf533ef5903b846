//! `kill -9` at any moment, and power cuts. `NEARVEIL_CRASH_ROUNDS` sets how many.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{
    Client, Collection, Process, Server, Setup, content, ids, merged, random, rounds, settings,
    wait_for,
};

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

/// What goes on, besides writes, when the server is killed.
#[derive(Clone, Copy, PartialEq)]
enum During {
    Writes,
    Training,
    Purges,
    Restores,
    /// This and the next follow a kill among writes with a second.
    Start,
    Rotation,
}

struct Drill {
    server: Server,
    writers: [Writer; 3],
    /// Of the first writer's collection, when that was full.
    snapshot: Vec<u8>,
    random: ChaCha8Rng,
}

impl Drill {
    fn new(setup: Setup) -> Self {
        let server = setup.start();
        let writers = [
            Writer::new(&server, "vector", "encrypted", 400),
            Writer::new(&server, "text", "none", 150),
            Writer::new(&server, "set", "noise", 20),
        ];
        Self { snapshot: writers[0].collection.snapshot(), server, writers, random: random(0) }
    }

    fn pause(&mut self, most: Duration) {
        std::thread::sleep(most.mul_f64(self.random.random()));
    }

    /// Kills the server, runs `meanwhile`, starts it again and checks it.
    fn round(&mut self, during: During, meanwhile: impl FnOnce()) {
        let is_restored = self.kill_among_writes(during);
        meanwhile();
        match during {
            During::Start => {
                let _starting = self.server.setup.spawn();
                self.pause(Duration::from_millis(80));
            }
            During::Rotation => self.kill_a_rotation(),
            _ => {}
        }
        self.server.start();
        self.writers.iter_mut().for_each(Writer::check);
        // With too much garbage, no purge would get near its end before the kill.
        if matches!(during, During::Training | During::Start) {
            self.writers.iter().for_each(|writer| writer.collection.purge());
        }

        let restored = self.server.collection("restored");
        let exists = restored.get("").status != 404;
        assert!(is_restored.is_none_or(|acknowledged| acknowledged == exists));
        if exists {
            assert_eq!(restored.send("DELETE", "", "").ok()["deleted"], 400 * GROUPS);
        }
        let folders = fs::read_dir(self.server.setup.data_dir().join("collections")).unwrap();
        assert_eq!(folders.count(), self.writers.len());
    }

    /// Returns whether the restored collection exists, unless a call that decides got no answer.
    fn kill_among_writes(&mut self, during: During) -> Option<bool> {
        let Self { server, writers, snapshot, random } = self;
        let collections = writers.each_ref().map(|writer| writer.collection.clone());
        let (writes, client) = (AtomicUsize::new(0), Client::clone(server));
        std::thread::scope(|scope| {
            for writer in writers {
                scope.spawn(|| {
                    while writer.write_something().is_some() {
                        writes.fetch_add(1, Ordering::Relaxed);
                    }
                });
            }
            for collection in collections.iter().filter(|_| during == During::Purges) {
                scope.spawn(|| {
                    while let Some(reply) = collection.try_post("/purge", json!({})) {
                        reply.expect(200);
                    }
                });
            }
            // The threads end only when the server does, so it must die even if a wait fails.
            let server = KillOnDrop(server);
            wait_for("writes", || (writes.load(Ordering::Relaxed) >= 10).then_some(()));
            if during == During::Training {
                // During a load, only a collection that is queried is retrained.
                wait_for("training", || {
                    collections[0].query(content("vector", 0));
                    (collections[0].get("").ok()["index"]["state"] == "training").then_some(())
                });
                collections[0].query(content("vector", 0));
            }
            let restoring = scope.spawn(|| {
                if during != During::Restores {
                    return Some(false);
                }
                let reply = client.try_send("PUT", "/v1/collections/restored/snapshot", snapshot);
                Some(reply.ok()?.expect(201).status == 201)
            });
            let longest = if during == During::Restores { 120 } else { 300 };
            std::thread::sleep(Duration::from_millis(random.random_range(0..longest)));
            drop(server);
            restoring.join().unwrap()
        })
    }

    fn kill_a_rotation(&mut self) {
        let setup = self.server.setup.clone();
        let arguments = "rotate-key next.key --data-dir data --key-file master.key";
        setup.keygen("next.key");
        let mut command = setup.command();
        let rotating =
            Process(command.args(arguments.split(' ')).stderr(Stdio::null()).spawn().unwrap());
        self.pause(Duration::from_millis(25));
        drop(rotating);
        let opens_all = ["master.key", "next.key"].into_iter().any(|key| {
            self.server.setup = setup.clone().flag("--key-file", key);
            self.server.try_start().is_ok()
        });
        assert!(opens_all, "{}", setup.log());
        self.writers.iter_mut().for_each(Writer::check);
        self.server.kill();
        // Finishing the rotation and then undoing it keeps the snapshot's key.
        setup.run(arguments, &[]).text();
        setup.run("rotate-key master.key --data-dir data --key-file next.key", &[]).text();
        fs::remove_file(setup.path("next.key")).unwrap();
        self.server.setup = setup;
    }
}

#[test]
fn no_acknowledged_write_is_lost_and_no_batch_is_half_stored() {
    use During::*;
    let mut drill = Drill::new(Setup::new());
    let kinds = [Writes, Training, Purges, Restores, Start, Rotation].into_iter().cycle();
    kinds.take(rounds("NEARVEIL_CRASH_ROUNDS", 6) as usize).for_each(|it| drill.round(it, || {}));
}

/// The data folder is ext4 on an image. A copy of the image has only what was synced.
#[test]
#[ignore = "needs root, to mount an image"]
fn power_cuts_lose_no_acknowledged_write() {
    let setup = Setup::new();
    let shell = |script: &str| {
        let status = Command::new("sh").args(["-ec", script]).current_dir(setup.path("")).status();
        assert!(status.unwrap().success() || std::thread::panicking(), "{script}");
    };
    shell("mkdir data; truncate -s 600M disk; mkfs.ext4 -q disk; mount -o loop disk data");
    let cut = "cp --sparse=always disk cut; umount data; mv cut disk; mount -o loop disk data";
    let outcome = std::panic::catch_unwind(|| {
        use During::*;
        let mut drill = Drill::new(setup.clone());
        let kinds = [Writes, Training, Purges, Restores].into_iter().cycle();
        for during in kinds.take(rounds("NEARVEIL_CRASH_ROUNDS", 40) as usize) {
            drill.round(during, || shell(cut));
        }
    });
    shell("umount data");
    assert!(outcome.is_ok());
}

struct KillOnDrop<'a>(&'a mut Server);

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        self.0.kill();
    }
}

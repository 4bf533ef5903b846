//! Starts jobs and follows them.

use serde_json::{Value, json};

use super::{Client, item, list, merged, settings, wait_for};

/// Items with two labels that have nothing to do with their content.
pub fn sample(kind: &str, count: u64) -> Vec<Value> {
    (0..count).map(|number| merged(item(kind, number), json!({"label": number % 2}))).collect()
}

/// The quickest audit: one attack on the smallest sample.
pub fn small_audit(kind: &str, mode: &str) -> Value {
    json!({"collection": settings(kind, mode), "items": sample(kind, 200), "only": ["linkage"]})
}

/// The entry of that name among the `metrics` of an audit or a leakage report.
pub fn figure<'a>(report: &'a Value, name: &str) -> Option<&'a Value> {
    list(&report["metrics"]).iter().find(|metric| metric["name"] == name)
}

impl Client {
    /// Starts an `audit` or a `tune`, and returns the job's path.
    #[track_caller]
    pub fn start_job(&self, kind: &str, request: &Value) -> String {
        let reply = self.send("POST", &format!("/v1/leakage/{kind}"), request).expect(202);
        let (path, job) = (reply.header("location"), reply.json());
        assert_eq!(path, format!("/v1/jobs/{}", job["id"].as_str().unwrap()));
        assert_eq!(
            json!([job["kind"], job["state"], job["progress"]]),
            json!([kind, "running", 0.0])
        );
        path.into()
    }

    /// Waits for a job that must succeed, and whose progress must never fall.
    #[track_caller]
    pub fn result_of(&self, path: &str) -> Value {
        let mut reached = 0.0;
        let mut job = wait_for("a job to end", || {
            let job = self.get(path).ok();
            let progress = job["progress"].as_f64().unwrap();
            assert!((reached..=1.0).contains(&progress), "{job} after {reached}");
            reached = progress;
            (job["state"] != "running").then_some(job)
        });
        assert!(job["state"] == "done" && reached == 1.0, "{job}");
        job["result"].take()
    }

    #[track_caller]
    pub fn audit(&self, request: &Value) -> Value {
        self.result_of(&self.start_job("audit", request))
    }

    #[track_caller]
    pub fn jobs(&self) -> Vec<Value> {
        list(&self.get("/v1/jobs").ok()["jobs"]).into()
    }
}

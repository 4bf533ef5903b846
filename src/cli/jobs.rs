//! Runs a job on a collection, for the commands that print its rows.

use std::time::Duration;

use serde_json::Value;

use super::Failure;
use super::places::Remote;
use crate::client::Client;

/// Starts a job of that kind and waits for it. Its rows go to standard output, and its result is
/// returned.
pub fn run(remote: &Remote, kind: &str, request: Value) -> Result<Value, Failure> {
    let (client, path) = remote.connect()?;
    let job = client.post(&format!("{path}/{kind}"), request)?;
    let path = format!("/v1/jobs/{}", job["id"].as_str().ok_or("the server named no job")?);
    let result = result_of(&client, &path)?;
    std::io::copy(&mut client.stream(&format!("{path}/rows"))?, &mut std::io::stdout().lock())?;
    Ok(result)
}

fn result_of(client: &Client, path: &str) -> Result<Value, Failure> {
    let mut pause = Duration::from_millis(2);
    loop {
        let mut job = client.get(path)?;
        match job["state"].as_str() {
            Some("running") => std::thread::sleep(pause),
            Some("done") => return Ok(job["result"].take()),
            Some("cancelled") => return Err("the job was cancelled".into()),
            _ => {
                return Err(format!(
                    "the job failed: {}",
                    job["error"].as_str().unwrap_or_default()
                )
                .into());
            }
        }
        pause = Duration::from_secs(1).min(pause * 5 / 4);
    }
}

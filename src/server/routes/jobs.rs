use axum::Extension;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use crate::api::{self, AuditRequest, TuneRequest};
use crate::engine::{Engine, Error, Job, JobState};
use crate::memory::{self, Reservation};
use crate::model::{Scope, limits};
use crate::server::audit_log::Object;
use crate::server::body::Body;
use crate::server::caller::{Caller, forbidden};
use crate::server::extract::{Loaded, OwnerKey, Segment};
use crate::server::problem::Problem;
use crate::server::reply::{Reply, json, large_json, streamed};
use crate::server::work::blocking;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct JobPath {
    /// The job's id.
    id: String,
}

#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<Job>,
}

pub fn accepted(job: &Job) -> Reply {
    let location = [(LOCATION, format!("/v1/jobs/{}", job.id))];
    Ok((StatusCode::ACCEPTED, location, Extension(Object(job.id.clone())), json(job)?)
        .into_response())
}

/// Refuses a job early, before its sample takes memory.
fn room_for_sample(engine: &Engine, body: &[u8]) -> Result<Reservation, Problem> {
    engine.check_room_for_job()?;
    Ok(memory::reserve((8 * body.len()).min(limits::SAMPLE_BYTES))?)
}

/// A job that the caller may not see does not exist.
fn visible_job(engine: &Engine, caller: &Caller, id: &str) -> Result<Job, Error> {
    Some(engine.job(id)?).filter(|job| caller.sees(job)).ok_or(Error::NoSuchJob)
}

/// Measure what a setting leaks
///
/// Attacks a sample under fresh keys, and measures the accuracy that is left. The job's result is
/// an `Audit`.
#[utoipa::path(post, path = "/v1/leakage/audit", tag = "leakage", operation_id = "start_audit",
    request_body = AuditRequest, responses((status = 202, description = "Started.", body = Job)))]
pub async fn audit(
    Loaded(engine): Loaded,
    caller: Caller,
    OwnerKey(key): OwnerKey,
    Body(body): Body,
) -> Reply {
    blocking(move || {
        let _room = room_for_sample(&engine, &body)?;
        let (sample, parts, publish_to) = api::parse::<AuditRequest>(&body)?.into_parts()?;
        if let Some(name) = &publish_to {
            caller.require(Scope::Admin, name, "publish_to")?;
        }
        let publish_to = publish_to.map(|name| engine.unlock(&name, key.as_ref())).transpose()?;
        accepted(&engine.start_audit(caller.key_id(), sample, parts, publish_to.as_ref())?)
    })
    .await
}

/// Choose an epsilon
///
/// Traces accuracy against epsilon on a sample. The job's result is a `Tuning`.
#[utoipa::path(post, path = "/v1/leakage/tune", tag = "leakage", operation_id = "start_tuning",
    request_body = TuneRequest, responses((status = 202, description = "Started.", body = Job)))]
pub async fn tune(Loaded(engine): Loaded, caller: Caller, Body(body): Body) -> Reply {
    blocking(move || {
        let _room = room_for_sample(&engine, &body)?;
        let (sample, goal) = api::parse::<TuneRequest>(&body)?.into_parts()?;
        accepted(&engine.start_tuning(caller.key_id(), sample, goal)?)
    })
    .await
}

/// List the jobs
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", operation_id = "list_jobs",
    responses((status = 200, description = "Oldest first, without their results.", body = JobList)))]
pub async fn list(Loaded(engine): Loaded, caller: Caller) -> Reply {
    blocking(move || {
        json(&JobList { jobs: engine.jobs()?.into_iter().filter(|it| caller.sees(it)).collect() })
    })
    .await
}

/// Follow a job
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "get_job", params(JobPath),
    responses((status = 200, description = "Its state, and its result once it is done.", body = Job)))]
pub async fn get(
    Loaded(engine): Loaded,
    caller: Caller,
    Segment(id): Segment<0>,
    key: OwnerKey,
) -> Reply {
    blocking(move || with_result(&engine, visible_job(&engine, &caller, &id)?, key)).await
}

fn with_result(engine: &Engine, mut job: Job, OwnerKey(key): OwnerKey) -> Reply {
    if job.state == JobState::Done {
        job.result = Some(engine.job_output(&job.id, key.as_ref())?.result()?);
    }
    large_json(&job)
}

/// Cancel a job
///
/// One that has ended stays as it is.
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "cancel_job", params(JobPath),
    responses((status = 200, description = "Its state.", body = Job)))]
pub async fn cancel(
    Loaded(engine): Loaded,
    caller: Caller,
    Segment(id): Segment<0>,
    key: OwnerKey,
) -> Reply {
    blocking(move || {
        if !caller.may_cancel(&visible_job(&engine, &caller, &id)?) {
            return Err(forbidden(
                "cancelling another key's job needs `admin` on its collections".into(),
            ));
        }
        let reply = with_result(&engine, engine.cancel_job(&id)?, key)?;
        Ok((Extension(Object(id)), reply).into_response())
    })
    .await
}

/// Read a finished job's rows
#[utoipa::path(get, path = "/v1/jobs/{id}/rows", tag = "jobs", operation_id = "get_job_rows", params(JobPath),
    responses((status = 200, description = "One JSON object a line. An audit's rows are its metrics, and a tuning's its curve.",
        body = String, content_type = "application/x-ndjson")))]
pub async fn rows(
    Loaded(engine): Loaded,
    caller: Caller,
    Segment(id): Segment<0>,
    OwnerKey(key): OwnerKey,
) -> Reply {
    blocking(move || {
        visible_job(&engine, &caller, &id)?;
        let rows =
            streamed("application/x-ndjson", engine.job_output(&id, key.as_ref())?.into_rows());
        Ok((Extension(Object(id)), rows).into_response())
    })
    .await
}

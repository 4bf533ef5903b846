use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use crate::api::{self, AuditRequest, TuneRequest};
use crate::engine::{Engine, Job, JobState};
use crate::server::extract::{Body, Loaded, OwnerKey, Reply, Segment, blocking, json, streamed};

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
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("/v1/jobs/{}", job.id))], json(job)?)
        .into_response())
}

/// Measure what a setting leaks
///
/// Attacks a sample under fresh keys, and measures the accuracy that is left. The job's result is
/// an `Audit`.
#[utoipa::path(post, path = "/v1/leakage/audit", tag = "leakage", operation_id = "start_audit",
    request_body = AuditRequest, responses((status = 202, description = "Started.", body = Job)))]
pub async fn audit(Loaded(engine): Loaded, OwnerKey(key): OwnerKey, Body(body): Body) -> Reply {
    blocking(move || {
        engine.check_room_for_job()?;
        let (sample, parts, publish_to) = api::parse::<AuditRequest>(&body)?.into_parts()?;
        let publish_to = publish_to.map(|name| engine.unlock(&name, key.as_ref())).transpose()?;
        accepted(&engine.start_audit(sample, parts, publish_to.as_ref())?)
    })
    .await
}

/// Choose an epsilon
///
/// Traces accuracy against epsilon on a sample. The job's result is a `Tuning`.
#[utoipa::path(post, path = "/v1/leakage/tune", tag = "leakage", operation_id = "start_tuning",
    request_body = TuneRequest, responses((status = 202, description = "Started.", body = Job)))]
pub async fn tune(Loaded(engine): Loaded, Body(body): Body) -> Reply {
    blocking(move || {
        engine.check_room_for_job()?;
        let (sample, goal) = api::parse::<TuneRequest>(&body)?.into_parts()?;
        accepted(&engine.start_tuning(sample, goal)?)
    })
    .await
}

/// List the jobs
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", operation_id = "list_jobs",
    responses((status = 200, description = "Oldest first, without their results.", body = JobList)))]
pub async fn list(Loaded(engine): Loaded) -> Reply {
    blocking(move || json(&JobList { jobs: engine.jobs()? })).await
}

/// Follow a job
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "get_job", params(JobPath),
    responses((status = 200, description = "Its state, and its result once it is done.", body = Job)))]
pub async fn get(Loaded(engine): Loaded, Segment(id): Segment<0>, key: OwnerKey) -> Reply {
    blocking(move || with_result(&engine, engine.job(&id)?, key)).await
}

fn with_result(engine: &Engine, mut job: Job, OwnerKey(key): OwnerKey) -> Reply {
    if job.state == JobState::Done {
        job.result = Some(engine.job_output(&job.id, key.as_ref())?.result()?);
    }
    json(&job)
}

/// Cancel a job
///
/// One that has ended stays as it is.
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "cancel_job", params(JobPath),
    responses((status = 200, description = "Its state.", body = Job)))]
pub async fn cancel(Loaded(engine): Loaded, Segment(id): Segment<0>, key: OwnerKey) -> Reply {
    blocking(move || with_result(&engine, engine.cancel_job(&id)?, key)).await
}

/// Read a finished job's rows
#[utoipa::path(get, path = "/v1/jobs/{id}/rows", tag = "jobs", operation_id = "get_job_rows", params(JobPath),
    responses((status = 200, description = "One JSON object a line. An audit's rows are its metrics, and a tuning's its curve.",
        body = String, content_type = "application/x-ndjson")))]
pub async fn rows(
    Loaded(engine): Loaded,
    Segment(id): Segment<0>,
    OwnerKey(key): OwnerKey,
) -> Reply {
    let output = blocking(move || Ok(engine.job_output(&id, key.as_ref())?)).await?;
    Ok(streamed("application/x-ndjson", output.into_rows()))
}

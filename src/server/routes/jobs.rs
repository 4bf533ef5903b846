use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use crate::api::{self, AuditRequest, TuneRequest};
use crate::engine::{Job, JobState};
use crate::server::extract::{Body, Loaded, OwnerKey, Reply, Segment, blocking, json};
use crate::server::problem::Problem;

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

fn accepted(job: &Job) -> Reply {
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
pub async fn get(Loaded(engine): Loaded, Segment(id): Segment<0>) -> Reply {
    blocking(move || json(&engine.job(&id)?)).await
}

/// Cancel a job
///
/// One that has ended stays as it is.
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "cancel_job", params(JobPath),
    responses((status = 200, description = "Its state.", body = Job)))]
pub async fn cancel(Loaded(engine): Loaded, Segment(id): Segment<0>) -> Reply {
    blocking(move || json(&engine.cancel_job(&id)?)).await
}

/// Read a finished job's rows
#[utoipa::path(get, path = "/v1/jobs/{id}/rows", tag = "jobs", operation_id = "get_job_rows", params(JobPath),
    responses((status = 200, description = "An audit's metrics or a tuning's curve, one a line.",
        body = String, content_type = "application/x-ndjson")))]
pub async fn rows(Loaded(engine): Loaded, Segment(id): Segment<0>) -> Reply {
    blocking(move || {
        let Job { state: JobState::Done, result: Some(result), .. } = engine.job(&id)? else {
            return Err(Problem::new(
                StatusCode::CONFLICT,
                "job_not_done",
                "a job has rows only once it is done",
            ));
        };
        let rows =
            ["metrics", "curve"].into_iter().filter_map(|list| result[list].as_array()).flatten();
        let text: String = rows.map(|row| format!("{row}\n")).collect();
        Ok(([(CONTENT_TYPE, "application/x-ndjson")], text).into_response())
    })
    .await
}

//! Tests of the whole product: the real binary, over HTTP on loopback, on temporary folders.

mod support;

mod audits;
mod capture;
mod classic;
mod client_sketches;
mod cluster;
mod collections;
mod commands;
mod crash;
mod custody;
mod dedup;
mod dedup_command;
mod errors;
mod explain;
mod filters;
mod fixture;
mod guides;
mod items;
mod job_rows;
mod jobs;
mod link;
mod mechanisms;
mod metrics;
mod model;
mod noise;
mod recall;
mod secrecy;
mod set_queries;
mod sketch_like;
mod spec;
mod start;
mod tables;
mod unless_similar;
mod vector_queries;

//! Tests of the whole product: the real binary, over HTTP on loopback, on temporary folders.

mod support;

mod collections;
mod commands;
mod crash;
mod errors;
mod filters;
mod fixture;
mod items;
mod metrics;
mod model;
mod noise;
mod recall;
mod secrecy;
mod set_queries;
mod spec;
mod start;
mod vector_queries;

//! Prometheus metrics. No label holds anything that a caller can invent but a collection's name,
//! and those are read from the engine at each scrape, so a dropped collection leaves no series.

use std::time::Duration;

use axum::http::{Method, StatusCode};
use prometheus::core::Collector;
use prometheus::{
    CounterVec, Gauge, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    Opts, Registry, TextEncoder,
};

use crate::engine::{Collection, Engine, Statistics};

const SECONDS: [f64; 19] = [
    5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 5.0, 30.0,
];

/// A name after `nearveil_collection_`, its help, and its value where it has one.
type Series = (&'static str, &'static str, fn(&Collection, &Statistics) -> Option<f64>);

const COLLECTION_SERIES: [Series; 11] = [
    ("items", "Items stored.", |_, it| Some(it.items as f64)),
    ("index_memory_bytes", "Memory held by the indexes.", |_, it| Some(it.memory_bytes as f64)),
    ("disk_bytes", "Disk space in use.", |_, it| Some(it.disk_bytes as f64)),
    ("largest_bucket_items", "Entries in the fullest bucket.", |_, it| {
        Some(it.largest_bucket? as f64)
    }),
    ("epsilon", "Privacy loss of one id over all its releases; noise mode only.", |it, _| {
        Some(it.guarantee().privacy?.epsilon)
    }),
    ("training", "1 while a rebuild is due or running.", |it, _| Some(it.is_training().into())),
    ("queries_total", "Queries answered.", |_, it| Some(it.queries as f64)),
    (
        "query_candidates_total",
        "Records compared with queries. Divide by queries_total for candidates a query.",
        |_, it| Some(it.candidates as f64),
    ),
    ("trainings_total", "Trainings of the vector index.", |_, it| Some(it.trainings as f64)),
    (
        "unpurged_age_seconds",
        "Age of the oldest delete that is still on the disk, or 0.",
        |_, it| Some(it.garbage_seconds.unwrap_or(0) as f64),
    ),
    ("purges_total", "Purges finished.", |_, it| Some(it.purges as f64)),
];

pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    durations: HistogramVec,
    pub connections: IntGauge,
    pub refused_connections: IntCounter,
}

fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    made: prometheus::Result<C>,
) -> C {
    let collector = made.expect("its name and labels are valid");
    registry.register(Box::new(collector.clone())).expect("its name is unique");
    collector
}

/// A caller can invent any method, and so could make labels without end.
pub fn method_label(method: &Method) -> &'static str {
    ["POST", "GET", "PUT", "DELETE", "HEAD"].into_iter().find(|it| method == it).unwrap_or("other")
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
            .expect("its names are unique");
        let requests = Opts::new("nearveil_http_requests_total", "Requests answered.");
        let durations = HistogramOpts::new(
            "nearveil_http_request_duration_seconds",
            "Time from a request's headers to its reply.",
        );
        let requests = IntCounterVec::new(requests, &["route", "method", "status"]);
        let durations = HistogramVec::new(durations.buckets(SECONDS.into()), &["route", "method"]);
        let (requests, durations) =
            (registered(&registry, requests), registered(&registry, durations));
        let connections = IntGauge::new("nearveil_http_connections", "Open connections.");
        let help = "Connections closed at once, because too many were open.";
        let refused = IntCounter::new("nearveil_http_refused_connections_total", help);
        let (connections, refused_connections) =
            (registered(&registry, connections), registered(&registry, refused));
        let help = "The memory that the server keeps within.";
        registered(&registry, Gauge::new("nearveil_memory_limit_bytes", help))
            .set(crate::memory::limit() as f64);
        Self { registry, requests, durations, connections, refused_connections }
    }

    /// `template` is `None` for a path that no route has.
    pub fn observe(
        &self,
        template: Option<&str>,
        method: &Method,
        status: StatusCode,
        took: Duration,
    ) {
        let (route, method) = (template.unwrap_or("unknown"), method_label(method));
        self.requests.with_label_values(&[route, method, status.as_str()]).inc();
        self.durations.with_label_values(&[route, method]).observe(took.as_secs_f64());
    }

    /// `engine` is `None` while it loads. `shows` picks collections by name.
    pub fn render(
        &self,
        engine: Option<&Engine>,
        shows: impl Fn(&str) -> bool,
    ) -> prometheus::Result<String> {
        let mut collections = engine.map(Engine::collections).unwrap_or_default();
        collections.retain(|it| shows(it.name().as_str()));
        let statistics = Vec::from_iter(collections.iter().map(|it| it.statistics()));
        let scrape = Registry::new();
        for (name, help, value) in COLLECTION_SERIES {
            let options = Opts::new(format!("nearveil_collection_{name}"), help);
            let values =
                collections.iter().zip(&statistics).filter_map(|(collection, statistics)| {
                    Some(([collection.name().as_str()], value(collection, statistics)?))
                });
            if name.ends_with("_total") {
                let counters = registered(&scrape, CounterVec::new(options, &["collection"]));
                values
                    .for_each(|(labels, value)| counters.with_label_values(&labels).inc_by(value));
            } else {
                let gauges = registered(&scrape, GaugeVec::new(options, &["collection"]));
                values.for_each(|(labels, value)| gauges.with_label_values(&labels).set(value));
            }
        }
        let damaged =
            Opts::new("nearveil_collection_damaged", "1 for a collection whose files are damaged.");
        let damaged = registered(&scrape, GaugeVec::new(damaged, &["collection"]));
        for it in engine
            .into_iter()
            .flat_map(Engine::damaged_collections)
            .filter(|it| shows(it.name.as_str()))
        {
            damaged.with_label_values(&[it.name.as_str()]).set(1.0);
        }
        if let Some(bytes) = engine.and_then(Engine::free_bytes) {
            let help = "Free space on the data folder's disk.";
            registered(&scrape, Gauge::new("nearveil_disk_free_bytes", help)).set(bytes as f64);
        }
        let replicas = Opts::new(
            "nearveil_shard_replicas",
            "Nodes that serve a shard, as this one sees them.",
        );
        let replicas = registered(&scrape, GaugeVec::new(replicas, &["shard"]));
        for (shard, count) in engine.into_iter().flat_map(Engine::replicas) {
            replicas.with_label_values(&[shard.to_string()]).set(count as f64);
        }
        let help = "The figures of the leakage report, with those of a published audit.";
        let leakage = GaugeVec::new(
            Opts::new("nearveil_collection_leakage", help),
            &["collection", "metric", "bound"],
        );
        let leakage = registered(&scrape, leakage);
        for (engine, collection) in engine.into_iter().cycle().zip(&collections) {
            // A published audit that cannot be read must not cost the whole scrape.
            let report = engine
                .with_published_audit(collection, collection.own_leakage())
                .unwrap_or_else(|error| {
                    tracing::error!(
                        collection = collection.name().as_str(),
                        "cannot read its audit: {error}"
                    );
                    collection.own_leakage()
                });
            for (metric, value) in report.metrics.iter().filter_map(|it| Some((it, it.value?))) {
                leakage
                    .with_label_values(&[
                        collection.name().as_str(),
                        &metric.name,
                        metric.bound.name(),
                    ])
                    .set(value);
            }
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), scrape.gather()].concat())
    }
}

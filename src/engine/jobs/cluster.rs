//! The job that clusters a collection's items.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::Finished;
use super::roster::Roster;
use crate::engine::{Collection, Engine, Job, Result};
use crate::matching::{self, Clustering, Corpus, Cut, Linkage, Merge};
use crate::model::{Invalid, Pace, Stage, limits};

/// An item and its cluster.
#[derive(Serialize, ToSchema)]
pub struct ClusterRow<'a> {
    id: &'a str,
    /// Numbered from 0 as they first appear.
    cluster: usize,
}

/// What a clustering found. Its rows give each item's cluster.
#[derive(Serialize, ToSchema)]
pub struct ClusterResult {
    items: usize,
    clusters: usize,
    /// The scores come from sketches alone.
    estimated: bool,
    /// Every merge, best first, past the cut too. It goes when a purge erases one of the items.
    #[schema(required = false)]
    dendrogram: Vec<Merge>,
}

fn check_size(items: usize, cut: Cut) -> std::result::Result<(), Invalid> {
    if items > limits::CLUSTER_ITEMS {
        let detail = format!(
            "clustering compares every pair, so it takes at most {} items, and this collection \
             has {items}; cluster a sample, or group with a connected dedup",
            limits::CLUSTER_ITEMS
        );
        return Err(Invalid::new("", detail));
    }
    match cut {
        Cut::Clusters(it) => Invalid::unless_in("clusters", it, 1..=items.max(1)).map(drop),
        Cut::Threshold(_) => Ok(()),
    }
}

fn check_unsaturated(saturated: usize) -> std::result::Result<(), Invalid> {
    let detail = format!(
        "of these sketches, {saturated} would be too full to compare; use a collection with a larger typical_size"
    );
    if saturated == 0 { Ok(()) } else { Err(Invalid::new("", detail)) }
}

impl Engine {
    pub fn start_clustering(
        self: &Arc<Self>,
        started_by: Option<String>,
        collection: Arc<Collection>,
        linkage: Linkage,
        cut: Cut,
    ) -> Result<Job> {
        collection.check_items_compare()?;
        check_size(collection.total_count()?.items, cut)?;
        check_unsaturated(collection.saturated()?)?;
        if let Cut::Threshold(threshold) = cut {
            collection.settings().check_threshold(threshold)?;
        }
        let (sources, estimated) =
            (vec![collection.clone()], collection.settings().scores_are_estimates());
        let work = move |pace: &dyn Pace| {
            let mut corpus = Corpus::new(collection.settings(), &collection.guard);
            let mut roster = Roster::default();
            roster.read(&collection, &mut corpus, None, &Stage(pace, 0.0..0.05), |_| {})?;
            check_size(roster.ids.len(), cut)?;
            check_unsaturated(roster.saturated)?;
            let order = roster.scroll_order();
            let clustering =
                matching::cluster(&corpus, &order, linkage, cut, &Stage(pace, 0.05..0.8))?;
            Ok((roster, order, clustering))
        };
        self.start_job(
            "cluster",
            started_by,
            sources,
            work,
            move |_, (roster, order, clustering), output| {
                let Clustering { labels, clusters, dendrogram } = clustering;
                let result = ClusterResult { items: order.len(), clusters, estimated, dendrogram };
                let row = |(&record, cluster)| ClusterRow { id: roster.id(record), cluster };
                output.write(&result, order.iter().zip(labels).map(row)).and(Ok(Finished::Reported))
            },
        )
    }
}

//! Shows why two records match: the elements that each stands for, and those that they share.

use std::collections::HashSet;

use crate::engine::{Collection, Error, Result};
use crate::index::exact_score;
use crate::model::{Content, Invalid, Kind, Subject, limits};
use crate::privacy::{Probe, VectorProbe};

pub enum Explanation {
    /// Two vectors' score, without any noise.
    Score(f32),
    One(Listing),
    Two(Overlap),
}

/// Distinct elements in the order of their first appearance.
pub struct Listing {
    pub count: usize,
    /// The first of them, up to the limit.
    pub elements: Vec<String>,
}

pub struct Overlap {
    pub a: Listing,
    pub b: Listing,
    /// In the order of `a`.
    pub shared: Listing,
    pub only_a: Listing,
    pub only_b: Listing,
}

impl Overlap {
    pub fn jaccard(&self) -> f32 {
        self.share_of(self.a.count + self.only_b.count)
    }

    /// The share of `a` found in `b`, and of `b` found in `a`.
    pub fn containments(&self) -> [f32; 2] {
        [self.share_of(self.a.count), self.share_of(self.b.count)]
    }

    fn share_of(&self, count: usize) -> f32 {
        (self.shared.count as f64 / count as f64) as f32
    }
}

/// Stands for an element, because shingles overlap and their texts could take gigabytes. It owes
/// nothing to the collection's key, and no two elements share one.
type Digest = blake3::Hash;

impl Collection {
    pub fn explain(&self, a: Subject, b: Option<Subject>) -> Result<Explanation> {
        if self.settings().is_sketched_by_client() {
            let detail = "this collection is sketched by the client, so the server neither holds \
                          nor takes the content that an explanation is made of";
            return Err(Invalid::new("", detail).into());
        }
        let a = self.content_of(a, "a")?;
        let b = b.map(|b| self.content_of(b, "b")).transpose()?;
        // A probe checks content as a query would.
        let probe = |content, side| self.guard.probe(content).map_err(|it| it.within(side));
        let probes = (probe(&a, "a")?, b.as_ref().map(|b| probe(b, "b")).transpose()?);
        Ok(match (self.settings().kind(), probes, &b) {
            (&Kind::Vector { metric, .. }, (Probe::Vector(a), Some(Probe::Vector(b))), _) => {
                let a = VectorProbe { cosine_gain: 1.0, distance_excess: 0.0, ..a };
                Explanation::Score(exact_score(metric, &a, &b.values))
            }
            (Kind::Vector { .. }, ..) => {
                Err(Invalid::new("b", "is required: a vector has no elements to show"))?
            }
            (Kind::Set(_), _, None) => Explanation::One(self.list(&a, |_| true).0),
            (Kind::Set(_), _, Some(b)) => Explanation::Two(self.overlap(&a, b)),
        })
    }

    fn content_of<'a>(&self, subject: Subject<'a>, side: &str) -> Result<Content<'a>> {
        let content = match subject {
            Subject::Content(content) => content,
            Subject::Item(id) => {
                let item = self.get(&[id])?.pop().ok_or(Error::NoSuchItem)?;
                let detail = "this collection keeps no content to explain; send the content itself";
                item.content.ok_or_else(|| Invalid::new("id", detail).within(side))?
            }
        };
        if content.size_bytes() > limits::EXPLAIN_BYTES {
            let detail = format!("is over {} bytes; explain a part of it", limits::EXPLAIN_BYTES);
            return Err(Invalid::new(side, detail).into());
        }
        Ok(content)
    }

    fn overlap(&self, a: &Content, b: &Content) -> Overlap {
        let ((all_a, in_a), (all_b, in_b)) = (self.list(a, |_| true), self.list(b, |_| true));
        Overlap {
            a: all_a,
            b: all_b,
            shared: self.list(a, |it| in_b.contains(it)).0,
            only_a: self.list(a, |it| !in_b.contains(it)).0,
            only_b: self.list(b, |it| !in_a.contains(it)).0,
        }
    }

    fn list(
        &self,
        content: &Content,
        is_wanted: impl Fn(&Digest) -> bool,
    ) -> (Listing, HashSet<Digest>) {
        let (mut elements, mut seen) = (Vec::new(), HashSet::new());
        self.guard.for_each_element(content, |element| {
            let digest = blake3::hash(element.as_bytes());
            if is_wanted(&digest) && seen.insert(digest) && seen.len() <= limits::EXPLAIN_ELEMENTS {
                elements.push(element.into());
            }
        });
        (Listing { count: seen.len(), elements }, seen)
    }
}

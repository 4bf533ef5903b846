//! What the guard lets through: releases to store and index, and probes to search with.

use std::borrow::Cow;

use super::{HiddenVector, SymbolProbe, SymbolSketch};
use crate::model::{Content, Id, Item, Payload};
use crate::sketch::SetSketch;

/// A record as its collection's mode keeps it. Only the guard makes one.
#[derive(Clone)]
pub struct Release<'a> {
    pub(super) id: Id,
    pub(super) payload: Option<Payload>,
    pub(super) body: Body<'a>,
}

/// The last two variants have no field that could hold raw content.
#[derive(Clone)]
pub(super) enum Body<'a> {
    Vector(Vec<f32>),
    Set(SetSketch, Option<Content<'a>>),
    HiddenVector(HiddenVector),
    Symbols(SymbolSketch),
}

/// The part of a release that an index takes.
#[derive(Clone, Copy)]
pub enum Sketch<'a> {
    Vector(&'a [f32]),
    Set(&'a SetSketch),
    Symbols(&'a SymbolSketch),
}

impl Release<'_> {
    pub fn id(&self) -> &Id {
        &self.id
    }

    pub fn payload(&self) -> Option<&Payload> {
        self.payload.as_ref()
    }

    pub fn sketch(&self) -> Sketch<'_> {
        match &self.body {
            Body::Vector(values) => Sketch::Vector(values),
            Body::HiddenVector(noisy) => Sketch::Vector(&noisy.0),
            Body::Set(sketch, _) => Sketch::Set(sketch),
            Body::Symbols(noisy) => Sketch::Symbols(noisy),
        }
    }

    pub fn into_owned(self) -> Release<'static> {
        let body = match self.body {
            Body::Vector(values) => Body::Vector(values),
            Body::Set(sketch, content) => Body::Set(sketch, content.map(Content::into_owned)),
            Body::HiddenVector(noisy) => Body::HiddenVector(noisy),
            Body::Symbols(noisy) => Body::Symbols(noisy),
        };
        Release { id: self.id, payload: self.payload, body }
    }

    /// The memory of the content and payload that a reader gets back.
    pub fn item_bytes(&self) -> usize {
        let content = match &self.body {
            Body::Vector(values) => size_of_val(&values[..]),
            Body::Set(_, content) => content.as_ref().map_or(0, Content::size_bytes),
            Body::HiddenVector(_) | Body::Symbols(_) => 0,
        };
        content + self.payload.as_ref().map_or(0, |payload| payload.as_json().len())
    }

    /// What a reader gets back.
    pub fn into_item(self) -> Item {
        let content = match self.body {
            Body::Vector(values) => Some(Content::Vector(values.into())),
            Body::Set(_, content) => content.map(Content::into_owned),
            Body::HiddenVector(_) | Body::Symbols(_) => None,
        };
        Item { id: self.id, content, payload: self.payload }
    }
}

/// A query, in the form that its collection's index compares.
pub enum Probe<'a> {
    Vector(VectorProbe<'a>),
    Set(SetSketch),
    Symbols(SymbolProbe),
}

pub struct VectorProbe<'a> {
    pub values: Cow<'a, [f32]>,
    /// The query is a stored vector, so it carries any noise that those do.
    pub is_stored: bool,
    /// Noise shrinks a cosine by this factor.
    pub cosine_gain: f64,
    /// Noise adds this to a squared distance.
    pub distance_excess: f64,
}

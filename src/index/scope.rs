//! Which slots a search may return.

use super::{Bitset, Column, Slot, filter};
use crate::model::Filter;

pub struct Scope<'a> {
    pub alive: &'a Bitset,
    pub alive_count: usize,
    /// A stored item is left out of its own hits.
    pub except: Option<Slot>,
    pub filter: Option<Filter<&'a Column>>,
}

impl Scope<'_> {
    #[inline]
    pub fn allows(&self, slot: Slot) -> bool {
        self.is_visible(slot) && self.filter.as_ref().is_none_or(|it| filter::passes(it, slot))
    }

    #[inline]
    fn is_visible(&self, slot: Slot) -> bool {
        self.alive.contains(slot) && self.except != Some(slot)
    }

    fn slots(&self) -> usize {
        self.alive.words().len() * 64
    }

    /// Every allowed slot, ascending.
    pub fn members(&self) -> Vec<Slot> {
        let listed = self.filter.as_ref().and_then(|it| filter::superset(it, self.slots()));
        // One condition's lists hold exactly the slots that pass it.
        let is_exact = listed.is_some() && matches!(self.filter, Some(Filter::Field(..)));
        let mut slots = listed.unwrap_or_else(|| self.alive.to_vec());
        if is_exact {
            slots.retain(|&slot| self.is_visible(slot));
        } else if self.filter.is_some() || self.except.is_some() {
            slots.retain(|&slot| self.allows(slot));
        }
        slots
    }

    /// About what share of the items passes the filter, or `None` if too few for a sample to say.
    pub fn broad_share(&self) -> Option<f32> {
        const SAMPLE: u32 = 128;
        let Some(filter) = &self.filter else { return Some(1.0) };
        if filter::is_short(filter, self.slots() / 64) {
            return None;
        }
        let slots = self.slots() as u64;
        // Steps of the golden ratio spread evenly, and match no period in the data.
        let sample = (1..=SAMPLE).map(|at| (u64::from(at.wrapping_mul(0x9E37_79B1)) * slots) >> 32);
        let (mut alive, mut passed) = (0, 0);
        for slot in sample.map(|slot| slot as Slot).filter(|&slot| self.alive.contains(slot)) {
            alive += 1;
            passed += u32::from(filter::passes(filter, slot));
        }
        (passed >= 8).then(|| passed as f32 / alive as f32)
    }
}

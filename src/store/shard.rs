//! Which of a collection's partitions a node indexes.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::privacy::{PARTITIONS, Partition};

/// One of several runs of partitions that together hold them all. Stored data does not know of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shard {
    /// From 1.
    number: u8,
    count: u8,
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    pub fn new(number: u8, count: u8) -> Option<Self> {
        (count <= PARTITIONS && (1..=count).contains(&number)).then_some(Self { number, count })
    }

    pub fn number(self) -> u8 {
        self.number
    }

    pub fn count(self) -> u8 {
        self.count
    }

    pub fn is_whole(self) -> bool {
        self.count == 1
    }

    pub fn partitions(self) -> Range<Partition> {
        let edge = |number: u8| {
            (usize::from(number) * usize::from(PARTITIONS) / usize::from(self.count)) as Partition
        };
        edge(self.number - 1)..edge(self.number)
    }

    /// What has no partition belongs to every shard.
    pub fn holds(self, partition: Option<Partition>) -> bool {
        partition.is_none_or(|partition| self.partitions().contains(&partition))
    }

    /// This one and the others, in order.
    pub fn all(self) -> impl Iterator<Item = Self> {
        (1..=self.count).map(move |number| Self { number, ..self })
    }

    pub fn others(self) -> impl Iterator<Item = Self> {
        self.all().filter(move |&other| other != self)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse =
            |(number, count): (&str, &str)| Self::new(number.parse().ok()?, count.parse().ok()?);
        text.split_once('/').and_then(parse).ok_or_else(|| {
            format!("a shard is I/N, with I from 1 to N, and N at most {PARTITIONS}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_shards_holds_each_partition_once() {
        for count in 1..=PARTITIONS {
            let shards = || Shard::new(1, count).unwrap().all();
            assert!(shards().flat_map(Shard::partitions).eq(0..PARTITIONS));
            assert!(shards().all(|shard| !shard.partitions().is_empty()));
        }
    }
}

//! Turns sets, text and fields into hashed elements.
//!
//! Text stands for its shingles. Fields stand for the character bigrams of each field, padded with
//! a space and not tagged by field, since people swap fields.

use std::cell::RefCell;

use aes::Aes128;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use siphasher::sip::SipHasher13;

use super::unicode;
use crate::crypto::Key;
use crate::kernel::distinct::Sieve;
use crate::kernel::minhash::{self, Signature};
use crate::kernel::words::{self, Words};
use crate::model::{Content, Shingle, ShingleUnit, Source};

const BIGRAMS: Shingle = Shingle { unit: ShingleUnit::Char, size: 2 };

/// The hashes that verify a hit exactly.
#[derive(Clone)]
pub enum Elements {
    /// Shingles. A rare collision moves a score by one shingle. A query's may repeat.
    Narrow(Vec<u32>),
    /// A set's own elements, sorted and distinct: wide enough that two never merge.
    Wide(Vec<u64>),
    /// The collection keeps signatures only.
    Dropped,
}

#[derive(Clone)]
pub struct SetSketch {
    pub signature: Signature,
    pub elements: Elements,
}

impl SetSketch {
    /// Drops repeated shingles, which a stored sketch must not have.
    pub fn make_distinct(&mut self) {
        if let Elements::Narrow(hashes) = &mut self.elements {
            SCRATCH.with_borrow_mut(|scratch| scratch.sieve.distinct(hashes));
        }
    }

    /// Whether [`make_distinct`](Self::make_distinct) would change nothing.
    pub fn is_distinct(&self) -> bool {
        let Elements::Narrow(hashes) = &self.elements else { return true };
        let mut distinct = hashes.clone();
        SCRATCH.with_borrow_mut(|scratch| scratch.sieve.distinct(&mut distinct));
        distinct.len() == hashes.len()
    }
}

#[derive(Default)]
struct Scratch {
    normalised: String,
    words: Words,
    sieve: Sieve,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

/// Hashes content under a collection's secret, so that a writer cannot aim at one bucket.
pub struct ElementHasher {
    shingle: Shingle,
    prf: SipHasher13,
    word_seed: [u64; 2],
    window_seed: u32,
    char_multiplier: u32,
    /// Hashes words and characters in place of the seeds, where signatures are shown to others.
    cipher: Option<Box<Aes128>>,
}

impl ElementHasher {
    pub fn new(source: &Source, key: &Key) -> Self {
        let seeds = |purpose| bytemuck::cast::<_, [u64; 4]>(*key.derive(purpose).expose());
        let (prf, fast) = (seeds("nearveil 1 element prf"), seeds("nearveil 1 shingle seeds"));
        Self {
            shingle: if let Source::Text(shingle) = source { *shingle } else { BIGRAMS },
            prf: SipHasher13::new_with_keys(prf[0], prf[1]),
            word_seed: [fast[0], fast[1]],
            window_seed: fast[2] as u32,
            char_multiplier: fast[3] as u32 | 1,
            cipher: None,
        }
    }

    /// A hasher whose signatures may go to a server that must not learn the key.
    pub fn for_client(source: &Source, key: &Key) -> Self {
        let token_key = key.derive("nearveil 1 token prf");
        let cipher = Aes128::new_from_slice(&token_key.expose()[..16]).expect("it is 16 bytes");
        Self { cipher: Some(cipher.into()), ..Self::new(source, key) }
    }

    /// The signature and elements, or `None` if the content has no element.
    pub fn sketch(&self, content: &Content) -> Option<SetSketch> {
        let sign = |hashes: &[u32]| (!hashes.is_empty()).then(|| minhash::sign(hashes));
        if let Content::Set(_) = content {
            let mut hashes = self.prf_hashes(content);
            hashes.sort_unstable();
            hashes.dedup();
            let signature = sign(&Vec::from_iter(hashes.iter().map(|&hash| hash as u32)))?;
            return Some(SetSketch { signature, elements: Elements::Wide(hashes) });
        }
        let hashes = self.fast_hashes(content);
        Some(SetSketch { signature: sign(&hashes)?, elements: Elements::Narrow(hashes) })
    }

    /// SipHash-1-3 of each element.
    pub fn prf_hashes(&self, content: &Content) -> Vec<u64> {
        let mut hashes =
            Vec::with_capacity(if let Content::Set(it) = content { it.len() } else { 0 });
        self.for_each_element(content, |element| hashes.push(self.prf.hash(element.as_bytes())));
        hashes
    }

    /// In order, repeats included. A shingle is its normalised text, words a space apart.
    pub fn for_each_element(&self, content: &Content, mut visit: impl FnMut(&str)) {
        if let Content::Set(elements) = content {
            return elements.iter().for_each(|element| visit(element));
        }
        self.for_each_text(content, |words, pad| {
            let text = joined(words, pad);
            let units: Vec<&str> = match self.shingle.unit {
                ShingleUnit::Word => text.split_inclusive(' ').collect(),
                ShingleUnit::Char => text.split_inclusive(|_| true).collect(),
            };
            let mut start = 0;
            for window in units.windows((self.shingle.size as usize).min(units.len()).max(1)) {
                let shingle = &text[start..][..window.iter().map(|unit| unit.len()).sum()];
                let is_words = self.shingle.unit == ShingleUnit::Word;
                visit(if is_words { shingle.trim_end_matches(' ') } else { shingle });
                start += window[0].len();
            }
        });
    }

    /// A hash of each word or character, mixed into one for each shingle: several times faster
    /// than the PRF of whole shingles.
    fn fast_hashes(&self, content: &Content) -> Vec<u32> {
        let (mut hashes, mut tokens) = (Vec::new(), Vec::new());
        if let Content::Fields(_) = content {
            hashes.reserve(content.size_bytes());
        }
        self.for_each_text(content, |words, pad| {
            tokens.clear();
            match (self.shingle.unit, &self.cipher) {
                (ShingleUnit::Word, None) => words.hash(self.word_seed, &mut tokens),
                (ShingleUnit::Char, None) => for_each_char(words, pad, |character| {
                    tokens.push(self.char_multiplier.wrapping_mul(character.into()))
                }),
                // No word starts with a zero byte, so a long word's block is no short word's.
                (ShingleUnit::Word, Some(cipher)) => {
                    tokens = encrypted(
                        cipher,
                        words.blocks(|word| u128::from(self.prf.hash(word)) << 64),
                    );
                }
                (ShingleUnit::Char, Some(cipher)) => {
                    tokens = encrypted(cipher, joined(words, pad).chars().map(u128::from));
                }
            }
            words::hash_windows(&mut tokens, self.shingle.size as usize, self.window_seed);
            if hashes.capacity() == 0 {
                std::mem::swap(&mut hashes, &mut tokens);
            } else {
                hashes.extend(&tokens);
            }
        });
        hashes
    }

    /// Gives `visit` the words of the text or of each field, and what to pad them with.
    fn for_each_text(&self, content: &Content, mut visit: impl FnMut(&Words, &str)) {
        SCRATCH.with_borrow_mut(|Scratch { normalised, words, .. }| {
            let mut split = |text: &str, pad| {
                let is_ascii = words.split(text.as_bytes());
                if !is_ascii {
                    unicode::normalise(text, self.shingle.unit == ShingleUnit::Word, normalised);
                    if let Content::Fields(_) = content {
                        *normalised = unicode::without_accents(normalised);
                    }
                    words.split(normalised.as_bytes());
                }
                visit(words, pad);
            };
            match content {
                Content::Text(text) => split(text, ""),
                Content::Fields(fields) => fields.iter().for_each(|(_, text)| split(text, " ")),
                Content::Vector(_) | Content::Set(_) | Content::Sketch(_) => {}
            }
        });
    }
}

/// The first four bytes of each block's encryption. AES is a PRF here, and faster than SipHash.
fn encrypted(cipher: &Aes128, blocks: impl Iterator<Item = u128>) -> Vec<u32> {
    let mut blocks = Vec::from_iter(blocks.map(|block| aes::Block::from(block.to_le_bytes())));
    cipher.encrypt_blocks(&mut blocks);
    blocks.iter().map(|it| u32::from_le_bytes([it[0], it[1], it[2], it[3]])).collect()
}

/// The words a space apart, between two pads. No words give no pads, so blanks never agree.
fn for_each_char(words: &Words, pad: &str, mut visit: impl FnMut(char)) {
    let mut before = None;
    for word in words.iter() {
        before.replace(" ").unwrap_or(pad).chars().for_each(&mut visit);
        if word.is_ascii() {
            word.iter().for_each(|&byte| visit(byte.into()));
        } else {
            str::from_utf8(word).expect("words end at ASCII bytes").chars().for_each(&mut visit);
        }
    }
    before.inspect(|_| pad.chars().for_each(visit));
}

fn joined(words: &Words, pad: &str) -> String {
    let mut text = String::with_capacity(64);
    for_each_char(words, pad, |character| text.push(character));
    text
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn hasher(unit: ShingleUnit, size: u32) -> ElementHasher {
        let key = Key::from_bytes(&[7; 32]).unwrap();
        ElementHasher::new(&Source::Text(Shingle { unit, size }), &key)
    }

    fn text(text: &str) -> Content<'_> {
        Content::Text(text.into())
    }

    #[test]
    fn a_shingle_is_its_normalised_words() {
        let hasher = hasher(ShingleUnit::Word, 2);
        let spelled = |shingles: &[&'static str]| {
            hasher.prf_hashes(&Content::Set(shingles.iter().map(|&s| s.into()).collect()))
        };
        assert_eq!(hasher.prf_hashes(&text(" A_b,  ß!")), spelled(&["a b", "b ss"]));
        assert_eq!(hasher.prf_hashes(&text("cat")), spelled(&["cat"]));
        assert!(hasher.prf_hashes(&text("!!!")).is_empty());
        let fields = Content::Fields(vec![("a".into(), "Jo".into()), ("b".into(), " ".into())]);
        let bigrams = self::hasher(ShingleUnit::Char, 2).prf_hashes(&fields);
        assert_eq!(bigrams, spelled(&[" j", "jo", "o "]));
    }

    #[test]
    fn stored_sketches_never_change() {
        let content = text("The quick brown fox, incomprehensibilities and 我爱 Straße");
        let (by_word, by_char) = (hasher(ShingleUnit::Word, 5), hasher(ShingleUnit::Char, 3));
        let set = Content::Set(vec!["milk".into(), "eggs".into()]);
        let signatures = [by_word.sketch(&content), by_char.sketch(&content), by_word.sketch(&set)]
            .map(|sketch| hex::encode(&sketch.unwrap().signature.0[..16]));
        assert_eq!(signatures[0], "3e12a3568060dc85ffab1d1eb3204127");
        assert_eq!(signatures[1], "03181178be9fba0ed4c0d454b7331a98");
        assert_eq!(signatures[2], "e3b38c69ab1a31887615042f5b883973");
        assert_eq!(by_word.prf_hashes(&content)[0], 7_830_677_735_743_697_294);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn both_hashes_see_the_same_shingles(
            a in "[abé ,我]{0,90}", b in "[abé ,我]{0,90}", size in 1..6u32, by_word: bool
        ) {
            let hasher = hasher(if by_word { ShingleUnit::Word } else { ShingleUnit::Char }, size);
            let fast = [&a, &b].map(|t| BTreeSet::from_iter(hasher.fast_hashes(&text(t))));
            let prf = [&a, &b].map(|t| BTreeSet::from_iter(hasher.prf_hashes(&text(t))));
            prop_assert_eq!(fast[0].len(), prf[0].len());
            prop_assert_eq!((&fast[0] & &fast[1]).len(), (&prf[0] & &prf[1]).len());
        }

        /// Noise for text rests on this bound.
        #[test]
        fn one_edit_changes_at_most_twice_the_shingle_size(
            units in prop::collection::vec("[a-e我 ,]", 0..14),
            at: prop::sample::Index,
            inserted in prop::option::of("[a-e我 ,]"),
            removes: bool, size in 1..6u32, by_word: bool,
        ) {
            let mut edited = units.clone();
            let at = at.index(units.len() + 1);
            edited.splice(at..(at + usize::from(removes)).min(units.len()), inserted);
            let hasher = hasher(if by_word { ShingleUnit::Word } else { ShingleUnit::Char }, size);
            let [before, after] = [units, edited].map(|units| units.join(if by_word { " " } else { "" }));
            let changed = |a: Content, b: Content| {
                let [a, b] = [a, b].map(|content| BTreeSet::from_iter(hasher.prf_hashes(&content)));
                (&a ^ &b).len()
            };
            prop_assert!(changed(text(&before), text(&after)) <= 2 * size as usize);
            if !by_word && size == 2 {
                let field = |text: &String| Content::Fields(vec![("a".into(), text.clone().into())]);
                prop_assert!(changed(field(&before), field(&after)) <= 4);
            }
        }
    }
}

//! Brings text outside ASCII to the form that the byte-level word splitter expects: NFKC, full
//! case folding, and a space in place of anything but a letter, a digit or a mark.

use std::iter::once;
use std::sync::OnceLock;

use caseless::Caseless;
use unicode_normalization::char::{canonical_combining_class, is_combining_mark};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};
use unicode_script::{Script, UnicodeScript};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Separator,
    InWord,
    /// Of a script written without spaces, where each character counts as a word.
    Unspaced,
}

#[derive(Clone, Copy)]
struct Traits {
    class: Class,
    /// The one character that this folds to, if nothing before it can change that.
    folded: Option<char>,
}

/// Replaces `out` with the normalised text. ASCII passes through: the splitter folds it.
pub fn normalise(text: &str, split_unspaced: bool, out: &mut String) {
    let emit = |out: &mut String, folded: char| match traits(folded).class {
        Class::Separator => out.push(' '),
        Class::Unspaced if split_unspaced => out.extend([' ', folded, ' ']),
        Class::InWord | Class::Unspaced => out.push(folded),
    };
    out.clear();
    let mut rest = text;
    while !rest.is_empty() {
        // The last ASCII character of a run may combine with what follows it.
        let skipped =
            32 * rest.as_bytes().as_chunks::<32>().0.iter().take_while(|it| it.is_ascii()).count();
        let ascii =
            rest.bytes().skip(skipped).position(|byte| !byte.is_ascii()).map(|at| skipped + at);
        let (plain, tail) = rest.split_at(ascii.map_or(rest.len(), |run| run.saturating_sub(1)));
        out.push_str(plain);

        // A cluster is a character and the following ones that could alter it.
        let mut characters = tail.char_indices();
        let Some((_, first)) = characters.next() else { break };
        let next = characters.find(|&(_, character)| traits(character).folded.is_some());
        let cluster;
        (cluster, rest) = tail.split_at(next.map_or(tail.len(), |(at, _)| at));
        match traits(first).folded {
            Some(folded) if cluster.len() == first.len_utf8() => emit(out, folded),
            _ => fold(cluster.chars()).for_each(|folded| emit(out, folded)),
        }
    }
}

/// Takes the accents off Latin letters, which people leave out of names as often as not.
pub fn without_accents(normalised: &str) -> String {
    let mut is_on_latin = false;
    let stays = |character: &char| {
        let is_accent = ('\u{300}'..='\u{36f}').contains(character);
        is_on_latin = if is_accent { is_on_latin } else { character.is_ascii_alphabetic() };
        !(is_accent && is_on_latin)
    };
    normalised.nfd().filter(stays).nfc().collect()
}

/// Folding can undo normalisation, so normalise on both sides of it.
fn fold(characters: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    characters.nfkc().default_case_fold().nfkc()
}

/// The libraries' look-ups are slow, so each block of 128 characters is worked out once.
fn traits(character: char) -> Traits {
    const BLOCKS: usize = (char::MAX as usize + 1) / 128;
    static TABLE: [OnceLock<Box<[Traits; 128]>>; BLOCKS] = [const { OnceLock::new() }; BLOCKS];
    let code = character as usize;
    let block = TABLE[code / 128].get_or_init(|| {
        let character = |at| char::from_u32((code / 128 * 128 + at) as u32).unwrap_or(' ');
        Box::new(std::array::from_fn(|at| look_up(character(at))))
    });
    block[code % 128]
}

fn look_up(character: char) -> Traits {
    use Script::*;
    let class = match character.script() {
        _ if !character.is_alphanumeric() && !is_combining_mark(character) => Class::Separator,
        Han | Hiragana | Katakana | Bopomofo | Yi | Thai | Lao | Khmer | Myanmar | Tibetan
        | Tai_Le | Tai_Tham | Tai_Viet | New_Tai_Lue | Javanese | Balinese => Class::Unspaced,
        _ => Class::InWord,
    };
    let stands_alone = |character: char| {
        canonical_combining_class(character) == 0
            && is_nfkc_quick(once(character)) == IsNormalized::Yes
    };
    let folded = match Vec::from_iter(fold(once(character)))[..] {
        [folded] if stands_alone(character) && stands_alone(folded) => Some(folded),
        _ => None,
    };
    Traits { class, folded }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(text: &str) -> Vec<String> {
        let mut out = String::new();
        normalise(text, true, &mut out);
        let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric();
        out.split(is_separator).filter(|w| !w.is_empty()).map(str::to_ascii_lowercase).collect()
    }

    #[test]
    fn folds_case_width_and_composition() {
        assert_eq!(
            words("Straße ＡＢＣ ﬁn Cafe\u{301}—ΟΔΟΣ"),
            ["strasse", "abc", "fin", "café", "οδοσ"]
        );
        assert_eq!(words("我爱Rust，ไทย"), ["我", "爱", "rust", "ไ", "ท", "ย"]);
        assert_eq!(words("हिन्दी مرحبا"), ["हिन्दी", "مرحبا"]);
    }

    #[test]
    fn only_latin_letters_lose_their_accents() {
        assert_eq!(
            without_accents("josé müller nguyễn й 가 हिन्दी"),
            "jose muller nguyen й 가 हिन्दी"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn agrees_with_normalising_the_whole_text(
            text in "[aeAE =ßİΐΣςéÅǅﬁ½가ᄀ\u{1161}\u{11a8}ｶﾞ\u{300}-\u{345}\u{9c7}\u{9be}我]{0,12}|\\PC{0,12}"
        ) {
            prop_assert_eq!(words(&text), words(&String::from_iter(fold(text.chars()))));
        }
    }
}

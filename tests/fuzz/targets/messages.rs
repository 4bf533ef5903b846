//! A homomorphic comparison in which one message is altered: its JSON, or the bytes within.
#![no_main]

use nearveil::api;
use nearveil::protocol::{Answers, Blob, KeyHolder, Method, Requester, Supporter};
use nearveil_fuzz::edited;
use serde_json::{Value, json};

/// Counts down the messages, or the blobs in them, to the one that it alters.
struct Meddler<'a> {
    turn: u8,
    alters_json: bool,
    edits: &'a [u8],
}

impl Meddler<'_> {
    fn alter(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        self.turn = self.turn.wrapping_sub(1);
        if self.turn == u8::MAX { edited(&bytes, self.edits) } else { bytes }
    }

    fn alter_blobs(&mut self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|it| self.alter_blobs(it)),
            Value::Array(values) => values.iter_mut().for_each(|it| self.alter_blobs(it)),
            _ => {
                if let Ok(Blob(bytes)) = serde_json::from_value(value.clone()) {
                    *value = json!(Blob(self.alter(bytes)));
                }
            }
        }
    }

    fn pass(&mut self, mut message: Value) -> Vec<u8> {
        if self.alters_json {
            return self.alter(message.to_string().into());
        }
        self.alter_blobs(&mut message);
        message.to_string().into()
    }
}

fn compare(method: Method, meddler: &mut Meddler) -> Option<()> {
    let (requester, holder) =
        (Requester::new(["a".into()].into(), method).ok()?, KeyHolder::generate());
    let measure = requester.measure();
    let (offered, offer) = requester.offer(vec!["1".into()], holder.public_key()).ok()?;
    let supporter = Supporter::open(&api::parse(&meddler.pass(json!(offer))).ok()?, 100.0).ok()?;
    let (asked, question) =
        offered.ask(api::parse(&meddler.pass(json!(supporter.terms()))).ok()?).ok()?;
    let checked = supporter.check(&api::parse(&meddler.pass(json!(question))).ok()?).ok()?;
    let answers = Answers { answers: vec![checked.answer(&["a", "b"])] };
    let (relayed, answers) = asked.relay(api::parse(&meddler.pass(json!(answers))).ok()?).ok()?;
    let Answers { answers } = api::parse(&meddler.pass(json!(Answers { answers }))).ok()?;
    let results = json!(holder.decrypt(measure, &answers).ok()?);
    for it in relayed.conclude(api::parse(&meddler.pass(results)).ok()?).ok()? {
        assert!([0.0, it.interval[0], it.similarity, it.interval[1], 1.0].is_sorted());
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, turn, edits @ ..] = data else { return };
    let method = match choice % 2 {
        0 => Method::Jaccard { bins: 16 },
        _ => Method::RussellRao { universe: ["a".into(), "b".into()].into() },
    };
    let outcome =
        compare(method, &mut Meddler { turn: turn % 10, alters_json: choice & 2 == 0, edits });
    assert!(outcome.is_some() || edits.len() >= 4);
});

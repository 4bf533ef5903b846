//! A party's state between two requests. It is in memory only, is taken once, and expires.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::limits;

const LIFETIME: Duration = Duration::from_secs(300);

/// Names a session, and is the right to use it.
pub type Token = [u8; 32];

/// By the tokens' hashes, so that the time of a look-up says nothing of a token.
pub struct Sessions<T>(Mutex<HashMap<blake3::Hash, (Instant, T)>>);

impl<T> Default for Sessions<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Sessions<T> {
    /// Returns whether there was room.
    #[must_use]
    pub fn keep(&self, token: &Token, state: T, now: Instant) -> bool {
        let mut sessions = self.0.lock();
        sessions.retain(|_, (expiry, _)| *expiry > now);
        let has_room = sessions.len() < limits::COMPARISON_SESSIONS;
        has_room && sessions.insert(blake3::hash(token), (now + LIFETIME, state)).is_none()
    }

    pub fn take(&self, token: &[u8], now: Instant) -> Option<T> {
        let (expiry, state) = self.0.lock().remove(&blake3::hash(token))?;
        (expiry > now).then_some(state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_taken_once_and_an_expired_one_gives_up_its_room() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let token = |number: usize| *blake3::hash(&number.to_le_bytes()).as_bytes();
        let kept = (0..).take_while(|&number| sessions.keep(&token(number), number, start)).count();
        assert_eq!(kept, limits::COMPARISON_SESSIONS);
        assert_eq!([7, 7].map(|it| sessions.take(&token(it), start)), [Some(7), None]);
        assert_eq!(sessions.take(&token(8), start + LIFETIME), None);
        assert!((0..kept).all(|number| sessions.keep(&token(number), 0, start + LIFETIME)));
    }
}

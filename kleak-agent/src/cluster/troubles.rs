//! Decides when trouble with the API server deserves a line in the log: once when it begins, and once when it ends.

use hyper::StatusCode;
use rustc_hash::FxHashMap;

/// A healthy server answers 429 while it starts the cache of a new resource, which takes a second or two. With the
/// backoff, this many in a row take at least 7 seconds.
const THROTTLES_IN_OUTAGE: u32 = 4;

#[derive(Default)]
pub struct Troubles {
    /// The purposes whose last call failed, such as "watching Services".
    by_purpose: FxHashMap<&'static str, Trouble>,
    is_outage_logged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trouble {
    Forbidden,
    /// The server has answered 429 this many times in a row.
    Throttled(u32),
    Unavailable,
}

#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Forbidden,
    Allowed,
    Unavailable,
    Available,
}

impl Troubles {
    /// `status` is absent where no answer came.
    pub fn failed(&mut self, purpose: &'static str, status: Option<StatusCode>) -> Option<News> {
        let last = self.by_purpose.get(purpose).copied();
        let trouble = match (status, last) {
            (Some(StatusCode::FORBIDDEN), _) => Trouble::Forbidden,
            (Some(StatusCode::TOO_MANY_REQUESTS), None | Some(Trouble::Forbidden)) => Trouble::Throttled(1),
            (Some(StatusCode::TOO_MANY_REQUESTS), Some(Trouble::Throttled(times)))
                if times + 1 < THROTTLES_IN_OUTAGE =>
            {
                Trouble::Throttled(times + 1)
            }
            _ => Trouble::Unavailable,
        };
        self.by_purpose.insert(purpose, trouble);
        match trouble {
            Trouble::Forbidden => (last != Some(trouble)).then_some(News::Forbidden),
            Trouble::Throttled(_) => None,
            Trouble::Unavailable => {
                (!std::mem::replace(&mut self.is_outage_logged, true)).then_some(News::Unavailable)
            }
        }
    }

    pub fn succeeded(&mut self, purpose: &'static str) -> Vec<News> {
        let last = self.by_purpose.remove(purpose);
        let mut news = Vec::new();
        if self.is_outage_logged && !self.by_purpose.values().any(|it| *it == Trouble::Unavailable) {
            self.is_outage_logged = false;
            news.push(News::Available);
        }
        if last == Some(Trouble::Forbidden) {
            news.push(News::Allowed);
        }
        news
    }

    /// The purpose will not try again. The next call that succeeds, whatever it is for, then ends the outage.
    pub fn gave_up(&mut self, purpose: &'static str) {
        self.by_purpose.retain(|known, trouble| *known != purpose || *trouble == Trouble::Forbidden);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_starts_its_cache_is_no_news_but_one_that_keeps_throttling_is() {
        let mut troubles = Troubles::default();
        let throttle =
            |troubles: &mut Troubles| troubles.failed("reports", Some(StatusCode::TOO_MANY_REQUESTS));
        assert_eq!((throttle(&mut troubles), troubles.succeeded("reports")), (None, vec![]));
        let news: Vec<_> = (0..9).filter_map(|_| throttle(&mut troubles)).collect();
        assert_eq!((news, troubles.succeeded("reports")), (vec![News::Unavailable], vec![News::Available]));
    }

    #[test]
    fn an_outage_is_logged_once_and_so_is_its_end_even_if_the_call_that_met_it_is_never_repeated() {
        let mut troubles = Troubles::default();
        let news = ["reports", "Services", "reports"].map(|purpose| troubles.failed(purpose, None));
        assert_eq!(news, [Some(News::Unavailable), None, None]);
        assert_eq!(troubles.succeeded("Services"), []);
        troubles.gave_up("reports");
        assert_eq!(
            [troubles.succeeded("Services"), troubles.succeeded("Services")],
            [vec![News::Available], vec![]]
        );
    }

    #[test]
    fn a_missing_right_is_logged_once_and_so_is_its_grant() {
        let mut troubles = Troubles::default();
        let news = [(); 2].map(|()| troubles.failed("Events", Some(StatusCode::FORBIDDEN)));
        troubles.gave_up("Events");
        assert_eq!(
            (news, troubles.succeeded("Events")),
            ([Some(News::Forbidden), None], vec![News::Allowed])
        );
    }
}

//! Reading from services: several reads at once, and each to its last page.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use proviso_policy::value::{Outgoing, Value};
use proviso_policy::{Pages, Policy, Turned, Unread, Wanted};
use proviso_store::Clock;
use reqwest::Url;

use crate::services::Transport;

/// For one proposal, query or report.
const AT_ONCE: usize = 8;

pub(crate) struct Fetcher<'a> {
    pub policy: &'a Policy,
    pub services: &'a dyn Transport,
    pub clock: &'a dyn Clock,
    pub deadline: Timestamp,
}

impl Fetcher<'_> {
    pub async fn all(&self, reads: Vec<Wanted>) -> Vec<(Wanted, Result<Value, Unread>)> {
        let late = || {
            Err(Unread::Down(
                "the requests for facts took longer than `limits.time` allows".to_owned(),
            ))
        };
        let answers = stream::iter(reads).map(|wanted| async move {
            let answer = before(self.clock, self.deadline, self.one(&wanted)).await;
            (wanted, answer.unwrap_or_else(late))
        });
        answers.buffered(AT_ONCE).collect().await
    }

    async fn one(&self, wanted: &Wanted) -> Result<Value, Unread> {
        let (mut pages, mut request) = (Pages::new(self.policy, wanted), wanted.request.clone());
        loop {
            let response = self
                .services
                .read(&request)
                .await
                .map_err(|failure| Unread::Down(failure.to_string()))?;
            match pages.accept(&response)? {
                Turned::Done(value) => return Ok(value),
                Turned::Request(next) => request = next,
                Turned::Address(link) => request.path = self.path_of(&link, &request)?,
            }
        }
    }

    /// Whatever host a link names, the request and its secrets go to the service's own.
    fn path_of(&self, link: &str, last: &Outgoing) -> Result<String, String> {
        let base = self.services.base_path(&last.service);
        let next = Url::parse(&format!("http://service{base}{}", last.path))
            .and_then(|last| last.join(link))
            .ok();
        let within = next.as_ref().and_then(|next| {
            let path = next
                .path()
                .strip_prefix(&base)
                .filter(|path| path.is_empty() || path.starts_with('/'))?;
            Some(next.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}")))
        });
        within.ok_or_else(|| {
            format!("service `{}` has its next page outside its `url`", last.service)
        })
    }
}

/// None if the deadline comes first. Work that is late already is not started.
async fn before<T>(
    clock: &dyn Clock,
    deadline: Timestamp,
    work: impl Future<Output = T>,
) -> Option<T> {
    let left = deadline.duration_since(clock.now()).try_into().ok()?;
    let (mut work, mut timer) = (pin!(work), clock.sleep(left));
    poll_fn(|task| match work.as_mut().poll(task) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => timer.as_mut().poll(task).map(|()| None),
    })
    .await
}

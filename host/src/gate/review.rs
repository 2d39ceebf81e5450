//! Reviewers see a proposal that has passed, and can only make its outcome stricter.

use async_trait::async_trait;
use proviso_policy::value::Text;
use proviso_policy::{CheckStatus, Verdict};
use serde::{Deserialize, Serialize};

use super::{Docket, Proposal};
use crate::ledger::{Entry, Event};

#[async_trait]
pub(crate) trait Reviewers: Send + Sync {
    /// A reviewer that does not answer has to come back as [`Answer::Reject`].
    async fn ask(&self, reviewer: &Text, docket: &mut Docket, proposal: &Proposal) -> Review;
}

/// Asks each in turn, until one rejects.
pub(super) async fn ask_each(
    reviewers: &dyn Reviewers,
    names: &[Text],
    docket: &mut Docket,
    proposal: &Proposal,
) -> Vec<Review> {
    let mut reviews: Vec<Review> = Vec::new();
    for name in names {
        if reviews.iter().all(|review| review.answer != Answer::Reject) {
            let review = reviewers.ask(name, docket, proposal).await;
            docket.journal.push(Entry::new(&review).about(&proposal.id));
            reviews.push(review);
        }
    }
    reviews
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Review {
    pub reviewer: String,
    pub answer: Answer,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer {
    Pass,
    Hold,
    Reject,
}

impl Event for Review {
    const KIND: &str = "review";
}

impl Review {
    fn said(&self, answer: Answer) -> Option<String> {
        (self.answer == answer).then(|| format!("reviewer `{}`: {}", self.reviewer, self.reason))
    }

    pub(super) fn hold(&self) -> Option<String> {
        self.said(Answer::Hold)
    }

    pub(super) fn rejection(&self) -> Option<String> {
        self.said(Answer::Reject)
    }

    pub(super) fn verdict(&self) -> Verdict {
        let status =
            if self.answer == Answer::Reject { CheckStatus::Fail } else { CheckStatus::Pass };
        let reason = Some(self.reason.clone()).filter(|_| self.answer != Answer::Pass);
        Verdict::of_reviewer(self.reviewer.clone(), status, reason)
    }
}

//! Reviewers see a proposal that has passed, and can only make its outcome stricter.

use serde::{Deserialize, Serialize};

use crate::{CheckStatus, CheckVerdict};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub reviewer: String,
    pub answer: Answer,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Pass,
    Hold,
    Reject,
}

/// The reason of the first reviewer who gave this answer.
pub(crate) fn first(reviews: &[Review], answer: Answer) -> Option<String> {
    let review = reviews.iter().find(|review| review.answer == answer)?;
    Some(format!("reviewer `{}`: {}", review.reviewer, review.reason))
}

impl Review {
    pub(crate) fn verdict(&self) -> CheckVerdict {
        let status =
            if self.answer == Answer::Reject { CheckStatus::Fail } else { CheckStatus::Pass };
        let reason = Some(self.reason.clone()).filter(|_| self.answer != Answer::Pass);
        CheckVerdict { reason, ..CheckVerdict::new(&self.reviewer, status, Vec::new()) }
    }
}

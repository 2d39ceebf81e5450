//! The notes that calls leave for rules on history, and the answers to those rules' questions.
//!
//! A *scope* is a session, or a run that has none. Its row in `proviso_histories` is written by
//! each of its commits, so two runs of one session decide one after the other. `proviso_calls` has
//! its lists, and `proviso_marks` the hash of each value that can or cannot be grounded.

use std::sync::Arc;

use proviso_policy::Policy;
use proviso_policy::history::{Answer, Answers, Flags, Ground, Item, List, Mark, Notes, Question};
use proviso_policy::value::{Text, sha256, to_json_text};
use serde_json::value::RawValue;

use super::proposals;
use crate::connection::Arg;
use crate::turn::Format;
use crate::{Result, Snapshot, StoreError, Transaction, damaged, tables};

/// Of one list. A rule that reads a longer one blocks.
const MAX_ITEMS: i64 = 10_000;
const MAX_BYTES: i64 = 8 << 20;

/// A commit's number is in the upper bits of a place, and the order of its calls in the lower.
const PLACES: i64 = 1 << 24;

/// One run's view of its scope: what is in the tables, and then its own notes that are not yet.
#[derive(Clone)]
pub struct Past {
    pub scope: Text,
    terms: Text,
    waiting: Arc<Notes>,
    /// How many commits the scope had after this run's last.
    commits: i64,
}

impl Past {
    /// None if the policy does not read the history.
    pub fn new(policy: &Policy, scope: &str) -> Option<Self> {
        policy.history.any().then(|| Self {
            scope: scope.into(),
            terms: policy.history_terms().into(),
            waiting: Arc::default(),
            commits: 0,
        })
    }

    pub fn note(&mut self, notes: &Notes) {
        Arc::make_mut(&mut self.waiting).add(notes);
    }

    pub(crate) fn committed(&mut self, commits: i64) {
        (self.waiting, self.commits) = (Arc::default(), commits);
    }

    /// Takes the scope for this transaction, and gives the number of its commit.
    pub(crate) fn lock(&self, tx: &mut Transaction<'_>) -> Result<i64> {
        // A batch writes its notes when all its jobs have decided, which is too late for the second.
        if tx.connection.is_postgres() && !tx.connection.turn().scopes.insert(self.scope.clone()) {
            return Err(StoreError::NeedsCare);
        }
        let lock = "INSERT INTO proviso_histories (scope, commits, terms, flags) VALUES (?1, 1, ?2, 0)
            ON CONFLICT (scope) DO UPDATE SET commits = proviso_histories.commits + 1,
            terms = CASE WHEN proviso_histories.terms = excluded.terms THEN excluded.terms ELSE '' END RETURNING commits";
        let row = tx.own(lock, &[Arg::Text(&self.scope), Arg::Text(&self.terms)])?.pop();
        row.ok_or_else(|| damaged("a session's history was not stored"))?.int(0)
    }

    /// Writes the notes that are waiting, and then `more`.
    pub(crate) fn write<'n>(
        &self,
        tx: &mut Transaction<'_>,
        run: &str,
        commit: i64,
        more: impl Iterator<Item = &'n Notes>,
    ) -> Result<()> {
        let mut notes = Notes::clone(&self.waiting);
        more.for_each(|more| notes.add(more));
        let (scope, run) = (Arg::Text(&self.scope), Arg::Text(run));
        if notes.flags != Flags::default() {
            tx.own(
                "UPDATE proviso_histories SET flags = flags | ?2 WHERE scope = ?1",
                &[scope, Arg::Int(notes.flags.0)],
            )?;
        }
        for ((list, Item { json, open }), place) in notes.items.iter().zip(commit * PLACES..) {
            tx.insert(
                "INSERT INTO proviso_calls (place, scope, list, run, open, bytes, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
                &[Arg::Int(place), scope, Arg::Text(&list.to_string()), run, Arg::Text(open.as_deref().unwrap_or_default()), Arg::Int(json.len() as i64), Arg::Text(json)],
            )?;
        }
        notes.marks.iter().try_for_each(|mark| {
            let insert = "INSERT INTO proviso_marks (mark, place, run) VALUES (?1, ?2, ?3)";
            tx.insert(insert, &[Arg::Text(&self.key(mark)), Arg::Int(commit), run])
        })
    }

    fn key(&self, mark: &Mark) -> String {
        let ground = |ground: &Ground| Question::Grounded(ground.clone()).to_string();
        let (kind, text) = match mark {
            Mark::Said(value) => ("said", ground(value)),
            Mark::Trusted(value) => ("trusted", ground(value)),
            Mark::Supplied(folded) => ("supplied", folded.clone()),
            Mark::SuppliedAnything => ("anything", String::new()),
        };
        sha256(to_json_text(&(&*self.scope, kind, text)))[..32].to_owned()
    }

    /// Adds an answer to each question. `own` is the proposal being decided, which is not in its own history.
    pub fn answer(
        &self,
        db: &mut Snapshot<'_>,
        questions: &[Question],
        own: Option<&str>,
        answers: &mut Answers,
    ) -> Result<()> {
        let mut view = View::new(self, db)?;
        for question in questions {
            let answer = match question {
                Question::Exposed => Answer::of(&(view.is_cut() || view.flags.has(Flags::EXPOSED))),
                Question::Grounded(ground) => {
                    Answer::of(&(view.is_said(ground)? || view.is_trusted(ground)?))
                }
                Question::List(list) => view.list(list, own)?,
            };
            answers.insert(question, answer);
        }
        Ok(())
    }
}

struct View<'a, 'd> {
    past: &'a Past,
    db: &'a mut Snapshot<'d>,
    is_stored: bool,
    flags: Flags,
}

impl<'a, 'd> View<'a, 'd> {
    fn new(past: &'a Past, db: &'a mut Snapshot<'d>) -> Result<Self> {
        let select = "SELECT commits, terms, flags FROM proviso_histories WHERE scope = ?1";
        let has_tables = tables::format(db)? == Format::Current;
        let head = if has_tables { db.own(select, &[Arg::Text(&past.scope)])?.pop() } else { None };
        let mut flags = past.waiting.flags;
        let (commits, is_on_our_terms) = match &head {
            Some(head) => {
                flags.set(Flags(head.int(2)?));
                (head.int(0)?, head.text(1) == &*past.terms)
            }
            None => (0, true),
        };
        // A replica may not have this run's own commits yet.
        if !is_on_our_terms || commits < past.commits || !flags.has(Flags::BEGUN) {
            flags.set(Flags::CUT);
        }
        Ok(Self { past, db, is_stored: head.is_some(), flags })
    }

    fn is_cut(&self) -> bool {
        self.flags.has(Flags::CUT)
    }

    /// The first commit that has the mark. What is waiting comes after them all.
    fn first(&mut self, mark: &Mark) -> Result<Option<i64>> {
        let select = "SELECT place FROM proviso_marks WHERE mark = ?1 ORDER BY place LIMIT 1";
        let row = if self.is_stored {
            self.db.own(select, &[Arg::Text(&self.past.key(mark))])?.pop()
        } else {
            None
        };
        let stored = row.map(|row| row.int(0)).transpose()?;
        Ok(stored.or(self.past.waiting.marks.contains(mark).then_some(i64::MAX)))
    }

    fn is_said(&mut self, ground: &Ground) -> Result<bool> {
        let Some(clue) = ground.clue() else { return Ok(false) };
        let (is_one_token, clue) = (clue == *ground, Mark::Said(clue));
        let has_clue = self.first(&clue)?.is_some();
        if is_one_token || !has_clue {
            return Ok(has_clue);
        }
        let select = "SELECT body FROM proviso_calls WHERE list = 'inputs'
            AND run IN (SELECT run FROM proviso_marks WHERE mark = ?1 ORDER BY place DESC LIMIT 50)";
        let rows = if self.is_stored {
            self.db.own(select, &[Arg::Text(&self.past.key(&clue))])?
        } else {
            Vec::new()
        };
        let mut inputs = rows.iter().map(|row| row.text(0)).chain(self.waiting(&List::Inputs));
        Ok(inputs.any(|json| {
            serde_json::from_str::<String>(json).is_ok_and(|input| ground.stands_in(&input))
        }))
    }

    /// Within one commit, [`Notes::add`] has seen to the order.
    fn is_trusted(&mut self, ground: &Ground) -> Result<bool> {
        let Some(read) = self.first(&Mark::Trusted(ground.clone()))?.filter(|_| !self.is_cut())
        else {
            return Ok(false);
        };
        let supplied =
            [self.first(&Mark::Supplied(ground.folded()))?, self.first(&Mark::SuppliedAnything)?];
        Ok(supplied.into_iter().flatten().all(|supplied| read <= supplied))
    }

    fn waiting(&self, list: &List) -> impl Iterator<Item = &'a str> {
        let items = self.past.waiting.items.iter().filter(move |(of, _)| of == list);
        items.map(|(_, item)| item.json.as_str())
    }

    fn list(&mut self, list: &List, own: Option<&str>) -> Result<Answer> {
        let unknown = |why: &str| Ok(Answer::Unknown(why.to_owned()));
        if self.is_cut() {
            return unknown(
                "a part of this session was not recorded under these rules, or was removed: start a new one",
            );
        } else if self.flags.has(Flags::BLIND) && matches!(list, List::Reads(_)) {
            return unknown(
                "the proposal came with no agent, so the host has not seen what was read",
            );
        }
        let name = list.to_string();
        let of_list = [Arg::Text(&self.past.scope), Arg::Text(&name)];
        let (mut count, mut bytes) = self
            .waiting(list)
            .fold((0, 0), |(count, bytes), json| (count + 1, bytes + json.len() as i64));
        let sizes = "SELECT count(*), CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM proviso_calls WHERE scope = ?1 AND list = ?2";
        if let Some(row) = if self.is_stored { self.db.own(sizes, &of_list)?.pop() } else { None } {
            (count, bytes) = (count + row.int(0)?, bytes + row.int(1)?);
        }
        if count > MAX_ITEMS || bytes > MAX_BYTES {
            return unknown(&format!(
                "it has more than {MAX_ITEMS} items or {MAX_BYTES} bytes: start a new session"
            ));
        }

        let select =
            "SELECT open, body FROM proviso_calls WHERE scope = ?1 AND list = ?2 ORDER BY place";
        let mut items = Vec::new();
        for row in if self.is_stored { self.db.own(select, &of_list)? } else { Vec::new() } {
            items.push(match row.text(0) {
                "" => row.text(1).to_owned(),
                id if Some(id) == own => continue,
                id => {
                    let latest = proposals::latest(self.db, id)?
                        .ok_or_else(|| damaged(format_args!("proposal {id} is missing")))?;
                    Item::updated(row.text(1), &latest).map_err(damaged)?
                }
            });
        }
        items.extend(self.waiting(list).map(str::to_owned));
        RawValue::from_string(format!("[{}]", items.join(","))).map(Answer::Is).map_err(damaged)
    }
}

/// Whether a run of the session was made under a policy that kept no history.
pub fn has_gap(db: &mut Snapshot<'_>, session: &str) -> Result<bool> {
    let select = match tables::format(db)? {
        Format::Absent => return Ok(false),
        Format::Current => {
            "SELECT 1 FROM proviso_sessions AS turn WHERE session = ?1
             AND NOT EXISTS (SELECT 1 FROM proviso_calls WHERE run = turn.run AND list = 'inputs') LIMIT 1"
        }
        _ => "SELECT 1 FROM proviso_sessions WHERE session = ?1 LIMIT 1",
    };
    Ok(!db.own(select, &[Arg::Text(session)])?.is_empty())
}

/// What is left of the scope is cut, since the run may be what made a rule block.
pub(crate) fn forget(tx: &mut Transaction<'_>, scope: &str, run: &str) -> Result<()> {
    tx.own("DELETE FROM proviso_calls WHERE run = ?1", &[Arg::Text(run)])?;
    tx.own("DELETE FROM proviso_marks WHERE run = ?1", &[Arg::Text(run)])?;
    tx.own("UPDATE proviso_histories SET terms = '' WHERE scope = ?1", &[Arg::Text(scope)])?;
    let delete = "DELETE FROM proviso_histories WHERE scope = ?1 AND NOT EXISTS (SELECT 1 FROM proviso_calls WHERE scope = ?1)";
    tx.own(delete, &[Arg::Text(scope)]).map(drop)
}

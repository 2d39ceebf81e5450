//! `proviso test`: policy cases, each through the real gate on a scratch database.

mod case;
mod expect;
mod mocks;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proviso_gate::Approver;
use proviso_policy::Policy;
use proviso_policy::value::to_json_text;
use proviso_sandbox::Read;
use proviso_store::{Database, LivePolicy, Location, Reader};

use self::case::{AtGate, Case, Step};
use self::mocks::Mocks;
use crate::project::{Guests, Project, Source, off_runtime};
use crate::run::Parts;
use crate::{Error, Host, Request, files};

pub(crate) struct Suite {
    policy: Arc<Policy>,
    guests: Guests,
    /// The database after `setup`, which each case gets a copy of.
    template: Location,
    pub cases: Vec<Case>,
}

impl Suite {
    /// With no `file`, reads the `cases.jsonl` beside the manifest.
    pub async fn load(source: Source, file: Option<PathBuf>) -> Result<Self, Error> {
        Project::with(source, |project| {
            let file = file.unwrap_or_else(|| project.folder.join("cases.jsonl"));
            let (template, guests) = (project.scratch()?, project.guests()?);
            let policy = project.check(template.copy(&[])?)?.current();
            Ok(Self { policy, guests, template, cases: read_cases(&file).map_err(Error::input)? })
        })
        .await
    }

    /// Every way in which the case did not go as it says.
    pub async fn run(&self, case: &Case) -> Vec<String> {
        self.try_run(case).await.unwrap_or_else(|error| vec![error.to_string()])
    }

    async fn try_run(&self, case: &Case) -> Result<Vec<String>, Error> {
        let (policy, guests, template) =
            (self.policy.clone(), self.guests.clone(), self.template.clone());
        let setup: Vec<_> =
            case.setup.iter().map(|sql| ("setup".to_owned(), sql.clone())).collect();
        if let Some(stray) =
            case.services.keys().find(|name| !policy.settings.services.contains_key(name.as_str()))
        {
            return Ok(vec![format!("the manifest has no service `{stray}`")]);
        }
        let mocks = Mocks::new(case.services.clone());
        let services = Arc::new(mocks.clone());
        let host = off_runtime(move || {
            let location = template.copy(&setup)?;
            let reader = Reader::open(&Database::shared(location.clone()), &policy.settings)?;
            let live = Arc::new(LivePolicy::new(policy, reader));
            Parts { live, writable: Some(location), guests, services, progress: drop }.assemble()
        });
        let host = host.await?;

        let (mut failures, mut ids) = (Vec::new(), Vec::new());
        for (step, number) in case.steps.iter().zip(1..) {
            let numbered = |failure: String| format!("step {number}: {failure}");
            match case.take(step, &host, &mut ids).await {
                Ok(found) => failures.extend(found.into_iter().map(numbered)),
                // An earlier failure is often its cause.
                Err(error) => {
                    failures.push(numbered(error.to_string()));
                    return Ok(failures);
                }
            }
        }
        failures.extend(mocks.failures(case.sent.as_deref()));
        for assertion in &case.assert {
            let sql = assertion.sql.clone();
            let rows = host.gate().reader.read(move |db| db.assertion(&sql)).await;
            let failure = rows.map_or_else(
                |error| Some(error.to_string()),
                |rows| expect::rows(&assertion.rows, &rows),
            );
            failures.extend(failure.map(|failure| format!("`{}`: {failure}", assertion.sql)));
        }
        Ok(failures)
    }
}

impl Case {
    /// `ids` are those of the case's proposals so far.
    async fn take(
        &self,
        step: &Step,
        host: &Host,
        ids: &mut Vec<String>,
    ) -> Result<Vec<String>, Error> {
        let (run, failures) = match step {
            Step::Gate(step) if step.action.is_some() => {
                let args = step.args.as_ref().map_or("{}", |args| args.get());
                let line = format!(r#"{{"action":{},"args":{args}}}"#, to_json_text(&step.action));
                let run = host.apply(self.request(&step.said), &line).await?;
                let found = run.proposals.iter().flat_map(|found| expect::proposal(step, found));
                let failures = found.chain(run.error.clone()).collect();
                (run, failures)
            }
            Step::Run(step) => {
                let run = host.run(self.request(&step.input)).await?;
                let failures = expect::run(step, &run);
                (run, failures)
            }
            Step::Gate(step) => {
                let number =
                    step.approve.or(step.deny).or(step.confirm).or(step.decline).unwrap_or(0);
                let id = ids.get(number.wrapping_sub(1));
                let id = id.ok_or_else(|| {
                    Error::input(format!("the case has no proposal {number} yet"))
                })?;
                let approver = Approver::with(
                    step.by.as_deref().unwrap_or("the test's approver"),
                    None,
                    self.now,
                );
                let approver = step.groups.iter().fold(approver, Approver::group);
                let decided = match **step {
                    AtGate { approve: Some(_), .. } => host.approve(id, approver).await,
                    AtGate { deny: Some(_), .. } => host.deny(id, approver).await,
                    AtGate { confirm: Some(_), .. } => host.confirm(id, self.request("")).await,
                    _ => host.decline(id, self.request("")).await,
                };
                return Ok(match (decided, &step.refused) {
                    (Err(error), Some(part)) => expect::refusal(part, &error),
                    (decided, _) => expect::proposal(step, &decided?),
                });
            }
            Step::Read(step) => {
                let args = step.args.as_ref().map_or("{}", |args| args.get()).to_owned();
                let read = Read::Query { name: step.query.clone(), args };
                return Ok(expect::read(step, &host.read(self.request(&step.said), read).await?));
            }
            Step::Sql(change) => {
                let sql = change.sql.clone();
                host.gate().writer()?.write(move |tx| tx.test_step(&sql)).await?;
                return Ok(Vec::new());
            }
        };
        ids.extend(run.proposals.into_iter().map(|proposal| proposal.id));
        Ok(failures)
    }

    fn request(&self, input: &str) -> Request {
        let mut request = Request::new(input).callers(&self.caller);
        request.now = self.now.map(Ok);
        request.case = Some("the case".into());
        request
    }
}

fn read_cases(file: &Path) -> Result<Vec<Case>, String> {
    let (text, name) = (files::read_text(file)?, file.display());
    let lines = files::json_lines(&text).map_err(|why| format!("{name}: {why}"))?;
    if lines.is_empty() {
        return Err(format!("{name} has no cases"));
    }
    lines
        .into_iter()
        .map(|(number, line)| {
            Case::parse(line, number).map_err(|why| format!("{name}:{number}: {why}"))
        })
        .collect()
}

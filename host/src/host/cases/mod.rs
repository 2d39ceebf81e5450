//! `proviso test`: policy cases, each through the real gate on a scratch database.

mod case;
mod expect;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::case::{Case, Step};
use super::agent::Agent;
use super::project::{off_runtime, timeouts};
use super::{Error, Host, Project, Request, Source, files};
use crate::policy::Policy;
use crate::store::{Location, Reader};
use crate::value::to_json_text;

pub(crate) struct Suite {
    policy: Arc<Policy>,
    agent: Arc<Agent>,
    /// The database after `setup`, which each case gets a copy of.
    template: Location,
    pub cases: Vec<Case>,
}

impl Suite {
    /// With no `file`, reads the `cases.jsonl` beside the manifest.
    pub async fn load(source: Source, file: Option<PathBuf>) -> Result<Self, Error> {
        Project::with(source, |project| {
            let file = file.unwrap_or_else(|| project.folder.join("cases.jsonl"));
            let (template, agent) = (project.scratch()?, Arc::new(project.agent()));
            let (policy, _) = project.check(Location::scratch(Some(&template), &[])?)?;
            Ok(Self { policy, agent, template, cases: read_cases(&file).map_err(Error::input)? })
        })
        .await
    }

    /// Every way in which the case did not go as it says.
    pub async fn run(&self, case: &Case) -> Vec<String> {
        self.try_run(case).await.unwrap_or_else(|error| vec![error.to_string()])
    }

    async fn try_run(&self, case: &Case) -> Result<Vec<String>, Error> {
        let (policy, agent, template) =
            (self.policy.clone(), self.agent.clone(), self.template.clone());
        let setup: Vec<_> =
            case.setup.iter().map(|sql| ("setup".to_owned(), sql.clone())).collect();
        let host = off_runtime(move || {
            let location = Location::scratch(Some(&template), &setup)?;
            let reader = Reader::open(location.clone(), timeouts(&policy.settings))?;
            Host::assemble(policy, reader, location, agent)
        });
        let host = host.await?;

        let mut failures = Vec::new();
        for (step, number) in case.steps.iter().zip(1..) {
            let found = match step {
                Step::Propose(step) => {
                    let line = format!(
                        r#"{{"action":{},"args":{}}}"#,
                        to_json_text(&step.action),
                        step.args.as_ref().map_or("{}", |args| args.get())
                    );
                    expect::proposal(step, &host.apply(case.request(""), &line).await?)
                }
                Step::Run(step) => expect::run(step, &host.run(case.request(&step.input)).await?),
            };
            failures.extend(found.into_iter().map(|failure| format!("step {number}: {failure}")));
        }
        for assertion in &case.assert {
            let sql = assertion.sql.clone();
            let rows = host.0.reader.read(move |connection| connection.own(&sql, &[])).await;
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
    fn request(&self, input: &str) -> Request {
        let mut request =
            self.caller.iter().fold(Request::new(input), |request, (field, value)| match value {
                serde_json::Value::String(text) => request.caller(field, text),
                other => request.caller(field, other),
            });
        request.now = self.now.map(Ok);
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

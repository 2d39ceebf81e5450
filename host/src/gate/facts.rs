//! Fetching facts: rows inside the transaction, and bodies over HTTP before it.

use std::collections::HashMap;

use proviso_policy::value::{Outgoing, Response, Value};
use proviso_policy::{Env, Need, Policy, Rules, Select};
use proviso_store::{Cap, Connection, Result, StoreError};

use crate::http::Services;

/// For one proposal.
const MAX_REQUESTS: usize = 100;

/// The answers to one proposal's GETs: a body, or why there is none.
#[derive(Clone, Default)]
pub(super) struct Bodies(HashMap<Outgoing, std::result::Result<Response, String>>);

impl Bodies {
    pub async fn fetch(&mut self, services: &Services, requests: Vec<Outgoing>) {
        for request in requests {
            let body = match services.send(&request, None).await {
                Ok(response) if matches!(response.status, 200..300 | 404) => Ok(response),
                Ok(response) => {
                    Err(format!("service `{}` answered {}", request.service, response.status))
                }
                Err(failure) => Err(failure.to_string()),
            };
            self.0.insert(request, body);
        }
    }

    pub fn failure(&self) -> Option<&String> {
        self.0.values().find_map(|body| body.as_ref().err())
    }

    /// Gathers every fact, and gives the GETs that have yet to be made. If there are any, the
    /// facts are not to be used.
    pub fn gather(
        &self,
        connection: &mut dyn Connection,
        policy: &Policy,
        rules: &Rules,
        env: &mut Env,
    ) -> Result<Vec<Outgoing>> {
        let mut wanted = Vec::new();
        env.gather(rules, |need| match need {
            Need::Rows(statement, params) => select(connection, statement, params, cap(policy)),
            Need::Body(request, ty) => Ok(match self.0.get(&request) {
                Some(body) => body.clone().and_then(|body| ty.fact(&request, &body)),
                None if self.0.len() + wanted.len() >= MAX_REQUESTS => {
                    Err(format!("a proposal may make at most {MAX_REQUESTS} requests for facts"))
                }
                None => {
                    wanted.extend((!wanted.contains(&request)).then_some(request));
                    Err(String::new())
                }
            }),
        })?;
        Ok(wanted)
    }
}

pub(super) fn cap(policy: &Policy) -> Cap {
    Cap { rows: policy.settings.limits.rows, bytes: 128 << 20 }
}

/// For a report, which has no HTTP facts.
pub(crate) fn gather(
    connection: &mut dyn Connection,
    policy: &Policy,
    rules: &Rules,
    env: &mut Env,
) -> Result<()> {
    Bodies::default().gather(connection, policy, rules, env).map(drop)
}

/// One row or null, or a list of rows. The inner error is this statement's own fault.
pub(crate) fn select(
    connection: &mut dyn Connection,
    select: &Select,
    params: &[Value],
    cap: Cap,
) -> Result<std::result::Result<Value, String>> {
    let cap = if select.many { cap } else { Cap { rows: 1, ..cap } };
    match connection.select(&select.sql.statement, params, cap) {
        Ok(rows) if select.many => Ok(Ok(Value::List(rows.into()))),
        Ok(mut rows) => Ok(Ok(rows.pop().unwrap_or_default())),
        Err(StoreError::Refused(why)) => Ok(Err(why)),
        Err(error) => Err(error),
    }
}

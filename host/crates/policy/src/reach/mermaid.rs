//! A reach as a Mermaid flowchart.

use indexmap::IndexSet;

use super::ImportClass;
use super::exits::AGENT;
use super::{Reach, Scope};

#[derive(Default)]
struct Chart {
    /// The shape and the label of each node. Its position here is its id.
    nodes: IndexSet<String>,
    edges: IndexSet<String>,
}

impl Chart {
    /// `shape` is the node's brackets, with a space for the label.
    fn node(&mut self, shape: &str, label: &str) -> usize {
        self.nodes.insert_full(shape.replace(' ', &quoted(label))).0
    }

    fn edge(&mut self, from: usize, arrow: &str, label: &str, to: usize) {
        let label = if label.is_empty() { String::new() } else { format!("|{}|", quoted(label)) };
        self.edges.insert(format!("n{from} {arrow}{label} n{to}"));
    }
}

/// Names are the user's or the agent's, so anything that could be syntax becomes an entity.
fn quoted(label: &str) -> String {
    let safe = label.chars().map(|c| {
        if c.is_ascii_alphanumeric() || " _.,:/@-".contains(c) {
            c.to_string()
        } else {
            format!("#{};", u32::from(c))
        }
    });
    format!("\"{}\"", safe.collect::<String>())
}

const PARTY: &str = "([ ])";
const TABLE: &str = "[( )]";
const ACTION: &str = "{{ }}";
const OUTSIDE: &str = "> ]";

impl Reach {
    pub fn mermaid(&self) -> String {
        let mut chart = Chart::default();
        let agent = chart.node(PARTY, "agent");
        for (name, class) in self
            .imports()
            .into_iter()
            .filter(|(_, class)| self.grants.is_none() || *class == ImportClass::Refused)
        {
            let import = chart.node("[ ]", name);
            chart.edge(
                agent,
                if class == ImportClass::Refused { "--x" } else { "-->" },
                &class.to_string(),
                import,
            );
        }
        self.grants.iter().for_each(|grants| {
            let queries = grants.queries.iter().map(|query| {
                (
                    "query",
                    &query.name,
                    &query.tables,
                    if query.scope == Scope::Caller { "scoped" } else { "not scoped" },
                )
            });
            for (kind, name, tables, label) in queries.chain(
                grants
                    .reports
                    .iter()
                    .map(|report| ("report", &report.name, &report.tables, "sealed")),
            ) {
                let read = chart.node("[ ]", &format!("{kind} {name}"));
                chart.edge(agent, "-->", label, read);
                for table in tables {
                    let table = chart.node(TABLE, table);
                    chart.edge(read, "-->", "", table);
                }
            }
            for action in &grants.actions {
                let node = chart.node(ACTION, &action.name);
                chart.edge(agent, "==>", "proposes", node);
                for name in &action.reviewers {
                    let reviewer = chart.node(PARTY, &format!("reviewer {name}"));
                    chart.edge(node, "-.->", "reviewed by", reviewer);
                }
                if let Some(test) = &action.hold_if {
                    let approver = chart.node(PARTY, "approver");
                    chart.edge(node, "-.->", &format!("held if {test}"), approver);
                }
                for table in action.writes.keys() {
                    let table = chart.node(TABLE, table);
                    chart.edge(node, "==>", "writes", table);
                }
            }
            for influence in &grants.influence {
                let (table, action) =
                    (chart.node(TABLE, &influence.table), chart.node(ACTION, &influence.action));
                chart.edge(table, "-.->", "checked by", action);
            }
            for exit in &grants.exits {
                let from = match exit.request {
                    Some(_) => chart.node(ACTION, &exit.by),
                    None if exit.by == AGENT => agent,
                    None => chart.node(PARTY, &exit.by),
                };
                let to = chart.node(OUTSIDE, &exit.to);
                chart.edge(from, "==>", if exit.checked { "sends" } else { "sends unchecked" }, to);
            }
        });
        let nodes = chart.nodes.iter().enumerate().map(|(id, node)| format!("n{id}{node}"));
        nodes
            .chain(chart.edges)
            .fold("flowchart LR\n".to_owned(), |chart, line| format!("{chart}  {line}\n"))
    }
}

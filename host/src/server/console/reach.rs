//! An agent's reach as a picture. Data flows from left to right: tables, reads, the agent, the
//! actions behind the gate, and what they change.

use askama::Template;
use axum::extract::Path;
use serde_json::{Value, json};

use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text::plain;
use crate::server::tokens::Role;

const HEADINGS: [&str; 5] =
    ["Tables read", "Can read", "Sandbox", "Can propose or ask", "Can change or call"];
const AGENT: usize = 2;
const WIDTH: usize = 168;
const HEIGHT: usize = 46;
const COLUMN: usize = WIDTH + 48;
const ROW: usize = HEIGHT + 14;
const TOP: usize = 36;
const MAX_CHARS: usize = 20;

#[derive(Template)]
#[template(path = "reach.html")]
struct ReachPage {
    frame: Frame,
    picture: Picture,
    text: String,
}

#[derive(Default)]
struct Picture {
    shapes: Vec<Shape>,
    edges: Vec<(usize, usize)>,
}

struct Shape {
    column: usize,
    row: usize,
    class: &'static str,
    name: String,
    note: String,
}

pub(super) async fn reach(session: Session, Path(agent): Path<String>) -> Shown {
    let grant = session.grant(&agent, Role::Audit)?;
    let reach = &grant.agent.loaded().reach;
    let picture = Picture::of(&agent, &json!(reach));
    show(&ReachPage { frame: session.frame(grant, "reach"), picture, text: reach.to_string() })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Picture {
    /// From the JSON of `inspect`, whose form is kept.
    fn of(name: &str, reach: &Value) -> Self {
        let mut picture = Self::default();
        let agent = picture.shape(AGENT, "agent", name, "untrusted");
        for (key, kind) in [("queries", "query"), ("reports", "report")] {
            for read in list(&reach[key]) {
                let (class, scope) = match read["scope"].as_str() {
                    Some("caller") => ("read", "caller's rows"),
                    Some("unproven") => ("wide", "scope unproven"),
                    _ => ("wide", "not scoped"),
                };
                let shape =
                    picture.shape(1, class, &plain(&read["name"]), &format!("{kind}, {scope}"));
                picture.edges.push((shape, agent));
                for table in list(&read["tables"]) {
                    let table = picture.shape(0, "table", &plain(table), "table");
                    picture.edges.push((table, shape));
                }
            }
        }
        for action in list(&reach["actions"]) {
            let (class, note) = match list(&action["checks"]).len() {
                0 => ("wide", "no checks".to_owned()),
                1 => ("action", "gated by 1 check".to_owned()),
                count => ("action", format!("gated by {count} checks")),
            };
            let shape = picture.shape(3, class, &plain(&action["name"]), &note);
            picture.edges.push((agent, shape));
            let tables = action["writes"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(table, _)| (table.clone(), "table"));
            let services =
                list(&action["services"]).iter().map(|service| (plain(service), "service"));
            for (name, kind) in tables.chain(services) {
                let changed = picture.shape(4, kind, &name, kind);
                picture.edges.push((shape, changed));
            }
        }
        for exit in list(&reach["exits"]) {
            let (to, by) = (plain(&exit["to"]), plain(&exit["by"]));
            let action =
                picture.shapes.iter().position(|shape| shape.column == 3 && shape.name == by);
            let edge = match (to.strip_prefix("service "), action) {
                (Some(service), Some(action)) => {
                    (action, picture.shape(4, "service", service, "service"))
                }
                _ => (agent, picture.shape(3, "wide", &to, "is sent data")),
            };
            if !picture.edges.contains(&edge) {
                picture.edges.push(edge);
            }
        }
        picture
    }

    /// Finds it, or adds it at the foot of its column.
    fn shape(&mut self, column: usize, class: &'static str, name: &str, note: &str) -> usize {
        let same =
            |shape: &Shape| shape.column == column && shape.name == name && shape.note == note;
        self.shapes.iter().position(same).unwrap_or_else(|| {
            let (row, name, note) = (self.rows(column), name.to_owned(), note.to_owned());
            self.shapes.push(Shape { column, row, class, name, note });
            self.shapes.len() - 1
        })
    }

    fn rows(&self, column: usize) -> usize {
        self.shapes.iter().filter(|shape| shape.column == column).count()
    }

    fn size(&self) -> (usize, usize) {
        let rows = self.shapes.iter().map(|shape| shape.row + 1).max().unwrap_or(1);
        ((HEADINGS.len() - 1) * COLUMN + WIDTH, TOP + rows * ROW)
    }

    /// Its top left corner. Each column is centred.
    fn corner(&self, shape: &Shape) -> (usize, usize) {
        let spare = self.size().1 - TOP - self.rows(shape.column) * ROW;
        (shape.column * COLUMN, TOP + spare / 2 + shape.row * ROW)
    }

    fn curves(&self) -> Vec<String> {
        let curve = |&(from, to): &(usize, usize)| {
            let ((x1, y1), (x2, y2)) =
                (self.corner(&self.shapes[from]), self.corner(&self.shapes[to]));
            let (x1, y1, y2) = (x1 + WIDTH, y1 + HEIGHT / 2, y2 + HEIGHT / 2);
            let middle = x1.midpoint(x2);
            format!("M{x1} {y1}C{middle} {y1} {} {y2} {} {y2}H{x2}", middle - 4, x2 - 7)
        };
        self.edges.iter().map(curve).collect()
    }
}

impl Shape {
    fn label(&self) -> String {
        match self.name.chars().count() > MAX_CHARS {
            true => format!("{:.1$}…", self.name, MAX_CHARS - 1),
            false => self.name.clone(),
        }
    }
}

//! Generated statements over each stored form, against exact arithmetic. None of them may be refused.

use proviso::{Host, Outcome, Request};
use serde_json::json;

use super::forms::{Form, decimals, times};
use super::statements::Maker;
use crate::support::{Project, each, line, postgres};

const SELECTS: usize = 40;

/// `PROVISO_TEST_SEEDS` makes a soak of it.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PROVISO_TEST_SEEDS").map_or(1, |count| count.parse().unwrap())
}

fn project(maker: &Maker, manifest: &str) -> Project {
    assert!(!postgres::is_the_database());
    let Form { column, declared, write, .. } = maker.form;
    let rows = maker.rows.iter().enumerate().map(|(id, row)| {
        let [a, b] = row.map(|cell| cell.map_or("NULL".to_owned(), write));
        format!("({id}, {a}, {b})")
    });
    let schema = format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a {column}, b {column}); CREATE INDEX by_a ON t (a);
         CREATE VIEW v AS SELECT id, a, b FROM t; INSERT INTO t VALUES {};",
        Vec::from_iter(rows).join(", ")
    );
    let project = Project::new(&schema, manifest);
    if let Some(form) = declared {
        project.edit(
            "proviso.toml",
            "'schema.sql'",
            &format!("'schema.sql', columns.t = {{ a = {form}, b = {form} }}"),
        );
    }
    project
}

fn selects_are_exact(forms: Vec<Form>) {
    for (seed, (at, form)) in
        seeds().flat_map(|seed| forms.iter().enumerate().map(move |form| (seed, form)))
    {
        let mut maker = Maker::new(seed * 100 + at as u64, *form);
        let selects = Vec::from_iter((0..SELECTS).map(|_| maker.select()));
        let queries = selects.iter().enumerate().map(|(n, (sql, _))| {
            format!("queries.q{n} = {{ many = \"{sql}\", types.n = 'int' }}\n")
        });
        let project = project(&maker, &String::from_iter(queries));
        let answers = project
            .answers((0..SELECTS).map(|n| json!(["query", format!("q{n}"), "{}"])).collect());
        for (n, (sql, rows)) in selects.iter().enumerate() {
            assert!(answers[n].is_array(), "{sql}\n{}\n{}", answers[n], project.read("schema.sql"));
            assert_eq!(
                each(&answers[n], "n"),
                json!(rows),
                "{sql}\n{}",
                project.read("schema.sql")
            );
        }
    }
}

#[test]
fn times_are_compared_ordered_and_grouped_exactly() {
    selects_are_exact(times());
}

#[test]
fn decimals_are_computed_with_exactly() {
    selects_are_exact(decimals().repeat(3));
}

/// What is written is, cell for cell, what the application would have written.
#[tokio::test]
async fn values_are_written_exactly_and_in_the_columns_own_form() {
    // One that is not declared could be in either of two forms, until its rows tell them apart.
    let forms = Vec::from_iter(
        times().into_iter().filter(|form| form.declared.is_some()).chain(decimals()),
    );
    for (seed, (at, form)) in
        seeds().flat_map(|seed| forms.iter().enumerate().map(move |form| (seed, form)))
    {
        let mut maker = Maker::new(seed * 100 + at as u64, *form);
        let terms = Vec::from_iter(
            (0..6).map(|n| if n == 0 { maker.bound(false) } else { maker.term(1 + n % 2, false) }),
        );
        let actions = terms.iter().enumerate().map(|(n, term)| {
            format!("actions.w{n}.effects = [{{ sql = \"INSERT INTO t (id, a) SELECT id + 100, {} FROM t\" }}]\n", term.sql)
        });
        let project = project(&maker, &String::from_iter(actions));
        let host = Host::open(project.path("proviso.toml")).await.unwrap();
        for (n, term) in terms.iter().enumerate() {
            let proposal = host
                .apply(Request::default(), &line(&format!("w{n}"), json!({})))
                .await
                .unwrap()
                .proposals
                .remove(0);
            assert_eq!(proposal.outcome, Outcome::Applied, "{}: {:?}", term.sql, proposal.reason);
            for (id, value) in term.values.iter().enumerate() {
                project.execute(&format!(
                    "UPDATE t SET b = {} WHERE id = {id} + 100",
                    value.map_or("NULL".to_owned(), form.write)
                ));
            }
            // With no scale, text is kept without its last zeros.
            let differs =
                if form.column == "DECIMAL TEXT" { "a + 0 IS NOT b + 0" } else { "a IS NOT b" };
            let wrong = project.rows(&format!("SELECT a, b FROM t WHERE id >= 100 AND {differs}"));
            assert_eq!(wrong, json!([]), "{} as {} {:?}", term.sql, form.column, form.declared);
            project.execute("DELETE FROM t WHERE id >= 100");
        }
        host.close().await.unwrap();
    }
}

//! What must hold for any text at all. A target in fuzz/ and the test below share it.

use proviso_policy::value::Json;
use proviso_policy::{Proposal, Proposed};

use super::{Ended, Entry, Event, Function, Line, Logged, Read};

/// Wherever an agent puts `text`, its entries are read back from a row as they were written.
#[allow(clippy::unwrap_used)]
pub fn record(text: &str) {
    let proposals =
        [Proposed::from_line(text), Proposed::new(text.into(), text.into())].map(|proposed| {
            let (action, args) = proposed.echo();
            Entry::of(Proposal::undecided("run.1".into(), action, args)).with(proposed.as_sent())
        });
    let others = [
        Event::Log(Logged { level: "info".into(), text: text.into(), reviewer: None }),
        Event::Read(Read {
            function: Function::Query,
            name: text.into(),
            args: Json::echo(text),
            ok: false,
            reviewer: None,
        }),
        Event::End(Ended::ok(Some(text.into()))),
    ];
    let entries = Vec::from_iter(proposals.into_iter().chain(others.map(Entry::new)));

    let mut row = String::new();
    for Entry { event, subject, data, state, .. } in entries.clone() {
        let (kind, body) = event.write();
        Line { at: String::new(), kind: kind.into(), subject, body, data, state }.write(&mut row);
    }
    let lines = Line::read_all(&row).unwrap();
    assert_eq!(lines.len(), entries.len());
    for (line, written) in lines.iter().zip(entries) {
        let read = line.parse().unwrap();
        assert_eq!((read.event.write(), read.data), (written.event.write(), written.data));
    }
}

#[test]
fn text_that_has_a_meaning_to_the_ledger_or_to_json_comes_back() {
    let deep = format!("{}{}", "[".repeat(127), "]".repeat(127));
    for text in [
        "",
        "\x1e\x1f\0",
        r#"{"z":1,"$serde_json::private::RawValue":"x"}"#,
        "[1e999]",
        "[0.1e-7]",
        &deep,
    ] {
        record(text);
        record(&format!(r#"{{"action":"a","args":{text}}}"#));
    }
}

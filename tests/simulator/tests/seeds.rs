//! A few seeds, quickly. `cargo xtask simulate` goes further.

use simulator::{Options, Report, simulate};

fn options(seed: u64) -> Options {
    Options { seed, steps: 20_000, postgres: None, sabotage: None }
}

#[track_caller]
fn passes(options: Options) -> Report {
    simulate(options).unwrap_or_else(|error| panic!("{error:#}"))
}

#[test]
fn the_books_are_right_through_every_kind_of_fault() {
    let reports = [1, 2, 3].map(|seed| passes(options(seed)));
    let outcomes = ["applied", "held", "pending", "failed", "duplicate"]
        .map(|outcome| format!("told {outcome}"));
    let stages =
        ["check", "budget", "review", "allowlist"].map(|stage| format!("told rejected ({stage})"));
    let faults = [
        "crashes",
        "reloads",
        "commits Lost",
        "commits Unanswered",
        "commits Refused",
        "bank PaysAndLosesTheAnswer",
    ];
    for kind in outcomes.iter().chain(&stages).map(String::as_str).chain(faults) {
        assert!(
            reports.iter().any(|report| report.counts.contains_key(kind)),
            "no seed had `{kind}`"
        );
    }
}

#[test]
fn a_seed_repeats_exactly_and_another_differs() {
    let [first, again, other] =
        [7, 7, 8].map(|seed| passes(Options { steps: 5_000, ..options(seed) }));
    assert_eq!(first, again);
    assert_ne!(first.anchor, other.anchor);
}

#[test]
fn the_auditor_notices_each_missing_guard() {
    for (guard, without, finding) in [
        ("+ args.ask.cents <= order.total", ">= 0", "beyond its total"),
        ("once_per = \"order.id\"", "", "wired twice"),
        ("window = \"1h\"", "window = \"1m\"", "in one hour"),
        ("> consts.allowed", "> 80", "needed an approval"),
        ("wire.invalid\",", "wire.invalid\", idempotency_header = \"Ignored\",", "the bank paid"),
    ] {
        let error =
            simulate(Options { sabotage: Some((guard, without)), ..options(1) }).unwrap_err();
        assert!(format!("{error:#}").contains(finding), "without `{guard}`: {error:#}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn the_books_are_right_on_postgres() {
    let server = std::env::var("PROVISO_TEST_POSTGRES_URL")
        .expect("PROVISO_TEST_POSTGRES_URL names a server");
    passes(Options { postgres: Some(server), ..options(1) });
}

//! Each assertion of the audit fails when what it guards is wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::audit::audit;
use crate::support::Project;
use crate::support::stripe::{Fate, Stripe};
use crate::support::till::{pay, till};

/// Order 1 is paid, 2 has failed, and 3 is paid but in doubt.
fn shop() -> (Stripe, Project) {
    let stripe = Stripe::new(&[Fate::Served, Fate::TurnedAway(402), Fate::Unanswered]);
    let till = till(&stripe);
    till.apply(&[&pay("payout", 1, "10"), &pay("payout", 2, "10"), &pay("payout", 3, "10")]);
    (stripe, till)
}

#[track_caller]
fn complains(stripe: &Stripe, till: &Project, told: &[(usize, &str)], complaint: &str) {
    let panic = catch_unwind(AssertUnwindSafe(|| audit(till, stripe, told))).expect_err(complaint);
    let said = panic.downcast_ref::<String>().unwrap();
    assert!(said.contains(complaint), "no `{complaint}` in {said}");
}

#[test]
fn sqlite_a_shop_that_is_sound_passes() {
    let (stripe, till) = shop();
    audit(&till, &stripe, &[(1, "applied"), (3, "pending")]);
}

#[test]
fn sqlite_wrong_tables() {
    for (edit, complaint) in [
        ("UPDATE refunds SET status = 'sending' WHERE order_id = 2", "not settled is in doubt"),
        ("UPDATE refunds SET status = 'paid' WHERE order_id = 2", "is settled truly"),
        ("DELETE FROM refunds WHERE order_id = 2", "each row has its entry"),
        ("UPDATE refunds SET status = 'lost' WHERE order_id = 2", "has each outcome"),
        ("UPDATE refunds SET cents = 1", "equal the statement"),
        ("DELETE FROM proviso_once", "proviso_once has"),
        ("DELETE FROM proviso_spending WHERE proposal LIKE '%.1'", "proviso_spending has"),
        ("UPDATE proviso_runs SET head = 'x'", "FAIL"),
    ] {
        let (stripe, till) = shop();
        till.execute(edit);
        complains(&stripe, &till, &[], complaint);
    }
}

#[test]
fn sqlite_a_word_that_was_not_kept() {
    let (stripe, till) = shop();
    complains(&stripe, &till, &[(4, "pending")], "is lost");
    complains(&stripe, &till, &[(2, "applied")], "is not paid");
}

#[test]
fn sqlite_a_second_payment_or_one_with_no_entry() {
    let (stripe, till) = shop();
    till.edit_ledger(
        r#"UPDATE entries SET body = replace(body, '"state":"sending"', '"state":"queued"')"#,
    );
    complains(&stripe, &till, &[], "is not in the ledger");

    let (stripe, till) = shop();
    till.execute("DELETE FROM proviso_once");
    till.apply(&[&pay("payout", 1, "10")]);
    complains(&stripe, &till, &[], "paid twice");
}

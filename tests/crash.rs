//! The host is killed again and again while the service misbehaves, and then the books are audited.
//!
//! `PROVISO_TEST_KILLS` sets the least number of kills, and `PROVISO_TEST_SEED` the choice of work, faults
//! and kill points. Timing is the machine's, so a seed makes a failure likely again and not certain.

pub mod audit;
mod audit_notices;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::Project;
use crate::support::dice::Dice;
use crate::support::stripe::{Fate, Stripe};
use crate::support::till::{add_tool, pay, till_with};

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    /// This long after it prints this.
    Printing(&'static str, Duration),
    /// When its request reaches the service.
    Arrival,
    Never,
}

/// What the test and the service's threads share.
struct World {
    dice: Dice,
    is_stormy: bool,
    victim: Option<(Child, Trigger)>,
}

impl World {
    fn fate(&mut self) -> Fate {
        if let Some((victim, Trigger::Arrival)) = &mut self.victim {
            victim.kill().unwrap();
        }
        if !self.is_stormy || self.dice.below(2) == 0 {
            return Fate::Served;
        }
        let delay = Duration::from_millis(self.dice.pick(&[5, 50, 200, 1200]));
        self.dice.pick(&[
            Fate::Delayed(delay),
            Fate::Unheard,
            Fate::Unanswered,
            Fate::TurnedAway(402),
            Fate::TurnedAway(429),
            Fate::TurnedAway(503),
            Fate::Broken { paid: true },
            Fate::Broken { paid: false },
            Fate::Status("failed"),
        ])
    }
}

struct Storm {
    world: Arc<Mutex<World>>,
    stripe: Stripe,
    till: Project,
    /// By the step that they cut short.
    kills: BTreeMap<&'static str, usize>,
    /// Each order, and an outcome that was printed for it.
    told: Vec<(usize, &'static str)>,
}

const STEPS: [&str; 6] = [
    "1 deciding",
    "2 queued",
    "3 sending, not paid",
    "4 sending, paid",
    "5 settled or in doubt",
    "6 delivering a backlog",
];

impl Storm {
    fn roll<T>(&self, roll: impl FnOnce(&mut Dice) -> T) -> T {
        roll(&mut self.world.lock().unwrap().dice)
    }

    /// What the command printed, and whether it was killed.
    fn run(&self, args: &[&str], trigger: Trigger) -> (String, bool) {
        let mut world = self.world.lock().unwrap();
        let mut victim = self.till.command(args).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(victim.stdout.take().unwrap());
        world.victim = Some((victim, trigger));
        drop(world);
        let mut printed = String::new();
        for line in output.lines().map_while(Result::ok) {
            if let Trigger::Printing(text, wait) = trigger
                && line.contains(text)
            {
                std::thread::sleep(wait);
                self.world.lock().unwrap().victim.as_mut().unwrap().0.kill().unwrap();
            }
            printed += &line;
        }
        let (mut victim, _) = self.world.lock().unwrap().victim.take().unwrap();
        let code = victim.wait().unwrap().code();
        assert!(code.is_none_or(|code| code == 0), "{args:?}: {printed}");
        (printed, code.is_none())
    }

    /// Runs a command that may pay `order`.
    fn attempt(&mut self, order: usize, args: &[&str], trigger: Trigger) {
        let refunds = format!("SELECT proposal FROM refunds WHERE order_id = {order}");
        let before = self.till.rows(&refunds);
        let (printed, was_killed) = self.run(args, trigger);
        let outcomes = ["held", "pending", "applied"].into_iter();
        let told = outcomes.filter(|outcome| printed.contains(&format!("→ {outcome}")));
        self.told.extend(told.map(|outcome| (order, outcome)));
        if !was_killed {
            return;
        }
        let state =
            self.till.rows(&format!("SELECT state FROM proviso_outbox WHERE id IN ({refunds})"));
        let intent = format!("pi_{order}");
        let is_paid = self.stripe.paid().iter().any(|paid| paid.form["payment_intent"] == intent);
        let step = match state[0][0].as_str() {
            _ if self.till.rows(&refunds) == before => 0,
            Some("queued") => 1,
            Some("sending") => 2 + usize::from(is_paid),
            _ => 4,
        };
        *self.kills.entry(STEPS[step]).or_default() += 1;
    }

    /// Whether each assertion of the audit has something to be wrong about.
    fn has_met_every_case(&self) -> bool {
        let paid = Vec::from_iter(
            self.stripe.paid().into_iter().map(|paid| paid.form["proposal"].clone()),
        );
        let doubts = self.till.rows("SELECT id FROM proviso_outbox WHERE state = 'in-doubt'");
        let doubts = doubts.as_array().unwrap().iter().map(|row| row[0].as_str().unwrap());
        let doubts = BTreeSet::from_iter(doubts.map(|id| paid.iter().any(|paid| paid == id)));
        self.kills.keys().eq(&STEPS)
            && doubts.len() == 2
            && self.stripe.service.seen().iter().any(|seen| seen.body.contains("tools/call"))
            && self.till.rows("SELECT count(DISTINCT status) FROM refunds") == json!([[3]])
            && self.told.iter().any(|(_, outcome)| *outcome == "applied")
    }

    fn round(&mut self, order: usize) {
        let (action, amount) = self.roll(|dice| {
            (dice.pick(&["refund", "payout", "transfer"]), dice.pick(&["10", "19.99", "75", "240"]))
        });
        self.till.write("one.jsonl", pay(action, order, amount));
        // The second time is a caller who has not heard back.
        for is_retry in [false, true] {
            let trigger = self.roll(|dice| {
                let longest = dice.pick(&[1, 1000, 4000]);
                let wait = Duration::from_micros(dice.below(longest));
                let line = dice.pick(&["caller", "caller", "→ pending", "send ", "answered"]);
                let at_line = Trigger::Printing(line, wait);
                let last = if is_retry { Trigger::Never } else { at_line };
                dice.pick(&[Trigger::Arrival, at_line, at_line, last])
            });
            self.attempt(order, &["apply", "one.jsonl"], trigger);
        }
        if let Some(held) = self.till.rows("SELECT id FROM proviso_holds")[0][0].as_str() {
            let trigger = self.roll(|dice| dice.pick(&[Trigger::Arrival, Trigger::Never]));
            self.attempt(order, &["approve", held, "--by", "boss"], trigger);
        }
        let queued = self.till.rows("SELECT id FROM proviso_outbox WHERE state = 'queued'");
        if order.is_multiple_of(4)
            && queued != json!([])
            && self.run(&["outbox", "deliver"], Trigger::Arrival).1
        {
            *self.kills.entry(STEPS[5]).or_default() += 1;
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn nothing_is_lost_or_paid_twice_however_the_host_is_killed() {
    let clock = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let seed = setting("PROVISO_TEST_SEED").unwrap_or(clock);
    let wanted = setting("PROVISO_TEST_KILLS").unwrap_or(30) as usize;
    println!("PROVISO_TEST_SEED={seed}");

    let world = Arc::new(Mutex::new(World { dice: Dice(seed), is_stormy: true, victim: None }));
    let shared = world.clone();
    let stripe = Stripe::with(move || shared.lock().unwrap().fate());
    let orders = 1000 + 2 * wanted;
    let till = till_with(&stripe, orders);
    till.edit("proviso.toml", "timeout = \"300s\"", "timeout = '1s'");
    add_tool(&till, &stripe);
    till.edit("proviso.toml", "max = 300", "max = 100_000_000");
    let mut storm = Storm { world, stripe, till, kills: BTreeMap::new(), told: Vec::new() };

    let mut orders = 1..=orders;
    while storm.kills.values().sum::<usize>() < wanted || !storm.has_met_every_case() {
        storm.round(orders.next().expect("too few kills landed, or a case never came up"));
    }
    println!("{} orders, and kills while {:#?}", orders.start() - 1, storm.kills);

    storm.world.lock().unwrap().is_stormy = false;
    audit::audit(&storm.till, &storm.stripe, &storm.told);
}

//! The sandboxes of a process share one engine and its pool, and none is the worse for another.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use proviso_sandbox::{
    Answer, Binary, Ending, Imports, Limits, Read, Sandbox, Start, Stopped, World,
};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::alone::{alone, kib};
use super::guest::{Guest, LOG};

const LIMITS: Limits = Limits {
    compile: proviso_sandbox::CompileLimits::BY_SIZE,
    fuel: u64::MAX,
    time: Duration::from_secs(600),
    memory: 128 << 20,
    reads: 0,
    log: 1 << 10,
    message: 1 << 20,
    concurrency: 64,
};

/// Says what it finds in its data and in 6 MiB of its memory, and leaves a mark on every page.
/// That is more than the pool resets by copying.
const SNOOP: &str = r#"(data (i32.const 512) "\05")
    (func $main (local $at i32) (local $marks i64)
      (call $say_byte (i32.const 512))
      (i32.store8 (i32.const 512) (i32.const 7))
      (drop (memory.grow (i32.const 96)))
      (local.set $at (i32.const 0x200000))
      (loop $page
        (local.set $marks (i64.add (local.get $marks) (i64.load8_u (local.get $at))))
        (i32.store8 (local.get $at) (i32.const 1))
        (local.set $at (i32.add (local.get $at) (i32.const 4096)))
        (br_if $page (i32.lt_u (local.get $at) (i32.const 0x800000))))
      (call $say (local.get $marks)))"#;

#[test]
fn twenty_agents_with_different_limits_share_one_engine() {
    alone(async {
        let grower = "(func $main (drop (memory.grow (i32.const 128))))";
        let agent = |mib: usize| {
            load(grower, Limits { memory: mib << 20, concurrency: mib * 500, ..LIMITS })
        };
        let mut agents = vec![agent(1)];
        let address_space = kib("VmSize");
        agents.extend((2..=20).map(agent));

        for (mib, agent) in (1..).zip(&agents) {
            // It starts with 2 MiB, and asks for 8 more.
            match run(agent).await {
                Ending::Output(_) => assert!(mib >= 10),
                Ending::Limit(why) => assert!(mib < 10 && why.contains(&(mib << 20).to_string())),
                other => panic!("{other:?}"),
            }
        }
        assert_eq!(tickers(), 1);
        assert!(kib("VmSize") - address_space < ONE_MEMORY_KIB, "an agent has a pool of its own");
    });
}

#[test]
fn a_crowded_agent_leaves_places_for_the_others() {
    alone(async {
        let (crowd, other) = (Crowd::of(1, 400).await, load(&waiter(), LIMITS));
        let address_space = kib("VmSize");
        let one = Crowd::in_sandboxes(&[other], 1).await;
        assert!(kib("VmSize") < address_space + ONE_MEMORY_KIB, "the run mapped its own memory");
        one.disperse().await;
        crowd.disperse().await;
    });
}

#[test]
fn beyond_the_pool_runs_neither_wait_nor_fail_and_keep_their_limits() {
    alone(async {
        let _pool = load("(func $main)", LIMITS);
        let address_space = kib("VmSize");
        let crowd = Crowd::of(10, 64).await;
        assert!(kib("VmSize") > address_space + ONE_MEMORY_KIB, "the pool is not full");

        let snoop = load(SNOOP, LIMITS);
        for _ in 0..2 {
            assert_eq!(output(run(&snoop).await), "5 0");
        }
        let spin = "(func $main (loop $again (br $again)))";
        // With fuel that ends too, so that a time limit which is not kept fails and does not hang.
        let hurried = Limits { time: Duration::from_millis(20), fuel: 20_000_000_000, ..LIMITS };
        for (fields, limits, limit) in [
            (spin, hurried, "limits.time"),
            (spin, Limits { fuel: 1_000, ..LIMITS }, "limits.fuel"),
            (SNOOP, Limits { memory: 4 << 20, ..LIMITS }, "limits.memory"),
            ("(func $main (call $main))", LIMITS, "its stack"),
        ] {
            let ending = run(&load(fields, limits)).await;
            assert!(matches!(&ending, Ending::Limit(why) if why.contains(limit)), "{ending:?}");
        }
        crowd.disperse().await;
    });
}

#[test]
fn reloads_leave_nothing_for_the_next_agent_and_do_not_add_up() {
    alone(async {
        let mut agent = load(SNOOP, LIMITS);
        let mut resident = vec![kib("VmRSS")];
        for _ in 0..2 {
            // More than there are warm slots, so that each load comes to take an earlier one's.
            for _ in 0..100 {
                assert_eq!(output(run(&agent).await), "5 0");
                agent = load(SNOOP, LIMITS);
            }
            resident.push(kib("VmRSS"));
        }
        assert!(resident[1] < resident[0] + (96 << 10), "{resident:?}");
        assert!(resident[2] < resident[1] + (8 << 10), "{resident:?}");

        drop(agent);
        let mut patience = 0..6_000;
        while tickers() > 0 && patience.next().is_some() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(tickers(), 0);
        assert!(kib("VmSize") < ONE_MEMORY_KIB, "the pool outlived the last agent");
    });
}

/// The address space of one linear memory.
const ONE_MEMORY_KIB: u64 = 4 << 20;

fn load(fields: &str, limits: Limits) -> Arc<Sandbox> {
    let binary = Binary::read(Guest::module(fields).wasm).unwrap();
    Arc::new(Sandbox::load(&binary, World::Agent, true, limits).unwrap())
}

fn start() -> Start {
    Start { request: String::new(), now: jiff::Timestamp::UNIX_EPOCH, seed: [0; 32] }
}

async fn run(sandbox: &Sandbox) -> Ending {
    let door = Door { arrived: mpsc::unbounded_channel().0, is_open: watch::channel(true).1 };
    sandbox.run(start(), Box::new(door)).await.0
}

#[track_caller]
fn output(ending: Ending) -> String {
    match ending {
        Ending::Output(output) => output,
        other => panic!("{other:?}"),
    }
}

fn tickers() -> usize {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name.trim() == "proviso-epoch").count()
}

/// A guest that stops at the [`Door`].
fn waiter() -> String {
    format!(
        r#"{LOG} (func $main (call $log (i32.const 1) (text "here")) (call $answer (text "through")))"#
    )
}

/// Runs that are all inside their sandboxes at once.
struct Crowd {
    runs: JoinSet<Ending>,
    open: watch::Sender<bool>,
}

impl Crowd {
    async fn of(agents: usize, runs_each: usize) -> Self {
        let limits = Limits { concurrency: runs_each, ..LIMITS };
        let sandboxes: Vec<_> = (0..agents).map(|_| load(&waiter(), limits)).collect();
        Self::in_sandboxes(&sandboxes, runs_each).await
    }

    async fn in_sandboxes(sandboxes: &[Arc<Sandbox>], runs_each: usize) -> Self {
        let ((arrived, mut arrivals), (open, is_open)) =
            (mpsc::unbounded_channel(), watch::channel(false));
        let mut runs = JoinSet::new();
        for sandbox in sandboxes.iter().flat_map(|sandbox| vec![sandbox.clone(); runs_each]) {
            let door = Door { arrived: arrived.clone(), is_open: is_open.clone() };
            runs.spawn(async move { sandbox.run(start(), Box::new(door)).await.0 });
        }
        for _ in 0..runs.len() {
            tokio::select! {
                _ = arrivals.recv() => {}
                ended = runs.join_next() => panic!("a run ended early: {ended:?}"),
            }
        }
        Self { runs, open }
    }

    async fn disperse(self) {
        self.open.send(true).unwrap();
        for ending in self.runs.join_all().await {
            assert_eq!(output(ending), "through");
        }
    }
}

/// Keeps a guest that logs waiting until it is opened.
struct Door {
    arrived: mpsc::UnboundedSender<()>,
    is_open: watch::Receiver<bool>,
}

#[async_trait]
impl Imports for Door {
    async fn log(&mut self, _: &'static str, _: String) -> Result<(), Stopped> {
        self.arrived.send(()).map_err(|_| Stopped)?;
        self.is_open.wait_for(|is_open| *is_open).await.map(drop).map_err(|_| Stopped)
    }

    async fn read(&mut self, _: Read) -> Result<Answer, Stopped> {
        Err(Stopped)
    }

    async fn chat(&mut self, _: String) -> Result<Answer, Stopped> {
        Err(Stopped)
    }

    async fn propose(&mut self, _: String, _: String) -> Result<String, Stopped> {
        Err(Stopped)
    }
}

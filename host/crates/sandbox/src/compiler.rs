//! Compiling in a child process, since the compiler has no limits of its own.
//!
//! The child is this same program, started again. It gets the component on its input, and writes
//! machine code to its output.

use std::any::Any;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio, exit};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use proviso_policy::value::clip;
use wasmtime::{Engine, Result, bail};

use super::engine::{self, Shared};
use super::functions::Functions;

const ARGUMENT: &str = "--proviso-compile";

/// How the child ends when it has not compiled. Without memory, it aborts.
const REFUSED: i32 = 3;
const TOO_SLOW: i32 = 4;

/// Each thread may have a large function in hand.
const MOST_THREADS: usize = 8;

/// It is given a component's size, and what it returns is dropped when the compile ends.
type Watcher = fn(usize) -> Box<dyn Any>;

static WATCHER: OnceLock<Watcher> = OnceLock::new();
static PROGRAM: OnceLock<std::io::Result<PathBuf>> = OnceLock::new();

/// What compiling one component may take. Where that is not given, it grows with the component.
#[derive(Clone, Copy, Debug)]
pub struct CompileLimits {
    pub time: Option<Duration>,
    pub memory: Option<usize>,
}

impl CompileLimits {
    pub const BY_SIZE: Self = Self { time: None, memory: None };

    fn for_size(self, bytes: usize) -> (Duration, usize) {
        let time = Duration::from_secs(120 + 20 * (bytes as u64 >> 20));
        (
            self.time.unwrap_or(time),
            self.memory.unwrap_or((512_usize << 20).saturating_add(bytes.saturating_mul(100))),
        )
    }
}

/// Lets the command line show progress. An interpreter takes seconds to compile.
pub fn while_compiling(watcher: Watcher) {
    let _ = WATCHER.set(watcher);
}

/// If this process was started to compile, does that and exits. Otherwise, has every later compile
/// start this program again.
pub fn isolate_compiler() {
    let args = Vec::from_iter(std::env::args_os().skip(1).filter_map(|arg| arg.into_string().ok()));
    if let Some((ARGUMENT, terms)) = args.split_first().map(|(first, rest)| (first.as_str(), rest))
    {
        if let Err(error) = serve(terms) {
            eprint!("{error:#}");
            exit(REFUSED);
        }
        exit(0);
    }
    // The first is still this program after an upgrade has replaced its file.
    PROGRAM.get_or_init(|| {
        if cfg!(target_os = "linux") {
            Ok("/proc/self/exe".into())
        } else {
            std::env::current_exe()
        }
    });
}

pub(super) fn is_isolated() -> bool {
    PROGRAM.get().is_some()
}

/// Machine code for the engine of `shared`. `functions` is a file for [`Functions`].
pub(super) fn compile(
    shared: &Shared,
    component: &[u8],
    limits: CompileLimits,
    functions: Option<&Path>,
) -> Result<Vec<u8>> {
    let _watching = WATCHER.get().map(|watcher| watcher(component.len()));
    let program = match PROGRAM.get() {
        None => return shared.engine.precompile_component(component),
        Some(Ok(program)) => program,
        Some(Err(error)) => bail!("this program cannot find itself: {error}"),
    };
    let (time, memory) = limits.for_size(component.len());
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let mut child = Command::new(program)
        .args([
            ARGUMENT,
            &time.as_millis().to_string(),
            &memory.to_string(),
            &shared.pool.is_some().to_string(),
        ])
        .args(functions)
        .env_clear()
        .envs(
            std::env::vars_os()
                .filter(|(name, _)| name.to_string_lossy().ends_with("LIBRARY_PATH")),
        )
        .env("RAYON_NUM_THREADS", threads.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    // It writes nothing until it has read all. If it has stopped reading, its status says why.
    let _ = child.stdin.take().map(|mut input| input.write_all(component));
    let output = child.wait_with_output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(REFUSED) => bail!("{}", clip(&said, 2000)),
        Some(TOO_SLOW) => bail!("that takes longer than {time:?} (`limits.compile_time`)"),
        _ if said.contains("memory") => {
            bail!("that takes more than {} MiB of memory (`limits.compile_memory`)", memory >> 20)
        }
        _ => bail!("the compiler ended with {}: {}", output.status, clip(&said, 500)),
    }
}

/// The child keeps its own time, so that it does not outlast a parent that is killed.
fn serve(terms: &[String]) -> Result<()> {
    let [millis, memory, is_pooled, functions @ ..] = terms else {
        bail!("{ARGUMENT} is not for calling by hand")
    };
    let time = Duration::from_millis(millis.parse()?);
    std::thread::Builder::new().spawn(move || {
        std::thread::sleep(time);
        exit(TOO_SLOW);
    })?;
    confine(memory.parse()?)?;
    let mut component = Vec::new();
    std::io::stdin().read_to_end(&mut component)?;
    let mut config = if is_pooled.parse()? { engine::config() } else { engine::cramped() };
    let functions = functions.first().map(|path| Arc::new(Functions::open(Path::new(path))));
    if let Some(functions) = &functions {
        config.enable_incremental_compilation(functions.clone())?;
    }
    let code = Engine::new(&config)?.precompile_component(&component)?;
    functions.inspect(|functions| functions.save());
    let mut output = std::io::stdout().lock();
    Ok(output.write_all(&code).and_then(|()| output.flush())?)
}

/// Linux counts every private page that can be written against `RLIMIT_DATA`.
#[cfg(target_os = "linux")]
fn confine(memory: u64) -> Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    for (resource, most) in [(Resource::Core, 0), (Resource::Data, memory)] {
        let most = Some(getrlimit(resource).current.map_or(most, |already| already.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    Ok(())
}

/// Other systems do not enforce such a limit.
#[cfg(not(target_os = "linux"))]
fn confine(_: u64) -> Result<()> {
    Ok(())
}

//! Running other programs, and where things are.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Cargo's target folder, wherever it has been configured to be. This program runs from inside it.
pub fn target() -> Result<PathBuf> {
    Ok(std::env::current_exe()?
        .ancestors()
        .nth(2)
        .context("xtask must be run through cargo")?
        .to_owned())
}

/// Where downloaded tools are kept between checkouts.
pub fn tools() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(cache.context("there is no home folder to keep tools in")?.join("proviso"))
}

/// Installs into a folder of [`tools`], unless it has these pins already.
/// The pins are written last, so an install that broke off, or is of other versions, is made again.
pub fn once(name: &str, pins: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = tools()?.join(name);
    let stamp = folder.join("pins.txt");
    if !std::fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        std::fs::create_dir_all(&folder)?;
        install(&folder)?;
        std::fs::write(stamp, pins)?;
    }
    Ok(folder)
}

pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command.current_dir(root());
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = std::iter::once(program)
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    let line = words.join(" ");
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed");
    Ok(())
}

/// Runs an install or a build. It prints to standard error, which leaves standard output to a result.
pub fn prepare(command: &mut Command) -> Result<()> {
    run(command.stdout(std::io::stderr()))
}

/// What the command printed, if it ran and succeeded.
pub fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Builds a program of the workspace, and `proviso` beside it. Cargo compiles a dependency anew for
/// each set of features, so this selects what the tests or the benchmarks do.
pub fn build(program: &str, release: bool) -> Result<PathBuf> {
    let selection: &[&str] = match release {
        true => &["--release", "--package", "proviso", "--package", program],
        false => &["--workspace", "--all-targets"],
    };
    prepare(cargo().args(["build", "--locked"]).args(selection))?;
    Ok(target()?.join(if release { "release" } else { "debug" }).join(program))
}

/// Its last line and its exit status are this command's.
pub fn hand_over(command: &mut Command) -> Result<()> {
    std::process::exit(command.status()?.code().unwrap_or(1))
}

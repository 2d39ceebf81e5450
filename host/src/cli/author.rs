//! The commands for writing an agent: `init`, `build`, `types`, `schema` and `completions`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, CommandFactory};
use clap_complete::Shell;
use proviso_policy::value::sha256;
use proviso_sandbox::World;
use serde_json::json;

use super::Finished;
use super::args::Cli;
use super::output::{self, BOLD, GOOD, Output, PLAIN};
use super::progress::Progress;
use crate::author::{self, Language, MANIFEST_SCHEMA, SOURCE_FOLDER, scaffold, stale};
use crate::project::{Project, Source};

#[derive(Args)]
pub(super) struct Init {
    /// The project's folder. It is made if it is not there
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Write the agent in this language [default: no code, with builtin:chat]
    #[arg(long)]
    lang: Option<Language>,
}

#[derive(Args)]
pub(super) struct Code {
    /// The agent's source [default: agent/ beside the manifest]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Code {
    fn folder(self, source: &Source) -> PathBuf {
        self.folder.unwrap_or_else(|| source.manifest_file().with_file_name(SOURCE_FOLDER))
    }
}

#[derive(Args)]
pub(super) struct Build {
    #[command(flatten)]
    code: Code,

    /// Write the component here [default: the manifest's `component`]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Build reviewer.py, reviewer.ts or reviewer.js, and not the agent
    #[arg(long, requires = "out")]
    reviewer: bool,
}

pub(super) async fn init(Init { folder, lang }: Init, output: Output) -> Finished {
    let names = scaffold::write(&folder, lang)?;
    let mut files: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
    if lang.is_some() {
        let source = Source { manifest: folder.clone(), ..Source::default() };
        files.push(write_types(source, &folder.join(SOURCE_FOLDER)).await?);
    }
    let next = scaffold::next_commands(&folder, lang);
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    output.object(&json!({"files": files, "next": next}));
    output.line(&[(GOOD, "ok"), (PLAIN, ": made the project. Next:")]);
    next.iter().for_each(|command| output.line(&[(PLAIN, "  "), (BOLD, command)]));
    Ok(true)
}

pub(super) async fn build(source: Source, args: Build, output: Output) -> Finished {
    // Only the project's own source is looked at again, when the component is run.
    let is_own = args.code.folder.is_none();
    let world = if args.reviewer { World::Reviewer } else { World::Agent };
    let folder = args.code.folder(&source);
    let stamp = if is_own { stale::stamp(&folder).unwrap_or_default() } else { Vec::new() };
    let out = match args.out {
        Some(out) => out,
        None => match Project::with(source, |project| Ok(project.agent().path)).await? {
            Some(path) if path == Path::new("builtin:chat") => {
                bail!("builtin:chat needs no build. To build another agent, pass --out")
            }
            Some(path) => path,
            None => bail!("set `component` under [agent] to the file to build, or pass --out"),
        },
    };
    let built = author::build(&folder, world, || Progress::start("building the agent".to_owned()))?;
    if !built.messages.is_empty() {
        output::note(&built.messages.replace('\t', "    "));
    }
    let Some(mut component) = built.component else {
        output.object(&json!({"ok": false}));
        output::note(&format!("error: the agent in {} does not build", folder.display()));
        return Ok(false);
    };
    component.extend(stamp);
    std::fs::write(&out, &component).with_context(|| format!("cannot write {}", out.display()))?;
    let (out, hash) = (out.to_string_lossy(), sha256(&component));
    output.object(&json!({"ok": true, "component": out, "sha256": hash}));
    output.line(&[(GOOD, "ok"), (PLAIN, &format!(": wrote {out}, sha256 {hash}"))]);
    Ok(true)
}

/// A manifest that cannot be read is for the command itself to report.
pub(super) async fn warn_if_stale(
    source: &Source,
    checks: &'static [fn(&Project) -> Option<String>],
) {
    let warnings = Project::with(source.clone(), |project| {
        Ok(Vec::from_iter(checks.iter().filter_map(|check| check(&project))))
    });
    warnings.await.iter().flatten().for_each(|warning| output::note(warning));
}

pub(super) async fn types(source: Source, code: Code, output: Output) -> Finished {
    let folder = code.folder(&source);
    let file = write_types(source, &folder).await?;
    output.object(&json!({"ok": true, "file": file.to_string_lossy()}));
    output.line(&[(GOOD, "ok"), (PLAIN, &format!(": wrote {}", file.display()))]);
    Ok(true)
}

async fn write_types(source: Source, folder: &Path) -> Result<PathBuf> {
    let policy = Project::with(source, |project| {
        let location = project.readable()?;
        Ok(project.check(location)?.current())
    });
    author::types::write(&*policy.await?, folder)
}

/// It is one JSON object, with `--json` or without.
pub(super) fn schema() -> Finished {
    Output { json: true }.fragment(MANIFEST_SCHEMA);
    Ok(true)
}

pub(super) fn completions(shell: Shell, output: Output) -> Finished {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "proviso", &mut script);
    let script = String::from_utf8(script)?;
    output.object(&json!({"script": script}));
    output.block("", &script);
    Ok(true)
}

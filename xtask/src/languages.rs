//! The Python and TypeScript toolchains, and linting what is written in those languages.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{once, prepare, root, run, target};

/// The versions that `proviso build` tells its users to install.
const PYTHON: &str = include_str!("../../host/starter/python/tools.txt");
const NODE: &str = include_str!("../../host/starter/js/tools.txt");

/// For this repository's own checks.
const PYTHON_EXTRAS: &str =
    "ruff==0.17.8 jsonschema==4.26.0 openai==3.76.1 pydantic==1.10.27 smolagents==1.26.0";
const NODE_EXTRAS: &str = "tsx@4 ai@6.0.347 @ai-sdk/openai@3.0.141 zod@4.6.7 openai@6.49.0 @openai/agents@0.20.0 \
    @langchain/core@1.5.1 @langchain/langgraph@1.7.5 @langchain/openai@1.5.8 @anthropic-ai/sdk@1.25.0 axe-core@4.14.1";

/// A virtual environment with componentize-py, the linters and the agent libraries.
pub fn venv() -> Result<PathBuf> {
    let pins = format!("{PYTHON} {PYTHON_EXTRAS}");
    once("python", &pins, |folder| {
        prepare(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
        prepare(
            Command::new(folder.join("bin/pip"))
                .args(["install", "--quiet", "--disable-pip-version-check"])
                .args(pins.split_whitespace()),
        )
    })
}

/// A node_modules with jco, tsc and the agent libraries.
pub fn node_modules() -> Result<PathBuf> {
    let pins = format!("{NODE} {NODE_EXTRAS}");
    let folder = once("node", &pins, |folder| {
        prepare(
            Command::new("npm")
                .args(["install", "--no-audit", "--no-fund", "--prefix"])
                .arg(folder)
                .args(pins.split_whitespace()),
        )
    });
    Ok(folder?.join("node_modules"))
}

/// Each example links to its SDK, which is checked with it. TypeScript that imports a library is
/// checked by the tests, which have a node_modules beside it.
pub fn lint() -> Result<()> {
    let (python, node, cache) = (venv()?.join("bin"), node_modules()?.join(".bin"), target()?);
    let tool = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(root());
        command
    };
    run(tool(python.join("ruff")).args(["format", "--no-cache", "--check"]))?;
    run(tool(python.join("ruff")).args(["check", "--no-cache"]))?;
    for agent in
        ["examples/refund/agent-python", "examples/chat/agent-python", "examples/code/agent"]
    {
        run(tool(python.join("mypy"))
            .args(["--strict", agent, "--exclude", "/test_", "--cache-dir"])
            .arg(cache.join("mypy")))?;
    }
    for (source, packages) in
        [("examples/temporal", server_python()?), ("xtask/agentdojo", crate::agentdojo::python()?)]
    {
        run(tool(python.join("mypy"))
            .args(["--strict", "--follow-untyped-imports", source, "--cache-dir"])
            .arg(cache.join("mypy"))
            .arg("--python-executable")
            .arg(packages))?;
    }
    run(tool(node.join("tsc")).args(["--project", "examples/refund/agent-js"]))
}

/// The official MCP SDKs, and the official filesystem server.
pub fn mcp() -> Result<PathBuf> {
    let (python, node) = (
        "mcp==2.4.1",
        ["@modelcontextprotocol/sdk@1.32.3", "@modelcontextprotocol/server-filesystem@2026.8.31"],
    );
    once("mcp", &format!("{python} {}", node.join(" ")), |folder| {
        prepare(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
        prepare(Command::new(folder.join("bin/pip")).args([
            "install",
            "--quiet",
            "--disable-pip-version-check",
            python,
        ]))?;
        prepare(
            Command::new("npm")
                .args(["install", "--no-audit", "--no-fund", "--prefix"])
                .arg(folder)
                .args(node),
        )
    })
}

/// A Python with tests/server/requirements.txt installed.
pub fn server_python() -> Result<PathBuf> {
    let requirements = root().join("tests/server/requirements.txt");
    // It includes the example's, so a change to either has to install again.
    let pins = std::fs::read_to_string(&requirements)?
        + &std::fs::read_to_string(root().join("examples/temporal/requirements.txt"))?;
    let folder = once("server-python", &pins, |folder| {
        prepare(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
        let install = ["install", "-q", "--disable-pip-version-check", "--no-compile", "-r"];
        prepare(Command::new(folder.join("bin/pip")).args(install).arg(&requirements))
    });
    Ok(folder?.join("bin/python"))
}

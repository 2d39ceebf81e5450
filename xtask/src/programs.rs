//! The outside programs that `cargo xtask test --all` tests against. Each is installed once, and a
//! test finds it by an environment variable.

use std::path::PathBuf;

use anyhow::Result;

use crate::debian;
use crate::shell::tools;
use crate::toolchain::conda_install;

/// Each variable, and the program's path.
pub fn install() -> Result<Vec<(&'static str, PathBuf)>> {
    Ok(vec![
        ("PROVISO_TEST_GITEA", conda("gitea", "gitea")?),
        ("PROVISO_TEST_RUSTC", crate::toolchain::wasm_rustc()?),
        ("PROVISO_TEST_VENV", crate::languages::venv()?),
        ("PROVISO_TEST_NODE_MODULES", crate::languages::node_modules()?),
        ("PROVISO_TEST_MCP", crate::languages::mcp()?),
        ("PROVISO_TEST_TEMPORAL", conda("temporalio-cli", "temporal")?),
        ("PROVISO_TEST_PGBOUNCER", debian::program("pgbouncer", "pgbouncer")?),
        ("PROVISO_TEST_SQLITE", debian::program("sqlite3", "sqlite3")?),
        ("PROVISO_TEST_CHROMIUM", debian::program("chromium", "chromium")?),
        ("PROVISO_TEST_CHROMEDRIVER", debian::program("chromedriver", "chromium-driver")?),
        ("PROVISO_TEST_SERVER_PYTHON", crate::languages::server_python()?),
        ("PROVISO_TEST_PACKAGED", crate::package::install()?),
    ])
}

fn conda(package: &str, program: &str) -> Result<PathBuf> {
    let prefix = tools()?.join(package);
    let path = prefix.join("bin").join(program);
    if !path.exists() {
        conda_install(&prefix, &[package])?;
    }
    Ok(path)
}

//! An MCP server as a child process. It gets only the environment that is declared.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use proviso_policy::value::Child;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::secrets::Secrets;

/// How much of what it last wrote to its standard error is kept.
const LAST_WORDS: usize = 4096;

/// Dropping it ends the process, and those that it has started. If the host is killed, the server
/// sees its input end.
pub(super) struct Process {
    child: tokio::process::Child,
    said: Arc<Mutex<Vec<u8>>>,
    listener: JoinHandle<()>,
}

pub(super) fn environment(
    server: &Child,
    secrets: &mut Secrets,
) -> Result<Vec<(String, OsString)>, String> {
    let inherited =
        server.inherit.iter().filter_map(|name| Some(Ok((name.clone(), std::env::var_os(name)?))));
    inherited
        .chain(
            server
                .env
                .iter()
                .map(|(name, value)| Ok((name.clone(), secrets.secret(value)?.into()))),
        )
        .collect()
}

impl Process {
    /// It runs in `folder`.
    pub fn start(
        server: &Child,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<(Self, ChildStdout, ChildStdin), String> {
        let (name, label) = (&server.command[0], secrets.label.clone());
        let failed =
            |why: &dyn std::fmt::Display| format!("cannot start `{name}` for {label}: {why}");
        let folder = std::path::absolute(folder.join(".")).map_err(|error| failed(&error))?;
        let mut command =
            Command::new(find(name, &folder).ok_or_else(|| failed(&"it is not on the PATH"))?);
        command
            .args(&server.command[1..])
            .current_dir(folder)
            .env_clear()
            .envs(environment(server, secrets)?);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.spawn().map_err(|error| failed(&error))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), mut errors) = pipes.ok_or_else(|| failed(&"it has no pipes"))?;
        let said = Arc::new(Mutex::new(Vec::new()));
        let heard = said.clone();
        let listener = tokio::spawn(async move {
            let mut chunk = vec![0; LAST_WORDS];
            while let Ok(length @ 1..) = errors.read(&mut chunk).await {
                let mut heard = heard.lock().unwrap_or_else(PoisonError::into_inner);
                heard.extend(&chunk[..length]);
                let excess = heard.len().saturating_sub(LAST_WORDS);
                heard.drain(..excess);
            }
        });
        Ok((Self { child, said, listener }, output, input))
    }

    /// For a server that has not come up: the last line of its standard error.
    pub async fn last_words(mut self) -> String {
        let _ = tokio::time::timeout(Duration::from_millis(200), &mut self.listener).await;
        let said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        String::from_utf8_lossy(&said).trim_end().lines().next_back().unwrap_or_default().to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It has not been waited for, so the id is still its own.
        #[cfg(unix)]
        if let Some(group) =
            self.child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}

/// On the host's `PATH`, which the child may not be given.
fn find(program: &str, folder: &Path) -> Option<PathBuf> {
    if program.contains(std::path::is_separator) {
        return Some(folder.join(program));
    }
    let folders = std::env::var_os("PATH")?;
    let mut places = std::env::split_paths(&folders)
        .map(|folder| folder.join(format!("{program}{}", std::env::consts::EXE_SUFFIX)));
    std::path::absolute(places.find(|place| place.is_file())?).ok()
}

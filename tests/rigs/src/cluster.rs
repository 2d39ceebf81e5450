//! A scratch PostgreSQL cluster on loopback.

use std::io::{Error, Result};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub struct Cluster {
    bin: PathBuf,
    pub folder: TempDir,
    pub port: u16,
    /// PostgreSQL will not run as root.
    user: Option<u32>,
}

impl Cluster {
    /// `bin` is the folder that has `initdb`. `settings` are lines of postgresql.conf.
    pub fn new(bin: &Path, settings: &str) -> Result<Self> {
        const NOBODY: u32 = 65534;
        let folder = TempDir::with_prefix("proviso-cluster-")?;
        let user = (folder.path().metadata()?.uid() == 0).then_some(NOBODY);
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let cluster = Self { bin: bin.to_owned(), folder, port, user };
        cluster.own(cluster.folder.path())?;
        cluster.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "postgres",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ],
        )?;
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nmax_connections = 600\n{settings}\n"
        );
        std::fs::write(cluster.folder.path().join("data/postgresql.auto.conf"), settings)?;
        Ok(cluster)
    }

    /// Gives a file to the user that the server runs as.
    pub fn own(&self, path: &Path) -> Result<()> {
        std::os::unix::fs::chown(path, self.user, self.user)
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}", self.port)
    }

    pub fn start(&self) -> Result<()> {
        self.run("pg_ctl", &["start", "-D", "data", "-l", "log", "-w", "-t", "120"])
    }

    /// As in a crash: it will recover from its log.
    pub fn stop(&self) -> Result<()> {
        self.run("pg_ctl", &["stop", "-D", "data", "-m", "immediate", "-w"])
    }

    fn run(&self, program: &str, args: &[&str]) -> Result<()> {
        let mut command = Command::new(self.bin.join(program));
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        let output = command.args(args).current_dir(self.folder.path()).output()?;
        if output.status.success() {
            return Ok(());
        }
        let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        Err(Error::other(format!(
            "{program} failed: {}{log}",
            String::from_utf8_lossy(&output.stderr)
        )))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // It may not be running.
        let _ = self.stop();
    }
}

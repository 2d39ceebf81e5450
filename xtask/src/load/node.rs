//! A server on a fresh database, and its clients.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::wire;
use crate::shell::{output, target};

pub struct Node {
    child: Child,
    folder: PathBuf,
    address: String,
    token: String,
}

pub struct Client<'a> {
    socket: BufReader<TcpStream>,
    token: &'a str,
}

impl Node {
    /// With each agent's name and manifest.
    pub fn start(binary: &Path, agents: &[(String, String)]) -> Result<Self> {
        let folder = target()?.join("tmp/load");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        let (mut create, mut serve) = (Command::new(binary), Command::new(binary));
        create.current_dir(&folder).args(["token", "create", "load", "--role", "run"]);
        serve.current_dir(&folder).args(["serve", "--listen", "127.0.0.1:0"]);
        for (name, manifest) in agents {
            fs::write(folder.join(name), manifest)?;
            create.args(["--agent", name]);
            serve.arg(name);
        }
        let token = output(create.args(["-m", &agents[0].0])).context("cannot create a token")?;
        let log = folder.join("log");
        let mut child = serve.stdout(Stdio::piped()).stderr(File::create(&log)?).spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.take().context("no pipe")?).read_line(&mut line)?;
        let address = line.trim().split_once("//").map(|(_, address)| address.to_owned());
        let address =
            address.with_context(|| format!("the server did not start: see {}", log.display()))?;
        Ok(Self { child, folder, address, token })
    }

    pub fn client(&self) -> Result<Client<'_>> {
        let socket = TcpStream::connect(&self.address)
            .context("cannot connect; is `ulimit -n` high enough?")?;
        Ok(Client { socket: BufReader::new(socket), token: &self.token })
    }

    /// Resident memory and page tables, in MiB.
    pub fn memory(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let lines =
            status.lines().filter(|line| line.starts_with("VmRSS") || line.starts_with("VmPTE"));
        let sizes = lines.filter_map(|line| line.split_whitespace().nth(1)).map(str::parse::<f64>);
        Ok(sizes.sum::<Result<f64, _>>()? / 1024.0)
    }

    pub fn database_bytes(&self) -> Result<u64> {
        Ok(self.folder.join("shop.db").metadata()?.len())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Client<'_> {
    /// One run, whose answer must have `expected` in it. `input` is escaped as JSON already.
    pub fn run(&mut self, agent: &str, input: &str, expected: &str) -> Result<()> {
        let head = format!(
            "POST /v1/agents/{agent}/runs HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}",
            self.token
        );
        let body = format!(r#"{{"input": "{input}", "caller": {{"customer_id": "C-1"}}}}"#);
        self.socket.get_mut().write_all(wire::message(&head, &body).as_bytes())?;
        let answer = wire::read(&mut self.socket)?;
        ensure!(answer.contains(expected), "a run of `{agent}` gave {answer}");
        Ok(())
    }
}

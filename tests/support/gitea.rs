//! A real Gitea on loopback, with one user, `support`.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::service::wait_until;
use super::{Ran, program};

const CONFIG: &str = "RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = error
";

const NOBODY: u32 = 65534;

pub struct Gitea {
    pub api: String,
    pub token: String,
    server: Child,
    _home: TempDir,
}

/// Gitea does not run as root. Under root it gets another user, and a copy that this user can read.
fn command(home: &Path, args: &str) -> Command {
    let mut path = program("PROVISO_TEST_GITEA");
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        let original = std::mem::replace(&mut path, home.join("gitea"));
        if !path.exists() {
            Ran::of(Command::new("cp").args([&original, &path])).exits(0);
            for owned in [home, &home.join("app.ini")] {
                std::os::unix::fs::chown(owned, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
    }
    let mut command = Command::new(path);
    command.args(args.split(' ')).arg("--config").arg(home.join("app.ini"));
    command.current_dir(home).env("HOME", home).env("GITEA_WORK_DIR", home);
    if is_root {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Gitea {
    pub fn start() -> Self {
        let home = TempDir::new().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let config = CONFIG.replace("{port}", &address.port().to_string());
        std::fs::write(home.path().join("app.ini"), config).unwrap();
        let run = |args| Ran::of(&mut command(home.path(), args)).exits(0).out;
        run("migrate");
        run(
            "admin user create --username support --email support@shop.example --random-password --must-change-password=false",
        );
        let token = run("admin user generate-access-token --username support --scopes all --raw");
        let server = command(home.path(), "web").stdout(Stdio::null()).spawn().unwrap();
        let (api, token) = (format!("http://{address}/api/v1"), token.trim().to_owned());
        let mut gitea = Self { api, token, server, _home: home };
        wait_until("Gitea listens", || {
            assert_eq!(gitea.server.try_wait().unwrap(), None, "Gitea has stopped");
            TcpStream::connect(address).is_ok()
        });
        gitea
    }

    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.send(reqwest::Method::GET, path, String::new())).unwrap()
    }

    pub fn post(&self, path: &str, body: Value) -> String {
        self.send(reqwest::Method::POST, path, body.to_string())
    }

    fn send(&self, method: reqwest::Method, path: &str, body: String) -> String {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client.request(method, format!("{}{path}", self.api)).body(body);
        let request = request.header("Content-Type", "application/json");
        let request = request.header("Authorization", format!("token {}", self.token));
        runtime.block_on(async { request.send().await?.error_for_status()?.text().await }).unwrap()
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

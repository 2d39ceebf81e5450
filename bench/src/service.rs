//! Whole runs through `proviso serve`, with the clients on the same machine.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;

use crate::shop::{self, Shop};
use crate::{Figures, Inputs};

const CLIENTS: usize = 32;
const WARM_UP: usize = 1_000;
const RUNS: usize = 20_000;

/// A `proviso serve`, which is killed when this is dropped.
pub struct Node {
    server: Child,
    pub client: Client,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// That of the agent's runs.
    url: String,
    token: String,
}

impl Node {
    pub fn start(inputs: &Inputs, shop: &Shop) -> Result<Self> {
        let proviso = |args: &[&str]| {
            Command::new(&inputs.proviso)
                .args(args)
                .current_dir(shop.path(""))
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
        };
        let token = String::from_utf8(
            proviso(&["token", "create", "bench", "--role", "run,audit"])?
                .wait_with_output()?
                .stdout,
        )?;
        let client = Client {
            http: reqwest::Client::builder().no_proxy().build()?,
            url: String::new(),
            token: token.trim().to_owned(),
        };
        let mut node = Self { server: proviso(&["serve", "--listen", "127.0.0.1:0"])?, client };
        let line = BufReader::new(node.server.stdout.take().context("no pipe")?).lines().next();
        let line = line.context("the server did not start")??;
        node.client.url =
            format!("{}/v1/agents/default/runs", line.trim_start_matches("listening on "));
        Ok(node)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

impl Client {
    /// How many runs the first page has.
    pub async fn list(&self, query: &str) -> Result<usize> {
        let page = self
            .http
            .get(format!("{}?{query}", self.url))
            .bearer_auth(&self.token)
            .send()
            .await?
            .text()
            .await?;
        Ok(serde_json::from_str::<serde_json::Value>(&page)?["items"]
            .as_array()
            .context(page)?
            .len())
    }
}

async fn refund(client: Client, order: usize) -> Result<Client> {
    let body = format!(
        r#"{{"input": "Please refund order A-{order}", "caller": {{"customer_id": "C-1"}}}}"#
    );
    let request = client
        .http
        .post(&client.url)
        .bearer_auth(&client.token)
        .header("content-type", "application/json");
    let answer = request.body(body).send().await?.text().await?;
    ensure!(answer.contains(r#""outcome":"applied""#), "{answer}");
    Ok(client)
}

pub fn runs_a_second(inputs: &Inputs, runtime: &Runtime, figures: &mut Figures) -> Result<()> {
    let shop = Shop::new(inputs, WARM_UP + RUNS, |manifest| manifest)?;
    let node = Node::start(inputs, &shop)?;
    let clients =
        runtime.block_on(shop::share(vec![node.client.clone(); CLIENTS], 0..WARM_UP, refund))?;
    let started = Instant::now();
    runtime.block_on(shop::share(clients, WARM_UP..WARM_UP + RUNS, refund))?;
    figures.add("http_runs_per_s", RUNS as f64 / started.elapsed().as_secs_f64());
    Ok(())
}

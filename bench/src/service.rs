//! Whole runs through `proviso serve`, with the clients on the same machine.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;

use crate::shop::{self, Shop};
use crate::{Figures, Inputs};

const CLIENTS: usize = 32;
const WARM_UP: usize = 1_000;
const RUNS: usize = 20_000;

#[derive(Clone)]
struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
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
    let proviso = |args: &[&str]| {
        let mut command = Command::new(&inputs.proviso);
        command
            .args(args)
            .current_dir(shop.path(""))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
    };
    let token = String::from_utf8(
        proviso(&["token", "create", "bench", "--role", "run"])?.wait_with_output()?.stdout,
    )?;
    let mut server = proviso(&["serve", "--listen", "127.0.0.1:0"])?;
    let mut measure = || {
        let line = BufReader::new(server.stdout.take().context("no pipe")?).lines().next();
        let line = line.context("the server did not start")??;
        let url = format!("{}/v1/agents/default/runs", line.trim_start_matches("listening on "));
        let client = Client {
            http: reqwest::Client::builder().no_proxy().build()?,
            url,
            token: token.trim().to_owned(),
        };
        let clients = runtime.block_on(shop::share(vec![client; CLIENTS], 0..WARM_UP, refund))?;
        let started = Instant::now();
        runtime.block_on(shop::share(clients, WARM_UP..WARM_UP + RUNS, refund))?;
        anyhow::Ok(RUNS as f64 / started.elapsed().as_secs_f64())
    };
    let rate = measure();
    server.kill().and_then(|()| server.wait())?;
    figures.add("http_runs_per_s", rate?);
    Ok(())
}

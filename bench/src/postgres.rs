//! Whole runs on PostgreSQL.

use anyhow::{Result, ensure};
use proviso::Host;
use rigs::cluster::Cluster;
use rigs::measure::side_by_side;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls, Statement};

use crate::shop::{self, Shop, take};
use crate::{Figures, Inputs};

const CLIENTS: usize = 16;
const ROUNDS: usize = 7;

async fn connect(url: &str) -> Result<Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// What an application does that trusts its agent, at the default isolation.
async fn unguarded(
    (mut client, [select, update, insert]): (Client, [Statement; 3]),
    order: usize,
) -> Result<(Client, [Statement; 3])> {
    let (transaction, id) = (client.transaction().await?, format!("A-{order}"));
    let total: String = transaction.query_one(&select, &[&id]).await?.get(0);
    transaction.execute(&update, &[&id]).await?;
    transaction.execute(&insert, &[&id, &total]).await?;
    transaction.commit().await?;
    Ok((client, [select, update, insert]))
}

pub fn against_unguarded(inputs: &Inputs, runtime: &Runtime, figures: &mut Figures) -> Result<()> {
    let cluster = Cluster::new(&inputs.files[0], "")?;
    cluster.start()?;
    let [ours, theirs] = compare(inputs, runtime, &cluster, "apart", "", 2_000)?;
    figures.add("postgres_vs_unguarded", theirs / ours);
    figures.add("postgres_runs_per_s", 1.0 / ours);
    figures.add("postgres_unguarded_per_s", 1.0 / theirs);

    let [ours, theirs] = compare(inputs, runtime, &cluster, "hot", shop::BUDGET, 1_000)?;
    figures.add("postgres_hot_budget_vs_unguarded", theirs / ours);
    figures.add("postgres_hot_budget_runs_per_s", 1.0 / ours);
    Ok(())
}

/// Seconds a refund, ours and theirs, in two new databases. Only our side keeps the `budget`.
fn compare(
    inputs: &Inputs,
    runtime: &Runtime,
    cluster: &Cluster,
    name: &str,
    budget: &str,
    count: usize,
) -> Result<[f64; 2]> {
    let names = [format!("{name}_guarded"), format!("{name}_plain")];
    let [guarded, plain] = names.each_ref().map(|name| format!("{}/{name}", cluster.url()));
    let shop =
        Shop::new(inputs, 1, |manifest| manifest.replace("sqlite:shop.db", &guarded) + budget)?;
    let (host, mut clients) = runtime.block_on(async {
        let (server, mut clients) = (connect(&cluster.url()).await?, Vec::new());
        for (name, url) in names.iter().zip([&guarded, &plain]) {
            server.batch_execute(&format!("CREATE DATABASE {name}")).await?;
            connect(url)
                .await?
                .batch_execute(&(shop::schema((ROUNDS + 1) * count, "SERIAL") + "ANALYZE"))
                .await?;
        }
        for _ in 0..CLIENTS {
            let client = connect(&plain).await?;
            let statements = [
                client.prepare("SELECT total::text FROM orders WHERE id = $1").await?,
                client.prepare("UPDATE orders SET refunded = true WHERE id = $1").await?,
                client
                    .prepare(
                        "INSERT INTO refunds (order_id, amount) VALUES ($1, $2::text::numeric)",
                    )
                    .await?,
            ];
            clients.push((client, statements));
        }
        anyhow::Ok((Host::open(shop.path("")).await?, clients))
    })?;

    let (mut ours_next, mut theirs_next) = (0, 0);
    let mut ours =
        |count| runtime.block_on(shop::refunds(&host, CLIENTS, take(&mut ours_next, count)));
    let mut theirs = |count| {
        clients = runtime.block_on(shop::share(
            std::mem::take(&mut clients),
            take(&mut theirs_next, count),
            unguarded,
        ))?;
        Ok(())
    };
    let [ours, theirs] = side_by_side(ROUNDS, count, [&mut ours, &mut theirs])?;
    let paid = |url| {
        let all = "SELECT string_agg(order_id || ' ' || amount || refunded, ',' ORDER BY order_id) FROM refunds JOIN orders ON orders.id = order_id";
        runtime.block_on(async {
            anyhow::Ok(connect(url).await?.query_one(all, &[]).await?.get::<_, String>(0))
        })
    };
    ensure!(paid(&guarded)? == paid(&plain)?, "the two sides paid differently");
    runtime.block_on(host.close())?;
    Ok([ours, theirs])
}

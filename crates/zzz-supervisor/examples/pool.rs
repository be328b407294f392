//! A pool of workers that share one mailbox. Each fails now and then, is replaced, and its caller asks again.

use std::error::Error;
use std::time::Duration;

use tokio::task::JoinSet;
use zzz_supervisor::{Incarnation, Mailbox, Members, Reply, Retry, Supervisor, TASKS, Task, mailbox};

const WORKERS: usize = 3;

struct Square(u64, Reply<u64>);

async fn worker(mut orders: Mailbox<Square>, me: Incarnation) -> Result<(), String> {
    let mut served = 0;
    while let Some(Square(number, reply)) = orders.receive().await {
        if served == 4 {
            return Err(format!("worker {} is worn out", me.id));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
        reply.send(number * number);
        served += 1;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let tree =
        Supervisor::dynamic("workers", Members::new(TASKS, WORKERS)).intensity(20, Duration::from_secs(1)).start()?;
    let (squarer, orders) = mailbox(16);
    let (pool, program) = (tree.pool("workers", TASKS), Task::new(move |me: Incarnation| worker(orders, me)));
    for _ in 0..WORKERS {
        pool.start(program.clone()).await?;
    }

    let mut calls = JoinSet::new();
    for number in 1..=20 {
        let squarer = squarer.clone();
        calls.spawn(async move {
            let ask = || squarer.call(|reply| Square(number, reply), Duration::from_secs(1));
            Retry::attempts(WORKERS as u32 + 1).run(ask).await
        });
    }
    let sum: u64 = calls.join_all().await.into_iter().sum::<Result<_, _>>()?;
    println!("the first 20 squares add up to {sum}\n{}", tree.status().await?);
    tree.shutdown().await?;
    Ok(())
}

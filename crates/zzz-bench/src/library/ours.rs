//! The library's benchmark on `zzz-supervisor`. `otp_peer.erl` does the same work, and prints the same figures.

use std::future::pending;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use zzz_supervisor::{Child, Members, Phase, Supervisor, TASKS, Task, mailbox};

/// Runs in a process of its own.
pub fn main(threads: usize, work: String, count: u32) -> Result<()> {
    std::panic::set_hook(Box::new(|_| {}));
    let runtime = match threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        _ => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };
    let figures = runtime.block_on(runtime.spawn(async move { measure(&work, count).await }))??;
    figures.iter().for_each(|figure| println!("{figure}"));
    Ok(())
}

async fn measure(work: &str, count: u32) -> Result<Vec<f64>> {
    if work == "starts" {
        return starts(count).await;
    }
    let panics = work == "panics";
    let _warm_up = restarts(100, panics).await?;
    // Enough short runs to last as long as one long one.
    let (runs, mut sum) = ((10_000 / count).max(1), 0.0);
    for _ in 0..runs {
        sum += restarts(count, panics).await?;
    }
    Ok(vec![sum / f64::from(runs)])
}

/// Microseconds from ordering a crash to hearing from the replacement.
async fn restarts(count: u32, panics: bool) -> Result<f64> {
    let (listener, mut up) = mailbox::<oneshot::Sender<()>>(1);
    let worker = async move || -> Result<(), &'static str> {
        let (crash, ordered) = oneshot::channel();
        let _ = listener.send(crash).await;
        let _ = ordered.await;
        assert!(!panics, "crashed");
        Err("crashed")
    };
    let root = Supervisor::new("root").intensity(1_000_000, Duration::from_secs(3600));
    let tree = root.child(Child::task("worker", worker)).start()?;
    let mut worker = up.receive().await;
    let began = Instant::now();
    for _ in 0..count {
        let _ = worker.context("the tree has ended")?.send(());
        worker = up.receive().await;
    }
    let seconds = began.elapsed().as_secs_f64();
    tree.shutdown().await?;
    Ok(seconds * 1e6 / f64::from(count))
}

/// Starts a second, and bytes for each child.
async fn starts(count: u32) -> Result<Vec<f64>> {
    let tree = Supervisor::dynamic("root", Members::new(TASKS, count as usize)).start()?;
    let pool = tree.pool("root", TASKS);
    let (before, began) = (resident_bytes()?, Instant::now());
    let mut last = None;
    for _ in 0..count {
        last = Some(pool.start(Task::new(pending::<()>)).await?);
    }
    // OTP answers once a child runs. Here that comes a moment after the answer.
    tree.ready(&pool.path_of(last.context("no children")?)).await?;
    let (seconds, bytes) = (began.elapsed().as_secs_f64(), resident_bytes()? - before);
    if tree.status().await?.children.iter().any(|child| child.phase != Phase::Running) {
        bail!("a child is not running");
    }
    Ok(vec![f64::from(count) / seconds, bytes / f64::from(count)])
}

fn resident_bytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kilobytes.context("no VmRSS")?.trim().parse::<f64>()? * 1024.0)
}

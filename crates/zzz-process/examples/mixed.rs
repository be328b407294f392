//! A process and a task in one tree. The task follows what the process writes, so it starts second and stops first.
//!
//! The process fails every few seconds. Each step of the tree is printed; Ctrl-C stops it.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use tokio::time::sleep;
use zzz_process::{Command, PROCESSES, Processes};
use zzz_supervisor::{Child, Drivers, Ready, Strategy, Supervisor, Task};

const SENSOR: &str = "trap 'rm reading' EXIT; for n in 1 2 3; do echo $n >new; mv new reading; sleep 1; done; exit 1";

async fn wait_for(file: PathBuf, ready: Ready) {
    while !file.exists() {
        sleep(Duration::from_millis(10)).await;
    }
    ready.notify();
}

async fn display(file: PathBuf) {
    loop {
        println!("reading: {}", std::fs::read_to_string(&file).unwrap_or_default().trim());
        sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let [probed, shown] = [(); 2].map(|()| folder.path().join("reading"));
    let sensor = Command::shell(SENSOR).current_dir(folder.path()).probe(Task::new(|ready| wait_for(probed, ready)));

    let station = Supervisor::new("station")
        .strategy(Strategy::RestForOne)
        .intensity(5, Duration::from_secs(10))
        .child(Child::new("sensor", PROCESSES, sensor))
        .child(Child::task("display", || display(shown)))
        .prepare(Drivers::new().bind(PROCESSES, Processes::new()))?;

    let mut steps = station.steps();
    let narrator = tokio::spawn(async move {
        while let Some(Ok(step)) = steps.next().await {
            println!("{step}");
        }
    });
    station.start().until(tokio::signal::ctrl_c()).await?;
    Ok(narrator.await?)
}

//! Mirrors beside wget, and backups beside the rsync that they run. Each time is the whole command's, with a daemon up.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::peers::{Bench, command, run};
use crate::report::{Report, Target, medians, seconds};

/// Debian's `sqlite3-doc`.
const SITE: &str = "/usr/share/doc/sqlite3";
/// The site has broken links.
const WGET_SAW_ERRORS: i32 = 8;
/// Of the site, for a tree to back up.
const COPIES: usize = 20;
const ROUNDS: usize = 7;

pub fn mirrors(bench: &Bench, report: &mut Report) -> Result<()> {
    let (zzz, folder) = (bench.zzz()?, bench.folder()?);
    let nginx = Nginx::start(folder.path())?;
    let ours = |to: &str| timed(|| run(zzz.command(&["mirror-site", &nginx.url, "--to", to]).current_dir(&folder)));
    let theirs = |to: &str| {
        // Told that the first page has not changed, it would look no further. The flag changes nothing in a first run.
        let mut wget =
            command("/usr/bin/wget", &["-q", "--mirror", "-p", "--no-if-modified-since", "-P", to, &nginx.url]);
        timed(|| {
            let status = wget.current_dir(&folder).status()?;
            ensure!(status.success() || status.code() == Some(WGET_SAW_ERRORS), "wget: {status}");
            Ok(())
        })
    };
    let [first, by_wget] = medians(ROUNDS, [&mut numbered("ours", ours), &mut numbered("theirs", theirs)])?;
    report.ratio("Mirroring a site", " ms", first, ("wget", by_wget), Target::AtMost(1.0));
    let [again, by_wget] = medians(ROUNDS, [&mut || ours("ours-1"), &mut || theirs("theirs-1")])?;
    report.ratio("The same, when nothing has changed", " ms", again, ("wget", by_wget), Target::AtMost(1.0));
    Ok(())
}

pub fn backups(bench: &Bench, report: &mut Report) -> Result<()> {
    let (zzz, folder) = (bench.zzz()?, bench.folder()?);
    let shell = |script: &str| run(command("/bin/sh", &["-ec", script]).current_dir(&folder));
    shell(&format!("mkdir source; for n in $(seq {COPIES}); do cp -a {SITE} source/$n; done"))?;
    let ours = |to: &str| timed(|| run(zzz.command(&["backup", "--from", "source", "--to", to]).current_dir(&folder)));
    let rsync = |more: &str| timed(|| shell(&format!("rsync -aHAXS --numeric-ids source/ {more}; sync -f .")));

    let [first, bare] = medians(ROUNDS, [&mut numbered("ours", ours), &mut numbered("bare", rsync)])?;
    report.ratio("A first backup", " ms", first, ("rsync and a sync", bare), Target::AtMost(1.1));
    let mut linked = numbered("linked", |to| rsync(&format!("--link-dest=../bare-1 {to}")));
    let [again, bare] = medians(ROUNDS, [&mut || ours("ours-1"), &mut linked])?;
    report.ratio("The next, when nothing has changed", " ms", again, ("rsync and a sync", bare), Target::AtMost(1.1));
    Ok(())
}

/// In milliseconds. Neither side pays for what the other has left unsynced.
fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    run(&mut command("/bin/sync", &[]))?;
    seconds(work).map(|time| time * 1e3)
}

/// Each round gets a new folder, since ext4 is slow to make files where it has just deleted many.
fn numbered(name: &str, measure: impl Fn(&str) -> Result<f64>) -> impl FnMut() -> Result<f64> {
    let mut round = 0;
    move || {
        round += 1;
        measure(&format!("{name}-{round}"))
    }
}

struct Nginx {
    process: Child,
    url: String,
}

impl Nginx {
    fn start(folder: &Path) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let spools = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path spool;"));
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ {} include /etc/nginx/mime.types; access_log off; sendfile on; log_not_found off;
                     server {{ listen {address}; root {SITE}; }} }}",
            spools.concat()
        );
        fs::write(folder.join("nginx.conf"), settings)?;
        let mut nginx = command("/usr/sbin/nginx", &["-p", ".", "-e", "nginx.log", "-c", "nginx.conf"]);
        let nginx = Self { process: nginx.current_dir(folder).spawn()?, url: format!("http://{address}/") };
        let began = Instant::now();
        while TcpStream::connect(address).is_err() {
            ensure!(began.elapsed() < Duration::from_secs(10), "nginx does not answer");
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(nginx)
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

//! A shell where the snapshots are, here or over ssh, so that both are looked after by the same commands.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use zzz_core::bytes::Bytes;
use zzz_core::routine::Remote;
use zzz_store::durable::unique_name;

use crate::attempt::lasting;

/// Nobody is there to type a password, or to notice a dead link.
const USUAL_SSH: &str = "ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=30";

pub struct Shell {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Ends each answer.
    mark: String,
}

/// The command line that leads to a host, less the host.
pub fn ssh(given: Option<&str>, remote: &Remote) -> String {
    let command = given.map(String::from).or_else(|| std::env::var("RSYNC_RSH").ok()).unwrap_or(USUAL_SSH.into());
    remote.port.into_iter().fold(command, |command, port| format!("{command} -p {port}"))
}

/// Within single quotes, every byte but the quote stands for itself.
pub fn quoted(word: &[u8]) -> Vec<u8> {
    [b"'", &word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..])[..], b"'"].concat()
}

impl Shell {
    pub fn open(remote: Option<&Remote>, given_ssh: Option<&str>) -> Result<Self> {
        let mut words = match remote {
            None => vec!["/bin/sh".into()],
            Some(remote) => {
                let ssh =
                    shlex::split(&ssh(given_ssh, remote)).ok_or_else(|| lasting("a quote in `:ssh` is not closed"))?;
                [ssh, vec![remote.host.replace(['[', ']'], ""), "sh".into()]].concat()
            }
        };
        let program = words.remove(0);
        let process = Command::new(&program).args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.map_err(|why| lasting(format_args!("cannot run {program}: {why}")))?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).context("it has no pipes")?;
        let mut shell = Self { process, input, output: BufReader::new(output), mark: unique_name()? };
        shell.run("unset CDPATH; export LC_ALL=C", &[])?;
        Ok(shell)
    }

    /// Whether it has succeeded, and all that it has printed. `arguments` are its `$1` and so on.
    fn attempt(&mut self, script: &str, arguments: &[&[u8]]) -> Result<(bool, Vec<u8>)> {
        let mut request = b"set --".to_vec();
        arguments.iter().for_each(|word| request.extend(b" ".iter().chain(&quoted(word))));
        write!(request, "; {{ {script}\n}} </dev/null 2>&1; printf '\\n%s %s\\n' {} $?\n", self.mark)?;
        let (mut printed, mut is_open) = (Vec::new(), self.input.write_all(&request).is_ok());
        while is_open {
            let start = printed.len();
            is_open = self.output.read_until(b'\n', &mut printed)? > 0;
            if let Some(status) = printed[start..].strip_prefix(self.mark.as_bytes()) {
                let has_succeeded = status == b" 0\n";
                printed.truncate(start.saturating_sub(1));
                return Ok((has_succeeded, printed));
            }
        }
        bail!("its shell ended with {} {}", self.process.wait()?, Bytes::from(printed.trim_ascii()))
    }

    pub fn holds(&mut self, test: &str, arguments: &[&[u8]]) -> Result<bool> {
        Ok(self.attempt(test, arguments)?.0)
    }

    pub fn run(&mut self, script: &str, arguments: &[&[u8]]) -> Result<String> {
        self.run_for_bytes(script, arguments).map(|printed| String::from_utf8_lossy(&printed).into())
    }

    pub fn run_for_bytes(&mut self, script: &str, arguments: &[&[u8]]) -> Result<Vec<u8>> {
        match self.attempt(script, arguments)? {
            (true, printed) => Ok(printed),
            (false, printed) => bail!("{:.500}", Bytes::from(printed.trim_ascii()).to_string()),
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.input.write_all(b"exit\n");
        let _ = self.process.wait();
    }
}

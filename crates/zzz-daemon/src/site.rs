//! Where the daemon is, and with that the programs and probes that a keeper is to run for a definition.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::geteuid;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::monitor::{DEFAULT_PROBE_TIMEOUT, Probe};
use zzz_core::surroundings::{self, Inheritance};
use zzz_process as process;
use zzz_process::fence::Fence;
use zzz_process::service::{self, Target};
use zzz_store::home::{ConfigFile, Home};

use crate::cluster::Warrant;
use crate::keeper_words::{keeper_check, priority};

#[derive(Clone)]
pub struct Site {
    pub home: Home,
    /// This program, for them to call.
    pub program: PathBuf,
    pub config_file: Option<ConfigFile>,
}

/// The variables that zzz itself sets for one attempt.
pub type Told<'a> = [(&'a str, Bytes)];

impl Site {
    pub fn is_own_user(&self, job: &Definition) -> bool {
        job.user
            .as_deref()
            .is_none_or(|user| matches!(user.split(':').next(), Some("root" | "0")) || !geteuid().is_root())
    }

    pub fn fence(&self, warrant: Option<Warrant>) -> Option<Fence> {
        warrant.map(|warrant| Fence { file: self.home.lease(), term: warrant.term })
    }

    pub fn oversight(&self, job: &Definition, inheritance: &Inheritance, told: &Told<'_>) -> process::Oversight {
        let health =
            job.checks.health.as_ref().map(|it| (self.probe(it.probe.clone(), job, inheritance, told), it.interval));
        process::Oversight { checks: job.checks.all().map(keeper_check).collect(), health, service: None, fence: None }
    }

    pub fn probe(&self, probe: Probe, job: &Definition, inheritance: &Inheritance, told: &Told<'_>) -> service::Probe {
        let (timeout, target) = match probe {
            Probe::Port(port, timeout) => (timeout, Target::Port(port)),
            Probe::Job(own) => {
                let (timeout, ok_exits) = (own.timeout, own.policy.ok_exit.clone());
                (timeout, Target::Program(Box::new(self.program(own.beside(job), inheritance, told)), ok_exits))
            }
        };
        service::Probe { target, timeout: timeout.unwrap_or(DEFAULT_PROBE_TIMEOUT) }
    }

    pub fn program(&self, definition: Definition, inheritance: &Inheritance, told: &Told<'_>) -> process::Program {
        let cwd = definition.cwd.unwrap_or_else(|| "/".into());
        let mut env = Vec::with_capacity(512);
        for (name, value) in &definition.env {
            match value {
                Some(value) => set(&mut env, name, value),
                None => env.extend(name.iter().chain(b"\0")),
            }
        }
        set(&mut env, b"PWD", &cwd);
        set(&mut env, surroundings::CWD.as_bytes(), &cwd);
        set(&mut env, b"ZZZ", self.program.as_os_str().as_bytes());
        set(&mut env, b"ZZZ_HOME", self.home.root().as_os_str().as_bytes());
        told.iter().for_each(|(name, value)| set(&mut env, name.as_bytes(), value));
        process::Program {
            argv: definition.command.argv().into_iter().map(|word| word.0.into()).collect(),
            inherited_env: inheritance.env.clone().into(),
            env_files: definition.env_files.into_iter().map(|file| file.0.into()).collect(),
            env: env.into(),
            cwd: cwd.0.into(),
            stdin: definition.stdin.unwrap_or_default().0.into(),
            umask: definition.umask.unwrap_or(inheritance.umask),
            open_files: inheritance.open_files,
            priority: priority(definition.nice, definition.io_class),
            user: definition.user.as_deref().map(String::from),
            door: None,
        }
    }
}

fn set(env: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    [name, b"=", value, b"\0"].into_iter().for_each(|part| env.extend(part));
}

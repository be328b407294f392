//! What a job takes from the process that added it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bytes::Bytes;
use crate::object::Object;

/// Names the variables that hold a job's units.
pub const RESOURCES: &str = "ZZZ_RESOURCES";

/// Has the directory that a command was started in.
pub const CWD: &str = "ZZZ_CWD";

/// In a cluster, has a number that is higher in each later start.
pub const FENCE: &str = "ZZZ_FENCE";

/// A job that is added from inside another does not inherit these, nor that one's units.
const OF_ONE_JOB: [&str; 26] = [
    "ZZZ_JOB=",
    "ZZZ_JOB_DIR=",
    "ZZZ_CWD=",
    "ZZZ_FENCE=",
    "ZZZ_DEPOSIT=",
    "ZZZ_STEP=",
    "ZZZ_FILES=",
    "ZZZ_ROLLBACK_DIR=",
    "ZZZ_ATTEMPT=",
    "ZZZ_CAUSE=",
    "ZZZ_CAUSE_STATE=",
    "ZZZ_SCHEDULE=",
    "ZZZ_SCHEDULED_AT=",
    "ZZZ_HOOK=",
    "ZZZ_EVENT=",
    "ZZZ_VIA=",
    "ZZZ_UID=",
    "ZZZ_SERVICE=",
    "ZZZ_INSTANCE=",
    "ZZZ_REASON=",
    "ZZZ_NOTIFY=",
    "ZZZ_RESOURCES=",
    "ZZZ_ROUTINE=",
    "NOTIFY_SOCKET=",
    "WATCHDOG_USEC=",
    "WATCHDOG_PID=",
];

/// What a job inherits.
// It may hold secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Surroundings {
    /// Each as `NAME=value`.
    pub env: Vec<Bytes>,
    #[serde(default = "usual_umask")]
    pub umask: u32,
    /// The soft limit on open files.
    #[serde(default = "usual_open_files")]
    pub open_files: u64,
}

fn usual_umask() -> u32 {
    0o022
}

fn usual_open_files() -> u64 {
    1024
}

impl Surroundings {
    pub fn usual(env: Vec<Bytes>) -> Self {
        Self { env, umask: usual_umask(), open_files: usual_open_files() }
    }

    /// None if a variable holds a NUL.
    pub fn to_object(&self) -> Option<Object> {
        let mut bytes = Vec::with_capacity(self.env.iter().map(|variable| variable.len() + 1).sum());
        let resources = self.env.iter().find_map(|variable| value_if(variable, RESOURCES.as_bytes()));
        let is_own = |variable: &&Bytes| {
            let mut resources = resources.into_iter().flat_map(|names| names.split(|&byte| byte == b' '));
            // The first byte settles nearly all, and each `add` goes through the whole environment.
            OF_ONE_JOB
                .iter()
                .any(|name| variable.first() == name.as_bytes().first() && variable.starts_with(name.as_bytes()))
                || resources.any(|name| value_if(variable, name).is_some())
        };
        for variable in self.env.iter().filter(|variable| !is_own(variable)) {
            if variable.contains(&0) {
                return None;
            }
            bytes.extend_from_slice(variable);
            bytes.push(0);
        }
        Some(Inheritance { env: bytes, umask: self.umask, open_files: self.open_files }.to_object())
    }
}

fn value_if<'a>(variable: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    variable.strip_prefix(name)?.strip_prefix(b"=")
}

/// Stored [`Surroundings`], in the form that a process is started from.
pub struct Inheritance {
    /// Each variable is `NAME=value` and a NUL.
    pub env: Vec<u8>,
    pub umask: u32,
    pub open_files: u64,
}

impl Inheritance {
    /// The umask, the limit and each variable, every one ended by a NUL.
    pub fn to_object(&self) -> Object {
        Object::new([format!("{:o}\0{}\0", self.umask & 0o777, self.open_files).as_bytes(), &self.env].concat())
    }

    pub fn variables(&self) -> impl Iterator<Item = &[u8]> {
        self.env.split(|&byte| byte == 0).filter(|variable| !variable.is_empty())
    }

    pub fn from_object(object: &Object) -> Option<Self> {
        let mut fields = object.bytes().splitn(3, |&byte| byte == 0);
        let umask = u32::from_str_radix(str::from_utf8(fields.next()?).ok()?, 8).ok()?;
        let open_files = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        Some(Self { env: fields.next()?.to_vec(), umask, open_files })
    }
}

//! `zzz service` and `zzz tree`.

use std::collections::HashMap;
use std::io;
use std::process::ExitCode;

use anyhow::{Result, bail};
use console::Style;
use jiff::Timestamp;
use zzz_api::brief::{self, between};
use zzz_api::options;
use zzz_api::reply::{Outcome, Service};
use zzz_api::request::{ServicePriority, ServiceQuery, ServiceSignal};
use zzz_core::definition::DEFAULT_GRACE;
use zzz_core::monitor::IoClass;
use zzz_core::name::Name;
use zzz_core::signal::Signal;
use zzz_core::units::{About, Exactly};
use zzz_core::words::joined;
use zzz_service::{Hand, State};

use super::exit_code;
use crate::table::{self, Column};
use crate::terminal::{self, Out, remark};
use crate::{Usage, connect};

const TREE: [Column; 6] = [
    Column::elastic("NAME"),
    Column::text("STATE"),
    Column::number("PID"),
    Column::number("UPTIME"),
    Column::number("RESTARTS"),
    Column::elastic("LAST EXIT"),
];
const NO_SERVICES: &str = "no service is declared; `zzz apply FILE` declares some";

#[derive(clap::Args)]
pub struct Names {
    /// A service, one of its instances, a supervisor, or a label
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
}

#[derive(clap::Args)]
pub struct Start {
    #[command(flatten)]
    names: Names,

    /// Do not wait for it to be ready
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Args)]
pub struct Listing {
    /// Only these, and what is under them
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// One JSON object for each service and supervisor
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the services under their supervisors, as `zzz tree` does
    #[command(alias = "list", after_help = "Example:\n  zzz service ls")]
    Ls(Listing),

    /// Show all about it: its command, its directory and its options
    #[command(after_help = "Example:\n  zzz service show web")]
    Show {
        #[command(flatten)]
        names: Names,

        /// One JSON object for each service and supervisor
        #[arg(long)]
        json: bool,
    },

    /// Start it if it is down, and return once it is ready
    #[command(after_help = "Example:\n  zzz service start web")]
    Start(Start),

    /// Stop it until it is started by hand, and return once its processes are gone
    #[command(after_help = "Example:\n  zzz service stop web")]
    Stop(Names),

    /// Stop it and start it, and return once it is ready
    #[command(after_help = "Example:\n  zzz service restart web")]
    Restart(Start),

    /// Send its main process a signal
    #[command(
        override_usage = "zzz service signal NAME… SIGNAL",
        after_help = "Example:\n  zzz service signal web HUP"
    )]
    Signal {
        /// The services, and then a signal such as HUP
        #[arg(value_name = "NAME", required = true, num_args = 2..)]
        words: Vec<String>,
    },

    /// Change the nice value or the I/O class of its processes, until it is next started
    #[command(after_help = "Example:\n  zzz service renice indexer --nice 19 --io-class idle")]
    Renice {
        #[command(flatten)]
        names: Names,

        /// From -20 to 19
        #[arg(long, value_name = "N", allow_negative_numbers = true, required_unless_present = "io_class")]
        nice: Option<i32>,

        /// idle, best-effort or realtime
        #[arg(long, value_name = "CLASS")]
        io_class: Option<IoClass>,
    },

    /// Say how it stands, and exit 0 only if it is ready and healthy; starts no daemon
    #[command(after_help = "Example:\n  HEALTHCHECK CMD [\"zzz\", \"service\", \"status\"]")]
    Status(Listing),

    #[command(hide = true)]
    Rm(Names),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Ls(listing) => listing.tree(),
            Self::Show { names: Names { names }, json: true } => Listing { names, json: true }.tree(),
            Self::Show { names: Names { names }, json: false } => {
                let mut out = Out::new();
                for (number, service) in connect::client()?.services(&ServiceQuery::of(names))?.iter().enumerate() {
                    if number > 0 {
                        out.line("")?;
                    }
                    describe(&mut out, service)?;
                }
                out.finish()
            }
            Self::Rm(Names { names }) => {
                let services = connect::client()?.services(&ServiceQuery::of(names))?;
                let Service { name, source, .. } = services.first().ok_or_else(|| anyhow::anyhow!(NO_SERVICES))?;
                bail!("{name} is declared in {source}; take it out of there, and `zzz apply` that again");
            }
            Self::Start(start) => start.run(Hand::Start),
            Self::Restart(start) => start.run(Hand::Restart),
            Self::Stop(Names { names }) => {
                connect::client()?.ask_services(Hand::Stop, names.clone())?;
                remark(format_args!("stopped {}", joined(names, ", ")));
                Ok(ExitCode::SUCCESS)
            }
            Self::Signal { words } => signal(words),
            Self::Renice { names: Names { names }, nice, io_class } => {
                let changed = connect::client()?.renice_services(&ServicePriority { names, nice, io_class })?;
                remark(format_args!("reniced {}", joined(changed, ", ")));
                Ok(ExitCode::SUCCESS)
            }
            Self::Status(listing) => listing.status(),
        }
    }
}

impl Start {
    fn run(self, hand: Hand) -> Result<ExitCode> {
        let (client, names) = (connect::client()?, self.names.names);
        client.ask_services(hand, names.clone())?;
        if self.no_wait {
            return Ok(ExitCode::SUCCESS);
        }
        let services = client.services(&ServiceQuery::once_ready(names.clone()))?;
        let are_ok = all_are_ok(&services);
        if let Some(singleton) = services.iter().find(|service| are_ok && service.state == State::Waiting) {
            remark(format_args!("{}: {}", singleton.name, singleton.why));
        } else if are_ok {
            remark(format_args!("{hand}ed {}", joined(names, ", ")));
        }
        Ok(exit_code(are_ok))
    }
}

/// After a start. Says why not, if they are not.
pub fn all_are_ok(services: &[Service]) -> bool {
    let mut unwell = services.iter().filter(|service| !service.ok && service.state != State::Finished).peekable();
    let are_ok = unwell.peek().is_none();
    unwell.for_each(|service| remark(format_args!("{}: {}", service.name, service.why)));
    are_ok
}

fn signal(mut names: Vec<String>) -> Result<ExitCode> {
    // `kill` has the signal first.
    let place = [names.len() - 1, 0].into_iter().find(|&place| names[place].parse::<Signal>().is_ok());
    let signal = names.remove(place.unwrap_or(names.len() - 1));
    let number = signal.parse::<Signal>().map_err(Usage)?;
    let sent = connect::client()?.signal_services(&ServiceSignal { names, signal })?;
    remark(format_args!("sent {number} to {}", joined(sent, ", ")));
    Ok(ExitCode::SUCCESS)
}

impl Listing {
    fn status(self) -> Result<ExitCode> {
        let Some(services) = connect::client()?.services_if_running(&ServiceQuery::of(self.names))? else {
            bail!("the daemon is not running, so nothing is known to be ready; `zzz daemon start` starts it");
        };
        let (mut out, width) = (Out::new(), services.iter().map(|service| service.name.chars().count()).max());
        let width = width.ok_or_else(|| anyhow::anyhow!(NO_SERVICES))?;
        for service in &services {
            let pid = service.pid.map(|pid| format!("; its pid is {pid}")).unwrap_or_default();
            let progress = service.progress.as_ref().map(|text| format!("; it says: {text}")).unwrap_or_default();
            match self.json {
                true => out.json(service)?,
                false => out.line(format_args!(
                    "{:width$}  {}{pid}{progress}",
                    service.name,
                    style(service).apply_to(&service.why)
                ))?,
            }
        }
        out.flush()?;
        Ok(exit_code(services.iter().all(|service| service.ok)))
    }

    pub fn tree(self) -> Result<ExitCode> {
        let services = connect::client()?.services(&ServiceQuery::of(self.names))?;
        let mut out = Out::new();
        match self.json {
            true => out.json_lines(&services)?,
            false if services.is_empty() => remark(NO_SERVICES),
            false => {
                table::print(&mut out, &TREE, services.iter().zip(outline(&services)).map(row))?;
            }
        }
        out.finish()
    }
}

fn describe(out: &mut Out, service: &Service) -> io::Result<()> {
    let kind = if service.argv.is_some() { "service" } else { "supervisor" };
    let title = console::style(format!("{kind} {}", service.path)).bold();
    out.line(format_args!("{title}: {}", style(service).apply_to(service.state)))?;
    out.field("why", Some(service.why.clone()))?;
    out.field("command", service.argv.as_ref().map(|argv| brief::command(argv, None)))?;
    out.field("cwd", service.cwd.as_ref().map(ToString::to_string))?;
    out.field("labels", Some(joined(&service.labels, ", ")))?;
    for (option, value) in options::listed(&service.options) {
        out.field(&option, Some(value))?;
    }
    for (option, usual) in [("user", "the daemon's".into()), ("grace", Exactly(DEFAULT_GRACE).to_string())] {
        out.field(option, (service.argv.is_some() && !service.options.contains_key(option)).then_some(usual))?;
    }
    out.field("declared in", Some(service.source.to_string()))?;
    out.field("pid", service.pid.map(|pid| pid.to_string()))?;
    out.field("progress", service.progress.clone())?;
    out.field("log", service.dir.as_ref().map(|dir| format!("`zzz log {}`, in {dir}", service.name)))
}

/// Each name, behind the lines that lead to it; for a pipe, its path.
fn outline(services: &[Service]) -> Vec<String> {
    if !terminal::is_stdout() {
        return services.iter().map(|service| service.path.clone()).collect();
    }
    let last_children: HashMap<_, _> = services.iter().filter_map(|it| Some((it.parent.as_ref()?, &it.name))).collect();
    let mut stems: HashMap<&Name, String> = HashMap::new();
    let mut labels = Vec::new();
    for Service { name, parent, .. } in services {
        let (branch, stem) =
            match parent.as_ref().and_then(|parent| Some((stems.get(parent)?, last_children[parent] == name))) {
                Some((stem, true)) => (format!("{stem}└─ "), format!("{stem}   ")),
                Some((stem, false)) => (format!("{stem}├─ "), format!("{stem}│  ")),
                None => Default::default(),
            };
        labels.push(format!("{branch}{name}"));
        stems.insert(name, stem);
    }
    labels
}

fn row((service, label): (&Service, String)) -> [String; 6] {
    let now = Timestamp::now();
    let is_up = service.pid.is_some() || service.state == State::Running;
    let last = service.last.as_ref().map(|last| {
        let how = match (last.outcome, last.exit_code, last.signal) {
            (Outcome::Exited, Some(code), _) => format!("exit {code}"),
            (Outcome::Exited, _, Some(signal)) => format!("signal {}", Signal(signal)),
            (Outcome::Stopped, ..) => "stopped".into(),
            _ => last.detail.clone(),
        };
        format!("{how}, {} ago", About(between(last.ended, now)))
    });
    let state = if service.ready && !service.healthy { "unhealthy" } else { service.state.word() };
    [
        label,
        style(service).apply_to(state).to_string(),
        service.pid.map(|pid| pid.to_string()).unwrap_or_default(),
        service.since.filter(|_| is_up).map(|since| About(between(since, now)).to_string()).unwrap_or_default(),
        service.restarts.to_string(),
        last.unwrap_or_default(),
    ]
}

fn style(service: &Service) -> Style {
    match service.state {
        _ if service.healthy => Style::new().green(),
        State::Running | State::BackingOff | State::Failed => Style::new().red(),
        State::Waiting | State::Starting | State::Stopping => Style::new().yellow(),
        State::Stopped | State::Finished => Style::new().dim(),
    }
}

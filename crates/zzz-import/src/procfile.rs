//! Procfiles: a name and a shell command on each line, a `.env` beside them, and a `PORT` for each process.

use std::collections::HashSet;

use zzz_core::bytes::Bytes;
use zzz_core::declaration::MAX_SERVICES;
use zzz_sexp::Sexp;

use crate::translation::{Draft, Item, Place, Translation};
use crate::{Host, Input, Purpose};

/// As foreman and honcho have them.
const FIRST_PORT: u32 = 5000;
const PORT_STEP: u32 = 100;
/// It runs once, before the others.
const RELEASE: &str = "release";

struct Process<'a> {
    name: &'a str,
    command: &'a str,
    place: Place,
    comments: Vec<String>,
}

pub fn procfile(input: &Input<'_>, host: &dyn Host) -> Translation {
    let mut translation = Translation::default();
    let processes = processes(input, &mut translation);
    let (top, env_file) = (Place { file: input.name.into(), line: 1 }, input.folder.join(".env"));
    let variables = host.env_file(&env_file).unwrap_or_else(|why| {
        translation.error(&top, format!("cannot use {}: {why}", env_file.display()));
        None
    });
    let in_file = variables.iter().flatten().rfind(|(name, _)| name == "PORT").map(|(_, port)| port.clone());
    let given = in_file.or_else(|| host.variable("PORT").filter(|_| input.purpose == Purpose::Up));
    let first_port =
        given.filter(|port| !port.is_empty()).map_or(Ok(FIRST_PORT), |port| port.parse::<u16>().map(u32::from));
    let first_port =
        first_port.inspect_err(|_| translation.error(&top, "PORT is set, but not to a port")).unwrap_or(FIRST_PORT);

    // The one that is given belongs to `web`, wherever that stands.
    let mut served: Vec<_> = processes.iter().map(|process| process.name).filter(|&name| name != RELEASE).collect();
    served.sort_by_key(|&name| name != "web");
    let has_release = served.len() < processes.len();
    let folder = match input.purpose {
        Purpose::Import(here) if here != input.folder => Some(input.folder),
        _ => None,
    };
    let path = |path: std::path::PathBuf| Sexp::string(Bytes::from(path));
    for Process { name, command, place, comments } in processes {
        let mut service =
            Draft::new("service", [Sexp::string(name), Sexp::list([Sexp::word("sh"), Sexp::string(command)])]);
        service.set("cwd", folder.map(|folder| path(folder.into())));
        service.set("env-file", variables.as_ref().map(|_| path(folder.map_or(".env".into(), |_| env_file.clone()))));
        match served.iter().position(|&other| other == name) {
            Some(number) => {
                service.set_env([("PORT", &*(first_port + PORT_STEP * number as u32).to_string())]);
                service.set("start-after", has_release.then(|| Sexp::string(RELEASE)));
            }
            None => {
                let options = [("ready", "exit"), ("restart", "temporary"), ("start-timeout", "infinity")];
                options.into_iter().for_each(|(option, value)| service.set(option, Sexp::word(value)));
            }
        }
        translation.add(Item { form: service.finish(), place, comments });
    }
    translation
}

fn processes<'a>(input: &Input<'a>, translation: &mut Translation) -> Vec<Process<'a>> {
    let (mut processes, mut names, mut comments) = (Vec::new(), HashSet::new(), Vec::new());
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    for (place, line) in translation.lines(input.name, input.text) {
        let line = line.trim_start();
        match line.split_once(':').map(|(name, command)| (name.trim_end(), command.trim_start())) {
            _ if line.is_empty() => {}
            _ if let Some(comment) = line.strip_prefix('#') => comments.push(comment.trim().to_owned()),
            _ if processes.len() == MAX_SERVICES => {
                translation.error(&place, format!("this is over the limit of {MAX_SERVICES} services"));
                break;
            }
            Some((name, "")) if is_name(name) => translation.error(&place, format!("{name} has no command")),
            Some((name, _)) if is_name(name) && !names.insert(name) => {
                translation.error(&place, format!("{name} is there twice"));
            }
            Some((name, command)) if is_name(name) => {
                processes.push(Process { name, command, place, comments: std::mem::take(&mut comments) });
            }
            _ => translation.error(&place, "expected a name, a colon and a command, as in `web: ./server`"),
        }
    }
    processes
}

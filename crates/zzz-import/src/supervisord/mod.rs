//! supervisord's files. Each process becomes a service at the top level, since under supervisord none shares
//! another's fate. `docs/supervisord.md` has the table of settings.

mod ini;
mod program;
mod scope;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use zzz_core::declaration::{MAX_SERVICES, MAX_SERVICES_IN_UNIT};
use zzz_core::words::joined;
use zzz_sexp::{MAX_BYTES, Sexp};

use crate::translation::{Draft, Item, Severity, Translation};
use crate::{Host, Input, Purpose};
use ini::{Ini, Section};
use scope::Scope;

const USUAL_PRIORITY: i64 = 999;

/// What `[supervisord]` passes on to every program.
#[derive(Default)]
struct Inherited {
    environment: BTreeMap<String, String>,
    user: Option<String>,
    umask: Option<Sexp>,
    directory: Option<String>,
}

impl Inherited {
    /// A relative path starts from supervisord's own directory.
    fn locate(&self, path: String) -> String {
        match &self.directory {
            Some(directory) if !path.starts_with(['/', '~']) => format!("{}/{path}", directory.trim_end_matches('/')),
            _ => path,
        }
    }
}

struct Group {
    name: String,
    priority: i64,
    /// Of the program in its list.
    position: i64,
}

struct Process<'a> {
    /// The priority of its group, and its position there. Lower starts first.
    rank: (i64, i64),
    group: String,
    name: String,
    service: Draft,
    section: &'a Section,
}

struct Reader<'a> {
    ini: &'a Ini,
    host: &'a dyn Host,
    translation: Translation,
    inherited: Inherited,
    purpose: Purpose<'a>,
}

pub fn supervisord(input: &Input<'_>, host: &dyn Host) -> Translation {
    let (mut ini, mut translation) = (Ini::default(), Translation::default());
    ini.read(input.name, input.text, input.folder, &mut translation);
    include(&mut ini, input, host, &mut translation);
    let mut reader = Reader { ini: &ini, host, translation, inherited: Inherited::default(), purpose: input.purpose };
    reader.read_inherited();
    let processes = reader.processes();
    reader.declare(processes);
    // After an error, a setting may be unused only because its program was not read to the end.
    if reader.translation.worst() < Some(Severity::Error) {
        reader.warn_of_the_rest();
    }
    reader.translation
}

fn include(ini: &mut Ini, input: &Input<'_>, host: &dyn Host, translation: &mut Translation) {
    let Some(section) = ini.section("include") else { return };
    let mut scope = Scope::new(ini, section, host, translation);
    let (patterns, place) = (scope.text("files").unwrap_or_default(), scope.place("files").clone());
    let (mut read, mut bytes) = (HashSet::new(), input.text.len());
    for pattern in patterns.split_whitespace() {
        let files =
            host.matching(input.folder, pattern).map_err(|why| translation.error(&place, format!("files: {why}")));
        if files.as_ref().is_ok_and(Vec::is_empty) {
            translation.warn(&place, format!("no file matches {pattern}"));
        }
        for file in files.into_iter().flatten().filter(|file| read.insert(file.clone())) {
            match host.read(&file).inspect(|text| bytes += text.len()) {
                Ok(_) if bytes > MAX_BYTES => {
                    return translation
                        .error(&place, format!("the files are over the limit of {} MiB", MAX_BYTES >> 20));
                }
                // A pattern such as `*.conf` matches the including file too.
                Ok(text) if text == input.text => {}
                Ok(text) => {
                    ini.read(&file.display().to_string(), &text, file.parent().unwrap_or(input.folder), translation);
                }
                Err(why) => translation.error(&place, why),
            }
        }
    }
}

/// Processes that differ only in their names become one service, with that many instances.
fn merge_if_alike(processes: &mut Vec<(String, Draft)>, program: &str, copies: u32) {
    let are_alike = processes.windows(2).all(|pair| pair[0].1 == pair[1].1);
    if are_alike && let [(name, service), _, ..] = &mut processes[..] {
        *name = program.into();
        service.set("instances", Sexp::word(copies));
        processes.truncate(1);
    }
}

impl<'a> Reader<'a> {
    fn scope(&mut self, section: &'a Section) -> Scope<'_> {
        let variables = self.inherited.environment.clone();
        Scope { variables, ..Scope::new(self.ini, section, self.host, &mut self.translation) }
    }

    fn sections(&self, kind: &'static str) -> impl Iterator<Item = (&'a str, &'a Section)> + use<'a> {
        self.ini
            .sections
            .iter()
            .filter_map(move |section| Some((section.name.strip_prefix(kind)?.strip_prefix(':')?, section)))
    }

    fn read_inherited(&mut self) {
        let Some(section) = self.ini.section("supervisord") else { return };
        let mut scope = self.scope(section);
        // It changes its directory and its umask only when it goes into the background.
        let is_in_background = scope.boolean("nodaemon") != Some(true);
        for name in ["directory", "umask"] {
            if !is_in_background && scope.setting(name).is_some() {
                scope.warn(name, "as under supervisord, it is not used with nodaemon");
            }
        }
        self.inherited = Inherited {
            environment: scope.environment().into_iter().collect(),
            user: scope.text("user"),
            umask: is_in_background.then(|| scope.get("umask", program::umask)).flatten(),
            directory: is_in_background.then(|| scope.text("directory")).flatten(),
        };
    }

    /// By the programs in them.
    fn groups(&mut self) -> HashMap<String, Group> {
        let mut groups = HashMap::new();
        for (name, section) in self.sections("group") {
            let mut scope = self.scope(section);
            let (priority, programs) = (scope.integer("priority").unwrap_or(USUAL_PRIORITY), scope.text("programs"));
            let listed = programs.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|it| !it.is_empty());
            for (position, program) in (0..).zip(listed) {
                let is_of = |kind| scope.ini.section(&format!("{kind}:{program}")).is_some();
                if !is_of("program") && !is_of("fcgi-program") {
                    scope.error("programs", format!("programs: there is no [program:{program}]"));
                } else if groups.insert(program.to_owned(), Group { name: name.into(), priority, position }).is_some() {
                    scope.error(
                        "programs",
                        format!("programs: {program} is in a group already, and can be in only one"),
                    );
                }
            }
        }
        groups
    }

    fn processes(&mut self) -> Vec<Process<'a>> {
        let (groups, mut all, mut count) = (self.groups(), Vec::new(), 0);
        for (program, section) in self.sections("program") {
            let Self { ini, host, translation, inherited, purpose } = self;
            let group = groups.get(program).map_or(program, |group| &group.name);
            let mut scope = Scope::new(ini, section, *host, translation);
            (scope.variables, scope.texts) =
                (inherited.environment.clone(), vec![("program_name", program), ("group_name", group)]);
            let rank = match (groups.get(program), scope.integer("priority")) {
                (None, priority) => (priority.unwrap_or(USUAL_PRIORITY), 0),
                (Some(group), own) => {
                    if own.is_some() {
                        scope.warn("priority", "as under supervisord, a group starts in the order of its list");
                    }
                    (group.priority, group.position)
                }
            };
            let (copies, first) = (scope.count("numprocs").unwrap_or(1), scope.integer("numprocs_start").unwrap_or(0));
            count += copies as usize;
            if count > MAX_SERVICES {
                scope.error("numprocs", format!("this is over the limit of {MAX_SERVICES} services"));
                break;
            }
            if copies > 1 && scope.setting("process_name").is_none_or(|name| !name.value.contains("%(process_num)")) {
                scope.error("numprocs", "numprocs: with several, process_name must hold %(process_num)");
                continue;
            }
            let mut own = Vec::new();
            for number in (first..).take(copies as usize) {
                scope.numbers = vec![("process_num", number), ("numprocs", copies.into())];
                own.extend(program::process(&mut scope, inherited, (program, group), *purpose));
            }
            if purpose.is_import() && copies as usize <= MAX_SERVICES_IN_UNIT {
                merge_if_alike(&mut own, program, copies);
            }
            for (name, mut service) in own {
                let labels = BTreeSet::from([program, group]).into_iter().filter(|&label| label != name);
                service.set_several("label", labels.map(Sexp::string).collect());
                all.push(Process { rank, group: group.into(), name, service, section });
            }
        }
        all
    }

    fn declare(&mut self, mut processes: Vec<Process<'_>>) {
        processes.sort_by(|a, b| (a.rank.0, &a.group, a.rank.1, &a.name).cmp(&(b.rank.0, &b.group, b.rank.1, &b.name)));
        let mut uses: HashMap<String, usize> = HashMap::new();
        processes.iter().for_each(|process| *uses.entry(process.name.clone()).or_default() += 1);
        let ranks: Vec<_> = processes.iter().map(|process| process.rank).collect();
        let mut steps_left = ranks.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let (mut names, mut described) = (HashSet::new(), HashSet::new());
        for (index, Process { rank, group, name, mut service, section }) in processes.into_iter().enumerate() {
            // Under supervisord a name need only be unique in its group, and may be a bare number.
            let name = if uses[&name] > 1 || name.bytes().all(|byte| byte.is_ascii_digit()) {
                format!("{group}:{name}")
            } else {
                name
            };
            if !names.insert(name.clone()) {
                self.translation.error(&section.place, format!("two processes have the name {name}"));
            }
            service.rename(&name);
            service.set("priority", (steps_left > 0).then(|| Sexp::word(steps_left)));
            steps_left -= usize::from(ranks.get(index + 1).is_some_and(|&next| next != rank));
            let comments = if described.insert(&section.name) { section.comments.clone() } else { Vec::new() };
            self.translation.add(Item { form: service.finish(), place: section.place.clone(), comments });
        }
    }

    fn warn_of_the_rest(&mut self) {
        for section in &self.ini.sections {
            let unused = || section.settings.iter().filter(|(_, setting)| !setting.is_used.get());
            let kind = section.name.split(':').next().unwrap_or_default();
            let instead = match kind {
                "include" => {
                    unused().for_each(|(name, it)| {
                        self.translation.warn(&it.place, format!("{name}: an included file cannot include others"));
                    });
                    continue;
                }
                "supervisord" | "program" | "group" | "default" if section.name != "program" => {
                    for (name, setting) in unused() {
                        self.translation
                            .warn(&setting.place, format!("{name} has no counterpart in zzz, and is left out"));
                    }
                    continue;
                }
                "unix_http_server" | "inet_http_server" | "supervisorctl" | "rpcinterface" => {
                    "; `zzz service` needs no set-up"
                }
                "eventlistener" => "; see `:on-failure` and `:essential`",
                "fcgi-program" => "; zzz opens no socket for a service",
                _ => "",
            };
            let names = Some(joined(unused().map(|(name, _)| name), ", ")).filter(|names| !names.is_empty());
            let names = names.map(|names| format!(" (with {names})")).unwrap_or_default();
            self.translation.warn(
                &section.place,
                format!("[{}]{names} has no counterpart in zzz, and is left out{instead}", section.name),
            );
        }
    }
}

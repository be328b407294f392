//! Reading one section's settings: expanded, typed, and with each mistake at its line.

use std::collections::BTreeMap;

use super::ini::{Ini, Section, Setting};
use super::words::{self, UNSET, Value};
use crate::Host;
use crate::translation::{Place, Severity, Translation};

pub struct Scope<'a> {
    pub ini: &'a Ini,
    pub section: &'a Section,
    pub host: &'a dyn Host,
    pub translation: &'a mut Translation,
    /// What `%(…)` can name, besides `here`, `host_node_name` and the variables.
    pub texts: Vec<(&'static str, &'a str)>,
    pub numbers: Vec<(&'static str, i64)>,
    /// Those that the file itself sets.
    pub variables: BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    pub fn new(ini: &'a Ini, section: &'a Section, host: &'a dyn Host, translation: &'a mut Translation) -> Self {
        Self { ini, section, host, translation, texts: Vec::new(), numbers: Vec::new(), variables: BTreeMap::new() }
    }

    /// Asking for one counts as using it.
    pub fn setting(&self, name: &str) -> Option<&'a Setting> {
        let setting = self.section.settings.get(name).or_else(|| self.ini.section("default")?.settings.get(name))?;
        setting.is_used.set(true);
        Some(setting)
    }

    pub fn place(&self, name: &str) -> &'a Place {
        self.setting(name).map_or(&self.section.place, |setting| &setting.place)
    }

    pub fn warn(&mut self, name: &str, message: &str) {
        self.translation.warn(self.place(name), format!("{name}: {message}"));
    }

    pub fn error(&mut self, name: &str, message: impl Into<String>) {
        self.translation.error(self.place(name), message);
    }

    /// `read` may be given [`UNSET`] marks.
    pub fn marked<T>(&mut self, name: &str, read: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let setting = self.setting(name)?;
        let value = self.expand(name, setting).and_then(|text| read(&text));
        value.map_err(|why| self.translation.error(&setting.place, format!("{name}: {why}"))).ok()
    }

    /// One that needs an unset variable counts as not given.
    pub fn get<T>(&mut self, name: &str, read: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let value = self.marked(name, |text| (!text.contains(UNSET)).then(|| read(text)).transpose())?;
        if value.is_none() {
            self.warn(name, "it is left out, as it needs a variable that is not set");
        }
        value
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        self.get(name, |text| Ok(text.to_owned())).filter(|text| !text.is_empty())
    }

    pub fn integer(&mut self, name: &str) -> Option<i64> {
        self.get(name, |text| text.parse::<i32>().map(i64::from).map_err(|_| format!("{text:?} is not a whole number")))
    }

    pub fn count(&mut self, name: &str) -> Option<u32> {
        let count =
            self.get(name, |text| text.parse().map_err(|_| format!("{text:?} is not a whole number, from 0 up")));
        count.map(|count: u64| count.try_into().unwrap_or(u32::MAX))
    }

    pub fn boolean(&mut self, name: &str) -> Option<bool> {
        self.get(name, boolean)
    }

    pub fn environment(&mut self) -> Vec<(String, String)> {
        self.marked("environment", words::variables).unwrap_or_default()
    }

    fn expand(&mut self, name: &str, setting: &Setting) -> Result<String, String> {
        let once = words::expand(setting.value.trim(), |name| self.look_up(name, setting))?;
        let is_expanded_twice =
            name.ends_with("_logfile") || name == "environment" && self.section.name == "supervisord";
        if !is_expanded_twice {
            return Ok(once);
        }
        let twice = words::expand(&once, |name| self.look_up(name, setting));
        twice.map_err(|_| "as under supervisord, it is expanded twice, so a percent sign is `%%%%`".into())
    }

    fn look_up(&mut self, name: &str, setting: &Setting) -> Result<Value, String> {
        if let Some(&(_, number)) = self.numbers.iter().find(|(known, _)| *known == name) {
            return Ok(Value::Number(number));
        }
        Ok(Value::Text(match name {
            "here" => setting.folder.display().to_string(),
            "host_node_name" => self.host.name(),
            _ if let Some(variable) = name.strip_prefix("ENV_") => self.variable(variable, &setting.place)?,
            _ if let Some(&(_, text)) = self.texts.iter().find(|(known, _)| *known == name) => text.into(),
            _ => return Err(format!("%({name}) is not known here; a variable is written %(ENV_NAME)s")),
        }))
    }

    /// Its value or, if it may yet be set where the service runs, its name between [`UNSET`] marks.
    fn variable(&mut self, name: &str, place: &Place) -> Result<String, String> {
        match self.variables.get(name).cloned().or_else(|| self.host.variable(name)) {
            Some(value) => Ok(value),
            None if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
                Err(format!("{name:?} is not a variable that is set"))
            }
            None => {
                self.translation.find(Severity::Lacking, place, format!("the variable {name} is not set"));
                Ok(format!("{UNSET}{name}{UNSET}"))
            }
        }
    }
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{text:?} is not true or false")),
    }
}

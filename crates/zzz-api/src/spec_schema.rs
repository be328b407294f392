//! The schemas of a job and a schedule in JSON, from the tables that the job language follows.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};
use zzz_core::bytes::Bytes;
use zzz_core::language::options::{JobOption, OPTIONS, Shape};
use zzz_core::language::{GROUP_OPTIONS, SCHEDULE_OPTIONS};
use zzz_core::routine::{Kind, Role};

use crate::{JobSpec, ScheduleSpec};

zzz_core::schema!(JobSpec, |generator| {
    let jobs = json!({ "type": "array", "items": generator.subschema_for::<JobSpec>() });
    let word = value(Shape::One, generator);
    let kinds = [
        ("argv", "A program and its arguments, with no shell", json!({ "type": "array", "items": word })),
        ("sh", "A shell command", word),
        ("seq", "Jobs to run one after another", jobs.clone()),
        ("par", "Jobs to run at once", jobs),
    ];
    let mut fields = Vec::from(kinds.map(|(name, help, schema)| field(name, help, schema)));
    for kind in Kind::ALL {
        let required: Vec<_> = kind.settings().iter().filter(|it| it.role != Role::Option).map(|it| it.name).collect();
        let settings = kind
            .settings()
            .iter()
            .map(|it| field(it.name, &meaning(it.name, it.help, it.shape), value(it.shape, generator)));
        let own = json!({ "type": "object", "properties": Map::from_iter(settings), "required": required, "additionalProperties": false });
        fields.push(field(kind.word(), "This routine, with its own options", own));
    }
    fields.extend(OPTIONS.iter().map(|it| field(it.name, &meaning(it.name, it.help, it.shape), option(it, generator))));
    fields.push(field("labels", "The same as `label`", value(Shape::Texts, generator)));
    fields.extend(GROUP_OPTIONS.map(|name| field(name, "For a `seq` or a `par`", value(Shape::One, generator))));
    let mut schema =
        object("One of `argv`, `sh`, `seq`, `par` or a routine, and any options. Null is the default.", fields);
    schema.insert("examples".into(), json!([{ "argv": ["./report", "12"], "retry": 3, "timeout": "1h" }]));
    schema
});

zzz_core::schema!(ScheduleSpec, |generator| {
    let mut fields = vec![
        field("name", "A name to know it by", json!({ "type": "string" })),
        field("when", "A cron expression, or an interval", json!({ "type": "string" })),
        field("job", "What it runs", generator.subschema_for::<JobSpec>().into()),
    ];
    let shape = |name| if name == "on-overdue" { Shape::Job } else { Shape::One };
    fields.extend(SCHEDULE_OPTIONS.map(|name| field(name, "As in the job language", value(shape(name), generator))));
    let mut schema = object("A job that is run again and again.", fields);
    schema.insert("required".into(), json!(["name", "when", "job"]));
    schema.insert("examples".into(), json!([{ "name": "nightly", "when": "30 2 * * *", "job": { "sh": "./report" } }]));
    schema
});

/// The command line's help, where JSON spells a thing otherwise.
fn meaning(name: &str, help: &str, shape: Shape) -> String {
    match (name, shape) {
        ("after", _) => format!("{help}. A list of ids, or of names in the same request"),
        ("backoff", _) => {
            r#"The pauses between attempts, as ["1s", 2, "5m"], which is the default; or one fixed pause"#.into()
        }
        ("env", _) => r#"Variables to set, as {"NAME": "value"}; null unsets one"#.into(),
        ("health", _) => {
            "A job, or a `port` or a `probe`, to try every 10s; three misses in a row stop the attempt".into()
        }
        ("needs", _) => format!(r#"{help}. A number, or a list such as ["GPU=2"]"#),
        ("stdin", _) => "The text that it reads on its stdin".into(),
        (_, Shape::Check) => format!(r#"{help}. With an action, it is a list: [LIMIT, "pause"]"#),
        (_, Shape::Job) => {
            help.replace("A shell command or a job form", "A job, or the text of one in the job language,")
        }
        _ => help.replace("; may be repeated", "; or a list of them"),
    }
}

fn object(description: &str, fields: Vec<(String, Value)>) -> Schema {
    let properties = Map::from_iter(fields);
    json_schema!({ "description": description, "type": "object", "properties": properties, "additionalProperties": false })
}

fn field(name: &str, help: &str, mut schema: Value) -> (String, Value) {
    schema["description"] = help.into();
    if let Some(only) = schema.get("type").filter(|kind| *kind == "array" || *kind == "object").cloned() {
        schema["type"] = json!([only, "null"]);
    }
    (name.replace('-', "_"), schema)
}

/// Which texts and numbers make sense is for the job language to say.
struct Word;

zzz_core::schema!(Word, |generator| json_schema!({
    "description": "A value of the job language. False is `#f`.",
    "anyOf": [{ "type": ["number", "boolean", "null"] }, generator.subschema_for::<Bytes>()],
}));

fn option(option: &JobOption, generator: &mut SchemaGenerator) -> Value {
    let (usual, word) = (value(option.shape, generator), value(Shape::One, generator));
    let form = |head: &str, subject: Value, options: &[&str]| {
        let fields = options.iter().map(|&name| (name.to_owned(), word.clone())).chain([(head.to_owned(), subject)]);
        json!({ "type": "object", "properties": Map::from_iter(fields), "required": [head], "additionalProperties": false })
    };
    match option.name {
        "attach" => {
            let file = json!({ "anyOf": [word, form("file", word.clone(), &["hash", "executable"])] });
            json!({ "anyOf": [word, { "type": "array", "items": file }] })
        }
        "health" => {
            let (job, options) = (generator.subschema_for::<JobSpec>(), ["interval", "timeout", "misses", "action"]);
            json!({ "anyOf": [usual, form("port", word.clone(), &options), form("probe", job.into(), &options)] })
        }
        _ => usual,
    }
}

fn value(shape: Shape, generator: &mut SchemaGenerator) -> Value {
    let (word, words) = (generator.subschema_for::<Word>(), generator.subschema_for::<Vec<Word>>());
    match shape {
        Shape::One | Shape::Flag => word.into(),
        Shape::Texts | Shape::Words | Shape::Check => json!({ "anyOf": [word, words] }),
        Shape::Variables => {
            let (object, pairs) =
                (json!({ "type": "object", "additionalProperties": word }), json!({ "type": "array", "items": words }));
            json!({ "anyOf": [object, pairs, { "type": "null" }] })
        }
        Shape::Job => {
            json!({ "anyOf": [generator.subschema_for::<JobSpec>(), { "type": ["string", "boolean", "null"] }] })
        }
    }
}

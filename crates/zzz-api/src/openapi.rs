//! The OpenAPI document, made from the table of routes and the wire types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::{Effect, Fault, MAX_TOKEN_BYTES, Reach, Route};

const INTRODUCTION: &str = "Every error is a `Fault`. A request with a field that the daemon does not know is refused; \
    answers may come to have more fields.";

/// Of the routes that are served within this reach.
pub fn document(reach: Reach) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let settings = settings.with_transform(RecursiveTransform(bound_integer));
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for &route in Route::ALL.iter().filter(|route| route.reach() <= reach) {
        let mut operation = Operation::new(route, &mut generator);
        route.describe(&mut operation);
        paths[route.path()][route.method().word()] = operation.finish();
    }
    let mut document = json!({
        "openapi": "3.1.0",
        "info": { "title": "zzz", "version": env!("CARGO_PKG_VERSION"), "description": INTRODUCTION },
        "paths": paths,
        "components": {
            "responses": { "Fault": { "description": "It was not done, unless perhaps it is `unanswered`", "content": json_of::<Fault>(&mut generator) } },
            "schemas": generator.take_definitions(true),
        },
    });
    if reach == Reach::Web {
        document["components"]["securitySchemes"] = json!({ "token": { "type": "http", "scheme": "bearer" } });
        document["security"] = json!([{ "token": [] }]);
    }
    document
}

/// Rust's widths mean nothing to other readers.
fn bound_integer(schema: &mut Schema) {
    let (least, most) = match schema.get("format").and_then(Value::as_str) {
        Some("uint8") => (0, u8::MAX.into()),
        Some("uint16") => (0, u16::MAX.into()),
        Some("int32") => (i32::MIN, i32::MAX as u64),
        Some("uint32") => (0, u32::MAX.into()),
        Some("uint" | "uint64") => (0, u64::MAX),
        _ => return,
    };
    schema.remove("format");
    schema.ensure_object().entry("minimum").or_insert(least.into());
    schema.ensure_object().entry("maximum").or_insert(most.into());
}

fn json_of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    json!({ "application/json": { "schema": generator.subschema_for::<T>() } })
}

pub(crate) struct Operation<'a> {
    route: Route,
    generator: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    fields: Value,
}

impl<'a> Operation<'a> {
    fn new(route: Route, generator: &'a mut SchemaGenerator) -> Self {
        let mut operation = Self { route, generator, parameters: Vec::new(), fields: json!({}) };
        if route.effect() == Effect::Changes {
            let key = format!(r"[!-~]([\t -~]{{0,{}}}[!-~])?", MAX_TOKEN_BYTES - 2);
            let meaning = "Within a day, a request to this route with the same key gets the first one's answer, and changes nothing.";
            operation.header("Idempotency-Key", meaning, &key);
        }
        operation
    }

    fn finish(mut self) -> Value {
        for class in ["4XX", "5XX"] {
            self.fields["responses"][class] = json!({ "$ref": "#/components/responses/Fault" });
        }
        self.fields["parameters"] = self.parameters.into();
        self.fields
    }

    fn header(&mut self, name: &str, description: &str, pattern: &str) {
        // HTTP drops the space around a value.
        let schema = json!({ "type": "string", "pattern": format!(r"^[ \t]*{pattern}[ \t]*$") });
        self.parameters.push(json!({ "name": name, "in": "header", "description": description, "schema": schema }));
    }

    fn answer(&mut self, description: &str, content: Value) {
        self.fields["responses"]["200"] = json!({ "description": description, "content": content });
    }

    pub fn introduce(&mut self, name: &str, text: &str) {
        self.fields["operationId"] = (name[..1].to_lowercase() + &name[1..]).into();
        self.fields["summary"] = text.split(". ").next().map(|first| first.trim().trim_end_matches('.')).into();
        self.fields["description"] = text.trim().into();
        self.fields["tags"] = json!([self.route.path().trim_start_matches("/v1").split('/').nth(1)]);
    }

    pub fn path<T: JsonSchema>(&mut self) {
        let (name, schema) = (self.route.path().split(['{', '}']).nth(1), self.generator.subschema_for::<T>());
        self.parameters.push(json!({ "name": name, "in": "path", "required": true, "schema": schema }));
    }

    pub fn query<T: JsonSchema>(&mut self) {
        let mut whole = T::json_schema(self.generator);
        self.generator.transforms_mut().for_each(|transform| transform.transform(&mut whole));
        for (name, schema) in whole.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let description = schema["description"].as_str().unwrap_or_default();
            let schema = without_null(schema.as_object().cloned().unwrap_or_default());
            self.parameters.push(json!({ "name": name, "in": "query", "description": description, "schema": schema }));
        }
    }

    pub fn body<T: JsonSchema>(&mut self) {
        let is_required = T::json_schema(self.generator).get("required").is_some();
        self.fields["requestBody"] = json!({ "required": is_required, "content": json_of::<T>(self.generator) });
    }

    pub fn json<T: JsonSchema>(&mut self) {
        let content = json_of::<T>(self.generator);
        self.answer("Done", content);
    }

    pub fn text<T: JsonSchema>(&mut self) {
        let schema = self.generator.subschema_for::<T>();
        self.answer("Done", json!({ "text/plain": { "schema": schema } }));
    }

    pub fn events<T: JsonSchema>(&mut self) {
        self.header("Last-Event-ID", "Go on after the event with this id. It overrides `after`.", "[0-9]{1,19}");
        let data = self.generator.subschema_for::<T>();
        let stream = json!({ "text/event-stream": { "x-event-data": data } });
        self.answer(
            "Server-sent events, each with JSON as its data. One named `fault` has a `Fault`, and is the last.",
            stream,
        );
    }
}

/// A query leaves out what it has no value for.
fn without_null(mut schema: Map<String, Value>) -> Value {
    schema.retain(|key, value| !value.is_null() && key != "description");
    if let Some(choices) = schema.get("anyOf") {
        return choices[0].clone();
    } else if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
        schema.insert("type".into(), first);
    }
    schema.into()
}

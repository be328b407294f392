//! The JSON Schemas of the types whose JSON does not follow from their fields.

use crate::bytes::Bytes;
use crate::handover::Waybill;
use crate::id::JobId;
use crate::load::Load;
use crate::name::{MAX_NAME_BYTES, Name, Tag};
use crate::resource::{MAX_RESOURCES, MAX_UNITS, Units};
use crate::selection::Target;

/// Gives a type the schema that follows it. That can use the `generator` to refer to others.
#[macro_export]
macro_rules! schema {
    ($type:ident, |$generator:pat_param| $schema:expr) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
    ($type:ident $json:tt) => {
        $crate::schema!($type, |_| schemars::json_schema!($json));
    };
}

const ONE_LINE: &str = r"^[^\x00-\x1f\x7f-\x9f]+$";

schema!(JobId { "description": "Never reused within a home.", "type": "integer", "minimum": 0, "maximum": JobId::MAX });

schema!(Tag {
    "description": "One line, of at most 255 bytes.",
    "type": "string", "minLength": 1, "maxLength": MAX_NAME_BYTES, "pattern": ONE_LINE,
});

schema!(Name {
    "description": "One line, of at most 255 bytes, that does not read as ids.",
    "type": "string", "minLength": 1, "maxLength": MAX_NAME_BYTES, "pattern": ONE_LINE,
    "not": { "pattern": "^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$" },
    "examples": ["default"],
});

schema!(Target, |generator| schemars::json_schema!({
    "description": "An id; a range such as `40-60`; or a name, which stands for the newest job that has it.",
    "anyOf": [generator.subschema_for::<JobId>(), generator.subschema_for::<Tag>()],
    "examples": [1],
}));

schema!(Bytes {
    "description": "A string, or base64 where the bytes are not UTF-8.",
    "anyOf": [
        { "type": "string" },
        {
            "type": "object", "required": ["base64"], "additionalProperties": false,
            "properties": { "base64": { "type": "string", "contentEncoding": "base64" } },
        },
    ],
});

schema!(Load { "type": "number", "minimum": 0, "maximum": 1_000_000 });

schema!(Waybill { "description": "Names one hand-over.", "type": "string", "pattern": "^[0-9a-f]{32}$" });

schema!(Units, |generator| schemars::json_schema!({
    "description": "Lists of values, by the variable that they are handed out in.",
    "type": "object",
    "maxProperties": MAX_RESOURCES,
    "propertyNames": generator.subschema_for::<Tag>(),
    "additionalProperties": { "type": "array", "maxItems": MAX_UNITS, "items": generator.subschema_for::<Tag>() },
}));

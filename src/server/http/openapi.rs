//! The OpenAPI document, put together from the types of the routes.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{Nothing, Operation, error::ErrorReply};

pub(super) struct Document {
    paths: Map<String, Value>,
    generator: SchemaGenerator,
}

impl Document {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { paths: Map::new(), generator: settings.into_generator() }
    }

    pub(super) fn describe<P: JsonSchema, Q: JsonSchema, B: JsonSchema, R: JsonSchema>(
        &mut self,
        Operation { method, path, summary }: &Operation,
    ) {
        let failed = json!({ "$ref": "#/components/responses/Error" });
        let parameters = [self.parameters::<P>("path"), self.parameters::<Q>("query")].concat();
        let mut operation = json!({
            "summary": summary,
            "parameters": parameters,
            "responses": {
                "200": { "description": "Done", "content": self.content::<R>() },
                "4XX": failed,
                "5XX": failed,
            },
        });
        if B::schema_id() != Nothing::schema_id() {
            let required = B::json_schema(&mut self.generator).get("required").is_some();
            operation["requestBody"] =
                json!({ "required": required, "content": self.content::<B>() });
        }
        self.paths.entry(*path).or_insert(json!({}))[method.as_str().to_lowercase()] = operation;
    }

    fn content<T: JsonSchema>(&mut self) -> Value {
        json!({ "application/json": { "schema": self.generator.subschema_for::<T>() } })
    }

    fn parameters<T: JsonSchema>(&mut self, place: &str) -> Vec<Value> {
        let object = T::json_schema(&mut self.generator).to_value();
        let required = object["required"].as_array().cloned().unwrap_or_default();
        let fields = object["properties"].as_object().cloned().unwrap_or_default();
        let parameter = |(name, mut schema): (String, Value)| {
            // A parameter can be left out, but it cannot be null.
            for choices in ["type", "enum", "anyOf"] {
                if let Some(choices) = schema.get_mut(choices).and_then(Value::as_array_mut) {
                    choices
                        .retain(|one| !(one.is_null() || one == "null" || one["type"] == "null"));
                }
            }
            let required = required.contains(&name.as_str().into());
            json!({ "name": name, "in": place, "required": required, "schema": schema })
        };
        fields.into_iter().map(parameter).collect()
    }

    pub(super) fn finish(mut self) -> Value {
        let error =
            json!({ "description": "Refused, or failed", "content": self.content::<ErrorReply>() });
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "lakefeed",
                "version": "2",
                "description": "The API of `lakefeed serve`. A server with a token requires it on every route.",
            },
            "security": [{}, { "token": [] }, { "tokenAsPassword": [] }],
            "paths": self.paths,
            "components": {
                "schemas": self.generator.take_definitions(true),
                "responses": { "Error": error },
                "securitySchemes": {
                    "token": { "type": "http", "scheme": "bearer" },
                    "tokenAsPassword": { "type": "http", "scheme": "basic" },
                },
            },
        })
    }
}

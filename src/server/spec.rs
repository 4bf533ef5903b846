//! The parts of the OpenAPI spec that no single handler owns.

use axum::http::Method;
use serde_json::{Value, json};
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use super::policy::{self, Need};
use super::problem::Problem;
use crate::engine::{ClusterResult, ClusterRow, DedupResult, DedupRow, LinkResult, LinkRow};

#[derive(OpenApi)]
#[openapi(
    info(title = "nearveil"),
    components(schemas(Problem, crate::audit::Audit, crate::audit::Tuning, DedupResult, DedupRow, LinkResult, LinkRow, ClusterResult, ClusterRow)),
    tags(
        (name = "collections", description = "A collection holds one kind of record in one privacy mode."),
        (name = "items", description = "Store, read and delete records."),
        (name = "search", description = "Find similar records."),
        (name = "matching", description = "Deduplicate, link and cluster whole collections."),
        (name = "comparison", description = "Compare two private sets under homomorphic encryption."),
        (name = "leakage", description = "What an attacker can still learn."),
        (name = "jobs", description = "Long work."),
        (name = "keys", description = "API keys, each with its scopes and collections."),
        (name = "server", description = "Health, limits and metrics."),
    )
)]
pub struct Outline;

/// Gives every operation the error reply, and the keys that it may need.
pub fn complete(spec: &mut openapi::OpenApi) {
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    spec.components.get_or_insert_default().add_security_scheme("api_key", scheme);
    let problem = ResponseBuilder::new()
        .description("An error.")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    let owner_key = ParameterBuilder::new()
        .name("Nearveil-Collection-Key")
        .parameter_in(ParameterIn::Header)
        .required(openapi::Required::False)
        .description(Some(
            "If `key_custody` is `owner`: the 64 digits that `nearveil keygen` writes.",
        ))
        .schema(Some(String::schema()))
        .build();
    for (path, item) in &mut spec.paths.paths {
        for (method, operation) in [
            (Method::GET, &mut item.get),
            (Method::PUT, &mut item.put),
            (Method::POST, &mut item.post),
            (Method::DELETE, &mut item.delete),
        ] {
            let Some(operation) = operation else { continue };
            operation.responses.responses.insert("default".into(), problem.clone().into());
            if ["{collection}", "/audit", "/jobs/"].iter().any(|it| path.contains(it)) {
                operation.parameters.get_or_insert_default().push(owner_key.clone().into());
            }
            let need = policy::need(&method, path);
            if need != Need::Nothing {
                let before =
                    operation.description.take().map(|text| text + "\n\n").unwrap_or_default();
                operation.description = Some(format!("{before}Needs {}.", need.in_words()));
                // A server with no key needs none, hence the empty alternative.
                let key = SecurityRequirement::new("api_key", [""; 0]);
                operation.security = Some(vec![key, SecurityRequirement::default()]);
            }
        }
    }
}

/// The spec as it is served. SDK generators make a class of each unnamed object and a union of each
/// nullable type, so shared objects get names here, and `Option` stands for absence alone.
pub fn for_generators(spec: &openapi::OpenApi) -> Value {
    let reference = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
    let mut spec = serde_json::to_value(spec).expect("the spec is JSON");
    let schemas = &mut spec["components"]["schemas"];
    for schema in schemas.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, property) in properties.into_iter().flatten() {
            // `epsilon_any_two` is absent in some modes, and null where there is no bound.
            if !required.contains(&json!(name)) && name != "epsilon_any_two" {
                drop_null(property);
            }
            match (name.as_str(), property["type"].as_str()) {
                ("payload", Some("object")) => *property = reference("Payload"),
                ("fields", Some("object")) => *property = reference("Fields"),
                _ => {}
            }
        }
    }
    schemas["Payload"] = json!({"type": "object", "additionalProperties": true,
        "description": "Any object of up to 1 MiB, to filter on and read back."});
    schemas["Fields"] = json!({"type": "object", "additionalProperties": {"type": "string"},
        "description": "A record's values by field name. Any may be left out."});
    let results = ["Audit", "Tuning", "DedupResult", "LinkResult", "ClusterResult"].map(reference);
    let result = &mut schemas["Job"]["properties"]["result"];
    *result = json!({"description": result["description"], "oneOf": results});
    let set_payload = &mut spec["paths"]["/v1/collections/{collection}/items/{id}/payload"]["put"];
    set_payload["requestBody"]["content"]["application/json"]["schema"] = reference("Payload");
    spec
}

fn drop_null(property: &mut Value) {
    let only_other = |key: &str, null: Value| match property[key].as_array()?.as_slice() {
        [other, last] if *last == null => Some(other.clone()),
        _ => None,
    };
    match (only_other("type", json!("null")), only_other("oneOf", json!({"type": "null"}))) {
        (Some(kind), _) => property["type"] = kind,
        (_, Some(reference)) => *property = reference,
        _ => {}
    }
}

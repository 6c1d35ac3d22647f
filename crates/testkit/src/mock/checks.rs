//! The rules that servers of every protocol apply.

use serde_json::Value;

pub(super) type Checked<T = ()> = Result<T, String>;

/// The names of `tools`, each of which `read` checks and turns into its name and its schema.
pub(super) fn tool_names(
    body: &Value,
    read: impl Fn(&Value) -> Checked<(String, Option<&Value>)>,
) -> Checked<Vec<String>> {
    let mut names = Vec::new();
    for tool in body.get("tools").map_or(Ok(&[][..]), |tools| filled_array(tools, "tools"))? {
        let (name, schema) = read(tool)?;
        require(!names.contains(&name), &format!("two tools are named `{name}`"))?;
        if let Some(schema) = schema {
            parameters(schema)
                .map_err(|reason| format!("invalid schema for `{name}`: {reason}"))?;
        }
        names.push(name);
    }
    Ok(names)
}

/// The media type and the base64 of an image, as a data URL.
pub(super) fn image(url: &str) -> Checked<String> {
    let parts = url.strip_prefix("data:image/").and_then(|rest| rest.split_once(";base64,"));
    let (kind, data) = parts.ok_or("an image must be a data URL in base64")?;
    let start = match kind {
        "png" => "iVBORw0KGg",
        "jpeg" => "/9j/",
        _ => return Err(format!("image/{kind} is an unsupported image type")),
    };
    require(data.starts_with(start), "the image does not match its media type")?;
    require(data.len() <= 5 << 20, "the image exceeds 5 MB")?;
    Ok(url.to_owned())
}

pub(super) fn tool_name(function: &Value) -> Checked<String> {
    let name = string(function, "name")?;
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    require(plain && (1..=64).contains(&name.len()), &format!("`{name}` is no valid tool name"))?;
    Ok(name.to_owned())
}

fn parameters(root: &Value) -> Checked {
    require(root["type"] == "object", "the top level must have the type `object`")?;
    for keyword in ["oneOf", "anyOf", "allOf", "enum", "not"] {
        require(root.get(keyword).is_none(), &format!("the top level cannot have `{keyword}`"))?;
    }
    schema(root)
}

fn schema(node: &Value) -> Checked {
    require(node.is_object() || node.is_boolean(), &format!("{node} is no schema"))?;
    let known = ["object", "array", "string", "number", "integer", "boolean", "null"];
    for kind in node.get("type").map_or(&[][..], one_or_many) {
        require(known.iter().any(|name| kind == name), &format!("{kind} is no type"))?;
        require(kind != "array" || node.get("items").is_some(), "an array needs `items`")?;
    }
    require(!node["items"].is_array(), "`items` must be one schema")?;
    require(!node["exclusiveMinimum"].is_boolean(), "`exclusiveMinimum` must be a number")?;
    for name in node.get("required").map_or(&[][..], one_or_many) {
        let defined = name.as_str().and_then(|name| node["properties"].get(name)).is_some();
        require(defined, &format!("the required property {name} is not defined"))?;
    }
    let properties = node["properties"].as_object().into_iter().flat_map(|map| map.values());
    let others = ["items", "anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| node.get(key));
    properties.chain(others.flat_map(one_or_many)).try_for_each(schema)
}

/// What Gemini demands of a schema beyond the others.
pub(super) fn gemini_schema(node: &Value) -> Checked {
    let properties = node["properties"].as_object().into_iter().flat_map(|map| map.values());
    let has_properties = properties.clone().next().is_some();
    require(
        has_properties || node["type"] != "object",
        "properties: should be non-empty for OBJECT type",
    )?;
    require(
        !has_properties || node["type"] == "object",
        "properties: only allowed for OBJECT type",
    )?;
    let has_items = node["items"].as_object().is_some_and(|items| !items.is_empty());
    require(has_items || node["type"] != "array", "items: missing field")?;
    properties.chain(node.get("items")).try_for_each(gemini_schema)
}

/// How many cache marks there are anywhere in `value`.
pub(super) fn cache_marks(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(cache_marks).sum(),
        Value::Object(fields) => {
            usize::from(fields.contains_key("cache_control"))
                + fields.values().map(cache_marks).sum::<usize>()
        }
        _ => 0,
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Each of `lists` holds names with spaces between them.
pub(super) fn only_fields(value: &Value, lists: &[&str]) -> Checked {
    let fields = value.as_object().ok_or_else(|| format!("{value} is no object"))?;
    let known = |field: &str| lists.iter().flat_map(|l| l.split_whitespace()).any(|n| n == field);
    let unknown = fields.keys().find(|field| !known(field));
    unknown.map_or(Ok(()), |field| Err(format!("the field `{field}` is not supported")))
}

pub(super) fn string<'a>(object: &'a Value, field: &str) -> Checked<&'a str> {
    object[field].as_str().ok_or_else(|| format!("`{field}` must be a string"))
}

pub(super) fn filled_array<'a>(value: &'a Value, name: &str) -> Checked<&'a [Value]> {
    let items = value.as_array().filter(|items| !items.is_empty());
    items.map(Vec::as_slice).ok_or_else(|| format!("`{name}` must be an array that is not empty"))
}

pub(super) fn require(holds: bool, reason: &str) -> Checked {
    if holds { Ok(()) } else { Err(reason.to_owned()) }
}

/// Why the catalog has no model to give.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// Nothing names a model, and no preset has a key.
    #[error(
        "no model is set up. Do one of these:\n  \
         - set a key variable: {}\n  \
         - save a key: posse login\n  \
         - name a local model: -m ollama/NAME, -m llamacpp/NAME or -m lmstudio/NAME\n  \
         - describe a server in models.json",
        variables.join(", ")
    )]
    NoModel {
        /// The key variables of the presets.
        variables: Vec<String>,
    },
    /// Nothing names a model, and `models.json` has several.
    #[error("choose a model with -m, or with `model` in settings.json: {}", models.join(", "))]
    SeveralModels {
        /// The full ids of the models in the file.
        models: Vec<String>,
    },
    /// No model has the name that was asked for.
    #[error("no model matches `{query}`. {}", suggestion(near))]
    NoMatch {
        /// What was asked for.
        query: String,
        /// The full ids of usable models with the most similar names.
        near: Vec<String>,
    },
    /// A variable that should hold a key, a header or an address is unset or empty.
    #[error("{model} needs the variable {variable}, which is not set")]
    MissingVariable {
        /// The model's full id.
        model: String,
        /// The variable's name.
        variable: String,
    },
    /// A variable that should hold a server's address holds something else.
    #[error(
        "{model} cannot be used: {variable} must be a URL that starts with http:// or https://"
    )]
    BadAddress {
        /// The model's full id.
        model: String,
        /// The variable's name.
        variable: String,
    },
    /// The model's provider speaks another protocol.
    #[error(
        "{model} uses the api `{api}`, which posse does not speak; choose another model, or set \
         `api` in models.json to one that the server has too: openai-completions, \
         anthropic-messages or openai-responses"
    )]
    UnsupportedApi {
        /// The model's full id.
        model: String,
        /// The protocol's name.
        api: String,
    },
    /// The model's entry cannot work.
    #[error("{model} cannot be used: {reason}; correct it in models.json")]
    BadEntry {
        /// The model's full id.
        model: String,
        /// What is wrong.
        reason: String,
    },
}

fn suggestion(near: &[String]) -> String {
    if near.is_empty() {
        return "Name it as PROVIDER/ID, such as ollama/NAME, or add it to models.json".to_owned();
    }
    format!("The nearest are {}", near.join(", "))
}

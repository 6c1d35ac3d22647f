//! The providers that need no `models.json`. Their addresses, dialects and models are in
//! `presets.json`, which has the same format.

use crate::ModelsFile;
use crate::environment::Environment;

/// The presets that need a key and the variables that hold it, in order of preference. A preset's
/// default model is the first that it lists.
pub(crate) const KEY_VARIABLES: &[(&str, &[&str])] = &[
    ("anthropic", &["ANTHROPIC_API_KEY"]),
    ("openai", &["OPENAI_API_KEY"]),
    ("openrouter", &["OPENROUTER_API_KEY"]),
    ("google", &["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
    ("deepseek", &["DEEPSEEK_API_KEY"]),
    ("groq", &["GROQ_API_KEY"]),
    ("mistral", &["MISTRAL_API_KEY"]),
    ("xai", &["XAI_API_KEY"]),
    (AZURE, &["AZURE_OPENAI_API_KEY"]),
    ("zai", &["ZAI_API_KEY"]),
    ("moonshotai", &["MOONSHOT_API_KEY"]),
    ("together", &["TOGETHER_API_KEY"]),
    ("fireworks", &["FIREWORKS_API_KEY"]),
    ("cerebras", &["CEREBRAS_API_KEY"]),
];

/// The name of the Azure preset. It has no address of its own, and serves only the models that the
/// user has deployed.
pub(crate) const AZURE: &str = "azure";
pub(crate) const AZURE_ENDPOINT: &str = "AZURE_OPENAI_ENDPOINT";
const AZURE_PATH: &str = "/openai/v1";

/// The variables that point the vendors' own SDKs to another address. posse reads them too.
const ADDRESS_VARIABLES: &[(&str, &str)] =
    &[("anthropic", "ANTHROPIC_BASE_URL"), ("openai", "OPENAI_BASE_URL"), (AZURE, AZURE_ENDPOINT)];

/// The variable that gives `provider` an address, and that address, if it is set.
pub(crate) fn address_from_variable(
    provider: &str,
    environment: &Environment,
) -> Option<(&'static str, String)> {
    let (_, variable) = ADDRESS_VARIABLES.iter().find(|(name, _)| *name == provider)?;
    let mut address = environment.variable(variable)?;
    if provider == AZURE && !address.contains(AZURE_PATH) {
        let resource = address.trim_end_matches('/').trim_end_matches("/openai");
        address = format!("{resource}{AZURE_PATH}");
    }
    Some((variable, address))
}

/// The variables that may hold the key of `provider`. Empty unless it is a preset that needs a key.
pub(crate) fn key_variables(provider: &str) -> &'static [&'static str] {
    KEY_VARIABLES.iter().find(|(name, _)| *name == provider).map_or(&[], |(_, variables)| variables)
}

pub(crate) fn file() -> ModelsFile {
    serde_json::from_str(include_str!("presets.json")).expect("a test reads the presets")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_no_misspelt_key_and_every_model_has_a_price_and_a_context() {
        let mut json = serde_json::Deserializer::from_str(include_str!("presets.json"));
        let file: ModelsFile =
            serde_ignored::deserialize(&mut json, |key| panic!("unknown key {key}")).unwrap();
        assert!(KEY_VARIABLES.iter().all(|(name, _)| file.providers.contains_key(*name)));
        for model in file.providers.values().flat_map(|provider| &provider.models) {
            assert!(model.cost.price().is_some() && model.context_window.is_some(), "{}", model.id);
        }
    }
}

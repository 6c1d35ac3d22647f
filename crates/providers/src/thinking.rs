//! Maps posse's thinking levels to the levels that a model takes.

use std::collections::BTreeMap;

use posse_core::Thinking;

/// A model's `thinkingLevelMap`: the provider's word for a level, or null if the model lacks it.
pub(crate) type LevelMap = BTreeMap<String, Option<String>>;

/// A level that the model takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Level<'a> {
    pub thinking: Thinking,
    /// The provider's word for the level. `off` has a word only if the map gives one.
    pub effort: Option<&'a str>,
}

/// `wanted` if the model takes it, else the next level up, else its highest.
pub(crate) fn clamp(wanted: Thinking, map: &LevelMap) -> Option<Level<'_>> {
    let mut levels = Thinking::ALL.iter().filter_map(|&thinking| level(thinking, map));
    levels.clone().find(|level| level.thinking >= wanted).or_else(|| levels.next_back())
}

fn level(thinking: Thinking, map: &LevelMap) -> Option<Level<'_>> {
    let word = |name: &str| map.get(name)?.as_deref();
    let effort = match thinking {
        Thinking::Xhigh => Some(word("xhigh").or(word("max"))?),
        _ if map.contains_key(thinking.as_str()) => Some(word(thinking.as_str())?),
        Thinking::Off => None,
        // Most servers know only low, medium and high.
        Thinking::Minimal => return None,
        _ => Some(thinking.as_str()),
    };
    Some(Level { thinking, effort })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn efforts(map: &str) -> String {
        let map = serde_json::from_str(map).unwrap();
        let effort = |&wanted| clamp(wanted, &map).unwrap().effort.unwrap_or("-");
        Thinking::ALL.iter().map(effort).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_level_becomes_one_that_the_model_takes() {
        assert_eq!(efforts("{}"), "- low low medium high high");
        assert_eq!(efforts(r#"{"off": null, "max": "max"}"#), "low low low medium high max");
        assert_eq!(
            efforts(r#"{"off": "none", "low": null, "medium": null, "xhigh": null}"#),
            "none high high high high high"
        );
        assert_eq!(
            efforts(r#"{"minimal": "tiny", "xhigh": "xhigh", "max": "max"}"#),
            "- tiny low medium high xhigh"
        );
    }
}

use std::io::{self, IsTerminal, Read};

use posse_config::{MAX_KEY_BYTES, check_key};

use super::{CommandResult, Failure, catalog, home};
use crate::arguments::Login;
use crate::output::warn;

pub fn login(arguments: Login) -> CommandResult {
    let home = home()?;
    let catalog = catalog(&home)?;
    let providers = catalog.providers();
    let choices = providers.join(", ");
    let named = match arguments.provider {
        Some(name) => name,
        None if io::stdin().is_terminal() => {
            eprint!("Providers: {choices}\nProvider: ");
            io::stdin().lines().next().transpose()?.unwrap_or_default()
        }
        None => return Err(format!("name a provider: {choices}").into()),
    };
    // The error does not repeat what was typed, because that may be the key.
    let provider = providers.iter().find(|known| known.eq_ignore_ascii_case(named.trim()));
    let provider = provider.ok_or(format!("there is no such provider; there are {choices}"))?;
    let path = home.auth_file();
    if arguments.remove {
        posse_config::save_key(&home, provider, None)?;
        return Ok(format!("{} now has no key for {provider}", path.display()));
    }
    posse_config::save_key(&home, provider, Some(&read_key(provider)?))?;
    if let Some(other) = catalog.key_in_front(provider) {
        warn(&format!("{other} is set, and is used in place of the saved key"));
    }
    Ok(format!("Saved the key for {provider} in {}", path.display()))
}

fn read_key(provider: &str) -> Result<String, Failure> {
    let typed = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("Key for {provider} (not shown): "))?
    } else {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_KEY_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        encoding_rs::UTF_8.decode(&bytes).0.into_owned()
    };
    Ok(check_key(&typed)?.to_owned())
}

use std::path::{Path, PathBuf};

use posse_config::{ConfigError, Home};

fn locate(variables: &[(&str, &str)]) -> Result<Home, ConfigError> {
    Home::locate(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, v)| v.into()))
}

#[test]
fn unset_and_blank_variables_give_the_default_folders() {
    let blank = [("HOME", "/u"), ("POSSE_HOME", ""), ("PI_CODING_AGENT_DIR", " ")];
    for variables in [&blank[..1], &blank] {
        let home = locate(variables).unwrap();
        assert_eq!(home.dir(), Path::new("/u/.posse"));
        assert_eq!(home.pi_dir(), Some(Path::new("/u/.pi/agent")));
        assert_eq!(home.user_dir(), Some(Path::new("/u")));
    }
}

#[test]
fn variables_move_the_folders() {
    let home =
        locate(&[("HOME", "/u"), ("POSSE_HOME", "/p"), ("PI_CODING_AGENT_DIR", "~/pi")]).unwrap();
    assert_eq!(home.models_files(), ["/u/pi/models.json", "/p/models.json"].map(PathBuf::from));
    assert_eq!(home.settings_file(), Path::new("/p/settings.json"));
    assert_eq!(home.auth_file(), Path::new("/p/auth.json"));
    assert_eq!(home.sessions_dir(), Path::new("/p/sessions"));
}

#[test]
fn posse_home_alone_is_enough_and_may_be_relative() {
    let home = locate(&[("POSSE_HOME", "here")]).unwrap();
    assert_eq!(home.dir(), std::env::current_dir().unwrap().join("here"));
    assert_eq!(home.pi_dir(), None);
    assert!(locate(&[]).unwrap_err().to_string().contains("Set POSSE_HOME"));
}

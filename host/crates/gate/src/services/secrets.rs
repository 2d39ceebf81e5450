//! Reading secrets, and taking them out of text again. They are read for each use, so that a file can
//! be replaced under a running host.

use std::path::PathBuf;

use proviso_policy::value::{Service, Setting, to_json_text};

/// Those of one service and one account.
#[derive(Clone)]
pub(super) struct Secrets {
    /// What to call the service in a message. Its address may be a secret too.
    pub label: String,
    folder: PathBuf,
    /// The `${…}` in the names of secrets, and what it stands for.
    account: Option<(String, String)>,
    /// Each that has been read, in the forms in which a service might quote it.
    seen: Vec<String>,
}

impl Secrets {
    pub fn new(label: &str, service: &Service, account: Option<&str>) -> Self {
        let hole = service.account.as_ref().map(|field| format!("${{caller.{field}}}"));
        let account = hole.map(|hole| (hole, account.unwrap_or_default().to_owned()));
        Self { label: label.to_owned(), folder: service.folder.clone(), account, seen: Vec::new() }
    }

    /// For a setting that is no secret in itself.
    pub fn plain(&self, setting: &Setting) -> Result<String, String> {
        self.parts(setting).map(|(prefix, value)| prefix + &value)
    }

    pub fn secret(&mut self, setting: &Setting) -> Result<String, String> {
        let (prefix, value) = self.parts(setting)?;
        if !value.is_empty() {
            self.hide(&value);
        }
        Ok(prefix + &value)
    }

    pub fn hide(&mut self, secret: &str) {
        let in_json = to_json_text(&secret).trim_matches('"').to_owned();
        let in_form = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        self.seen.extend([in_json.replace('/', "\\/"), in_json, in_form, secret.to_owned()]);
    }

    pub fn scrub(&self, text: String) -> String {
        self.seen.iter().fold(text, |text, secret| {
            if text.contains(secret) { text.replace(secret, "[secret]") } else { text }
        })
    }

    pub fn file(&self, path: &str) -> Result<String, String> {
        std::fs::read_to_string(self.folder.join(path))
            .map_err(|error| format!("{} needs the file {path}: {error}", self.label))
    }

    /// What the manifest has, and what it does not.
    fn parts(&self, setting: &Setting) -> Result<(String, String), String> {
        let (prefix, value, lack) = match setting {
            Setting::Literal(text) => return Ok((text.clone(), String::new())),
            Setting::Env { name, prefix } => {
                let name = self.named(name)?;
                (
                    prefix,
                    std::env::var(&name).unwrap_or_default(),
                    format!("the environment variable {name}, which is not set"),
                )
            }
            Setting::File { path, prefix } => {
                let path = self.named(path)?;
                (prefix, self.file(&path)?, format!("the file {path}, which is empty"))
            }
        };
        match value.trim_start_matches('\u{feff}').trim() {
            "" => Err(format!("{} needs {lack}", self.label)),
            value => Ok((prefix.clone(), value.to_owned())),
        }
    }

    /// The account cannot lead out of the folder that the name has.
    fn named(&self, name: &str) -> Result<String, String> {
        let Some((hole, account)) = self.account.as_ref().filter(|(hole, _)| name.contains(hole))
        else {
            return Ok(name.to_owned());
        };
        if account.is_empty()
            || !account.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err(format!(
                "{} has a secret for each {hole}, which must be ASCII letters, digits, `-` and `_`",
                self.label
            ));
        }
        Ok(name.replace(hole, account))
    }
}

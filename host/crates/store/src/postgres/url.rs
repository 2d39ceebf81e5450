//! Reading a URL as libpq does. The driver reads what it knows, and the rest is taken out first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::{Tls, Trust};
use super::wire::message;

/// The options that are read here, each with the variable that stands in for it.
const OURS: [(&str, Option<&str>); 9] = [
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("connections", None),
    ("pooler", None),
];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTIONS: usize = 24;

/// One that reads, one that writes, and its witness.
pub(super) const LEAST_CONNECTIONS: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Url {
    /// One for each host, and at least one. Their `Debug` leaves the password out.
    pub hosts: Vec<Config>,
    pub tls: Tls,
    pub target: Target,
    /// For each host.
    pub timeout: Duration,
    /// The most that a process opens to it.
    pub connections: usize,
    /// Whether each transaction may get another of the server's connections, if the URL says.
    pub is_pooled: Option<bool>,
}

/// Which server will do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Disable,
    Prefer,
    Require,
    Verify,
}

struct Options<'a> {
    /// The last of each in the URL, or else its variable.
    given: BTreeMap<&'static str, String>,
    /// Those that the URL has.
    in_url: Vec<&'static str>,
    base: &'a Path,
}

impl Url {
    /// No error quotes the URL.
    pub fn parse(url: &str, base: &Path) -> Result<Self, String> {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (options, others) = Options::take(query, base);
        let (mode, tls) = options.tls()?;
        let mut hosts = each_host(address, &others)?;
        for config in &mut hosts {
            config.ssl_mode(mode);
            if let (None, Some(password)) = (config.get_password(), std::env::var_os("PGPASSWORD"))
            {
                config.password(password.as_encoded_bytes());
            }
            if config.get_application_name().is_none() {
                config.application_name("proviso");
            }
            // So that a server that has vanished is noticed.
            config
                .keepalives_idle(Duration::from_secs(10))
                .tcp_user_timeout(Duration::from_secs(30));
        }
        let targets = [
            ("any", Target::Any),
            ("read-write", Target::ReadWrite),
            ("read-only", Target::ReadOnly),
            ("primary", Target::Primary),
            ("standby", Target::Standby),
            ("prefer-standby", Target::PreferStandby),
        ];
        let seconds = options.number("connect_timeout", 0)?.filter(|seconds| *seconds > 0);
        Ok(Self {
            hosts,
            tls,
            target: options.one_of("target_session_attrs", &targets)?.unwrap_or(Target::Any),
            timeout: seconds.map_or(CONNECT_TIMEOUT, |seconds| Duration::from_secs(seconds as u64)),
            connections: options.number("connections", LEAST_CONNECTIONS)?.unwrap_or(CONNECTIONS),
            is_pooled: options.one_of("pooler", &[("session", false), ("transaction", true)])?,
        })
    }
}

impl<'a> Options<'a> {
    /// Also gives the pairs that are left for the driver.
    fn take<'q>(query: &'q str, base: &'a Path) -> (Self, Vec<&'q str>) {
        let set = OURS
            .iter()
            .filter_map(|(key, variable)| Some((*key, std::env::var((*variable)?).ok()?)));
        let given = set.filter(|(_, value)| !value.is_empty()).collect();
        let (mut options, mut others) = (Self { given, in_url: Vec::new(), base }, Vec::new());
        for pair in query.split('&') {
            let Some((key, value)) = form_urlencoded::parse(pair.as_bytes()).next() else {
                continue;
            };
            match OURS.iter().find(|(ours, _)| *ours == key) {
                Some((key, _)) => {
                    options.given.insert(key, value.into_owned());
                    options.in_url.push(key);
                }
                None => others.push(pair),
            }
        }
        (options, others)
    }

    fn one_of<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(given) = self.given.get(key) else { return Ok(None) };
        let chosen =
            choices.iter().find(|(name, _)| name == given).map(|(_, choice)| Some(*choice));
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
        chosen.ok_or_else(|| format!("`{key}` must be one of {}", names.join(", ")))
    }

    fn number(&self, key: &str, least: usize) -> Result<Option<usize>, String> {
        let Some(given) = self.given.get(key) else { return Ok(None) };
        let number = given.parse().ok().filter(|number| *number >= least);
        number.map(Some).ok_or_else(|| format!("`{key}` must be a number, and at least {least}"))
    }

    /// A path in the URL starts at the manifest, and one in a variable at the working directory.
    fn file(&self, key: &str) -> Option<PathBuf> {
        let path = self.given.get(key)?;
        Some(if self.in_url.contains(&key) { self.base.join(path) } else { path.into() })
    }

    fn tls(&self) -> Result<(SslMode, Tls), String> {
        let modes = [
            ("disable", Mode::Disable),
            ("allow", Mode::Prefer),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::Verify),
            ("verify-full", Mode::Verify),
        ];
        let mode = self.one_of("sslmode", &modes)?.unwrap_or(Mode::Prefer);
        if mode == Mode::Disable {
            return Ok((SslMode::Disable, Tls { trust: Trust::Anyone, identity: None }));
        }
        let usual = |name| {
            Some(std::env::home_dir()?.join(".postgresql").join(name)).filter(|file| file.exists())
        };
        let roots =
            self.file("sslrootcert").or_else(|| usual("root.crt").filter(|_| mode != Mode::Prefer));
        let trust = match roots {
            _ if self.given.get("sslrootcert").is_some_and(|roots| roots == "system") => {
                Trust::System
            }
            Some(roots) => Trust::Roots {
                roots,
                revoked: self.file("sslcrl").or_else(|| usual("root.crl")),
                needs_name: self.given.get("sslmode").is_some_and(|mode| mode == "verify-full"),
            },
            None if mode == Mode::Verify => Trust::System,
            None => Trust::Anyone,
        };
        let identity = match self.file("sslcert").or_else(|| usual("postgresql.crt")) {
            Some(certificate) => {
                let key = self.file("sslkey").or_else(|| usual("postgresql.key"));
                Some((certificate, key.ok_or("`sslcert` needs `sslkey`")?))
            }
            None => None,
        };
        let may_be_plain = mode == Mode::Prefer && matches!(trust, Trust::Anyone);
        Ok((if may_be_plain { SslMode::Prefer } else { SslMode::Require }, Tls { trust, identity }))
    }
}

/// The driver would try the hosts itself, but wait for ever on one that accepts and says nothing.
fn each_host(address: &str, options: &[&str]) -> Result<Vec<Config>, String> {
    let parse = |address: &str, options: &[&str]| {
        format!("{address}?{}", options.join("&"))
            .parse::<Config>()
            .map_err(|error| message(&error))
    };
    let whole = parse(address, options)?;
    let (hosts, addresses, ports) = (whole.get_hosts(), whole.get_hostaddrs(), whole.get_ports());
    let count = hosts.len().max(addresses.len());
    if count <= 1 {
        return Ok(vec![whole]);
    }
    let (start, rest) = address
        .split_at(address.find('@').or(address.find("//").map(|at| at + 1)).map_or(0, |at| at + 1));
    let is_of_host =
        |pair: &&str| ["host=", "hostaddr=", "port="].iter().any(|key| pair.starts_with(key));
    let others = Vec::from_iter(options.iter().copied().filter(|pair| !is_of_host(pair)));
    let nowhere =
        parse(&format!("{start}{}", rest.find('/').map_or("", |at| &rest[at..])), &others)?;
    let one = |at: usize| {
        let mut config = nowhere.clone();
        match hosts.get(at) {
            Some(Host::Tcp(name)) => config.host(name),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => config.host_path(folder),
            None => &mut config,
        };
        if let Some(address) = addresses.get(at) {
            config.hostaddr(*address);
        }
        if let Some(port) = ports.get(at).or(ports.first()) {
            config.port(*port);
        }
        config
    };
    Ok((0..count).map(one).collect())
}

//! From a manifest's path to a checked policy and a database.

mod component;
mod thread;
mod uploads;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use proviso_gate::services::Services;
use proviso_policy::value::{Access, Draft, Setting, Text};
use proviso_policy::{Manifest, ModelSource, Policy, Settings, Shapes, reach};
use proviso_sandbox::World;
use proviso_store::{Database, LivePolicy, Location, Progress, Reader, damaged};

pub(crate) use self::component::{BUILTIN_CHAT, Component, inspect_binary};
pub(crate) use self::thread::{blocking, off_runtime};
use self::uploads::Uploads;
use crate::model::Model;
use crate::{Error, ErrorKind, files};

/// A manifest's path, and what the user has overridden.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub manifest: PathBuf,
    pub database: Option<String>,
    pub agent: Option<PathBuf>,
    /// Whether to open the database for reading only.
    pub dry_run: bool,
    /// Is told how a migration of the tables is going.
    pub progress: Option<fn(Progress)>,
}

impl Source {
    pub fn progress(&self) -> fn(Progress) {
        self.progress.unwrap_or(drop)
    }

    pub fn lock_file(&self) -> PathBuf {
        self.manifest_file().with_extension("lock")
    }

    pub fn manifest_file(&self) -> PathBuf {
        if self.manifest.is_dir() {
            self.manifest.join("proviso.toml")
        } else {
            self.manifest.clone()
        }
    }
}

/// A manifest that has been read, and not yet checked against a database.
pub(crate) struct Project {
    manifest: Manifest,
    /// Where the manifest's relative paths start.
    pub folder: PathBuf,
    source: Source,
}

impl Project {
    /// Reads the manifest and hands it to `job`, on a thread that may block.
    pub async fn with<T: Send + 'static>(
        source: Source,
        job: impl FnOnce(Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        off_runtime(move || job(Self::read(source)?)).await
    }

    /// As [`Self::with`], for a caller that may block.
    pub fn with_blocking<T: Send + 'static>(
        source: Source,
        job: impl FnOnce(Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        blocking(move || job(Self::read(source)?))
    }

    fn read(source: Source) -> Result<Self, Error> {
        let path = source.manifest_file();
        let text = files::read_text(&path).map_err(|why| Error::new(ErrorKind::Manifest, why))?;
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let include = |name: &str| {
            let path = folder.join(name);
            Ok((path.display().to_string(), files::read_text(&path)?))
        };
        let mut manifest = Manifest::parse(&path.display().to_string(), text, &include)
            .map_err(|error| vec![error])?;
        manifest.settings.set_folder(&folder);
        Ok(Self { manifest, folder, source })
    }

    pub fn settings(&self) -> &Settings {
        &self.manifest.settings
    }

    /// The database that the manifest or the user names, which may not exist.
    pub fn location(&self, access: Access) -> Result<Location, Error> {
        let database = &self.settings().database;
        let parse = |url: &str, base: &Path| {
            Location::parse(url, base)?.in_zone(database.time_zone.clone())
        };
        if let Some(url) = &self.source.database {
            return Ok(parse(url, Path::new(""))?);
        }
        let url = match database.read_url.as_ref().filter(|_| access == Access::Read).unwrap_or(&database.url) {
            Setting::Literal(url) => url.clone(),
            Setting::File { path, .. } => files::read_text(&self.folder.join(path)).map_err(|why| Error::new(ErrorKind::Database, why))?.trim().to_owned(),
            Setting::Env { name, .. } => std::env::var(name).map_err(|_| {
                Error::new(ErrorKind::Database, format!("the database URL is to come from the environment variable {name}, which is not set"))
            })?,
        };
        Ok(parse(&url, &self.folder)?)
    }

    /// The database to write to. A new one is made from `setup`.
    pub fn writable(&self) -> Result<Location, Error> {
        let location = self.location(Access::Write)?;
        if !location.exists() {
            location.create(&self.setup(Some(&location))?)?;
        }
        Ok(location)
    }

    /// The database to read. If there is none yet, a scratch one stands in, so that nothing is
    /// left behind.
    pub fn readable(&self) -> Result<Location, Error> {
        let location = self.location(Access::Read)?;
        if location.exists() {
            Ok(location)
        } else {
            Ok(Location::scratch(None, &self.setup(Some(&location))?)?)
        }
    }

    /// The database and the names of its `setup` files, if it was made from other text than they have now.
    pub fn outdated_database(&self) -> Option<(Location, String)> {
        let location = self
            .location(Access::Write)
            .ok()
            .filter(|location| location.is_file() && location.exists())?;
        let scripts =
            self.setup(None).ok().filter(|scripts| location.was_made_otherwise(scripts))?;
        Some((location, Vec::from_iter(scripts.into_iter().map(|(name, _)| name)).join(" or ")))
    }

    pub fn scratch(&self) -> Result<Location, Error> {
        // A URL from a variable that is not set names no server, and a test should need none.
        let named = match &self.settings().database.url {
            Setting::Env { name, .. }
                if self.source.database.is_none() && std::env::var_os(name).is_none() =>
            {
                None
            }
            _ => Some(self.location(Access::Write)?),
        };
        if self.source.database.is_some() && named.as_ref().is_some_and(Location::is_file) {
            let why = "`test` makes a scratch database for each case, so its --database can only name a PostgreSQL server to make them on";
            return Err(Error::input(why));
        }
        Ok(Location::scratch(named.as_ref(), &self.setup(None)?)?)
    }

    fn setup(&self, missing: Option<&Location>) -> Result<Vec<(String, String)>, Error> {
        let paths = self.settings().database.setup.iter().map(|file| self.folder.join(file));
        let scripts = paths.map(|path| Ok((path.display().to_string(), files::read_text(&path)?)));
        let why = match (scripts.collect::<Result<Vec<_>, String>>(), missing) {
            (Ok(scripts), _) if !scripts.is_empty() || !self.settings().database.is_users => return Ok(scripts),
            (Ok(_), Some(location)) => format!("there is no database at {location}, and no `setup` under [database] to make one from"),
            (Ok(_), None) => "a scratch database needs `setup` under [database], naming the SQL that makes the tables".to_owned(),
            (Err(why), _) => why,
        };
        Err(Error::new(ErrorKind::Database, why))
    }

    pub fn agent(&self) -> Component {
        let settings = self.settings();
        let named = settings.agent.component.as_deref().map(|component| match component {
            BUILTIN_CHAT => component.into(),
            file => self.folder.join(file),
        });
        Component::new(
            World::Agent,
            self.source.agent.clone().or(named),
            settings.agent.sha256.clone(),
            settings,
        )
    }

    /// If there is a lock file, tools are held to the schemas that it pins.
    pub fn services(&self) -> Result<Services, Error> {
        let (mut services, lock) = (Services::default(), self.source.lock_file());
        for (name, service) in &self.settings().services {
            let pins = (service.has_tools() && lock.exists()).then(|| {
                files::read_text(&lock).and_then(|text| {
                    reach::pins(&text, name).map_err(|why| format!("{}: {why}", lock.display()))
                })
            });
            services.add(
                name,
                service,
                pins.transpose().map_err(Error::input)?.unwrap_or_default(),
            );
        }
        services.webhook.clone_from(&self.settings().notify);
        Ok(services)
    }

    pub fn guests(&self) -> Result<Guests, Error> {
        let settings = self.settings();
        let reviewers = settings.reviewers.iter().map(|(name, reviewer)| {
            let path = Some(self.folder.join(&reviewer.component));
            (
                name.clone(),
                Arc::new(Component::new(World::Reviewer, path, reviewer.sha256.clone(), settings)),
            )
        });
        let model = settings.model.as_ref().map(|model| {
            let ModelSource::Script(file) = &model.source else {
                return Model::new(model.clone(), &[]);
            };
            let (path, text) = (self.folder.join(file), files::read_text(&self.folder.join(file))?);
            let script =
                files::json_lines(&text).and_then(|lines| Model::new(model.clone(), &lines));
            script.map_err(|why| format!("{}: {why}", path.display()))
        });
        let model = model.transpose().map_err(|why| Error::new(ErrorKind::Manifest, why))?;
        let takes_uploads = settings.agent.deploy && self.source.agent.is_none();
        let uploads = || Uploads::new(settings.clone(), files::read_text(&self.source.lock_file()));
        Ok(Guests {
            uploads: takes_uploads.then(|| Arc::new(uploads())),
            agent: Arc::new(self.agent()),
            reviewers: reviewers.collect(),
            model: model.map(Arc::new),
        })
    }

    /// Type-checks the manifest against the database at `location`.
    pub fn check(&self, location: Location) -> Result<Arc<LivePolicy>, Error> {
        // Whoever only inspects or queries may not be able to connect as the gate.
        let as_gate = self.as_gate(&location).ok().flatten();
        Ok(LivePolicy::check(&self.manifest, self.reader(location)?, as_gate)?)
    }

    /// As [`Self::check`], for a host that will write. What its facts lock has to be found out as the gate.
    pub fn check_to_write(&self, location: Location) -> Result<Arc<LivePolicy>, Error> {
        let as_gate = self.as_gate(&location)?;
        Ok(LivePolicy::check(&self.manifest, self.reader(location)?, as_gate)?)
    }

    /// A reader with the gate's role, if `location` has another.
    fn as_gate(&self, location: &Location) -> Result<Option<Reader>, Error> {
        let has_two = self.settings().database.read_url.is_some() && self.source.database.is_none();
        let differs = has_two && !location.is_file() && !location.is_scratch();
        differs.then(|| self.reader(self.location(Access::Write)?)).transpose()
    }

    /// The hash that a policy loaded from it has.
    pub fn hash(&self) -> String {
        self.manifest.hash()
    }

    /// For seeing to what is waiting, whatever has become of the schema.
    pub fn without_rules(&self, location: Location) -> Result<Arc<LivePolicy>, Error> {
        let policy = self.manifest.without_rules().map_err(|error| vec![error])?;
        Ok(Arc::new(LivePolicy::new(Arc::new(policy), self.reader(location)?)))
    }

    /// The policy that the ledger has as `record`. A statement is typed as it was then if `as_then`
    /// and the record says, and otherwise by today's schema.
    pub fn recorded(&self, record: &str, as_then: bool) -> Result<Policy, Error> {
        let files: BTreeMap<String, String> = serde_json::from_str(record).map_err(damaged)?;
        let file = |name: &str| {
            let text = files.get(name).ok_or_else(|| format!("{name} was not recorded"))?;
            Ok((format!("{name} as recorded"), text.clone()))
        };
        let (path, main) = file("proviso.toml").map_err(Error::input)?;
        let manifest = Manifest::parse(&path, main, &|name| file(&format!("./{name}")));
        let shapes =
            files.get(Shapes::FILE).filter(|_| as_then).map(|shapes| serde_json::from_str(shapes));
        let shapes: Shapes = shapes.transpose().map_err(damaged)?.unwrap_or_default();
        let reader = self.reader(self.location(Access::Read)?)?;
        let describe =
            &mut |draft: &Draft| shapes.describe(draft).map_or_else(|| reader.describe(draft), Ok);
        Ok(manifest.map_err(|error| vec![error])?.check(describe)?)
    }

    pub fn reader(&self, location: Location) -> Result<Reader, Error> {
        Ok(Reader::open(&Database::shared(location), self.settings())?)
    }
}

/// The components that a manifest names, and its model.
#[derive(Clone)]
pub(crate) struct Guests {
    pub agent: Arc<Component>,
    /// None unless an upload may take its place.
    pub uploads: Option<Arc<Uploads>>,
    pub reviewers: IndexMap<Text, Arc<Component>>,
    pub model: Option<Arc<Model>>,
}

impl Guests {
    /// A reviewer that cannot be loaded should stop a run before it starts, and not in the middle.
    pub async fn load_reviewers(&self) -> Result<(), Error> {
        for reviewer in self.reviewers.values() {
            reviewer.sandbox().await?;
        }
        Ok(())
    }
}

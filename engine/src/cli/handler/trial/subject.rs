//! What `handler test` is to run: which module, with whose settings, against which database.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::Test;
use crate::cli::{migrate, serve};
use crate::config::{ConfigError, ConfigFile, Handler, ModuleSource, Source};
use crate::deploy::vet;
use crate::private_postgres::PrivatePostgres;
use crate::runner::{Database, Program, Sandbox};
use crate::text::suggest;

/// Stands for a database that is not set, until the private one has started.
const UNSET: &str = "postgres://unset";

pub struct Subject {
    pub file: Option<ConfigFile>,
    pub handler: Option<String>,
    /// None for the handler's own.
    pub module: Option<PathBuf>,
}

/// All that a test on fixtures needs, short of what takes time.
pub struct Setting {
    pub handler: Handler,
    pub source: Source,
    wasm: Arc<[u8]>,
    /// The module's.
    folder: Option<PathBuf>,
    migrations: PathBuf,
    cache: Option<PathBuf>,
}

pub fn module_at(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("handler.wasm") } else { path.to_owned() }
}

pub fn read(module: &Path) -> anyhow::Result<Vec<u8>> {
    let wasm = std::fs::read(module).with_context(|| {
        format!("cannot read {}; build it with `hookmoor handler build`", module.display())
    })?;
    ensure!(!wasm.is_empty(), "{} is empty; build it again", module.display());
    Ok(wasm)
}

impl Subject {
    pub fn find(test: &Test, config: &Path) -> anyhow::Result<Self> {
        let file = match ConfigFile::read(config) {
            Err(ConfigError::Missing(_)) if test.handler.is_none() && config == "hookmoor.toml" => {
                None
            }
            file => Some(file?),
        };
        let handlers: Vec<_> = file.iter().flat_map(ConfigFile::handler_files).collect();
        let (target, module) = (Path::new(&test.target), module_at(Path::new(&test.target)));
        let named = handlers.iter().find(|(name, _)| *name == test.target.trim_end_matches('/'));
        let module = match named {
            Some(_) if !module.is_file() => None,
            _ if target.exists() => Some(module),
            _ if handlers.is_empty() => bail!("there is no folder or file `{}`", test.target),
            _ => bail!(
                "there is no folder, file or handler `{}`; {}",
                test.target,
                suggest(&test.target, handlers.iter().map(|(name, _)| *name))
            ),
        };
        let is_it = |path: &Option<PathBuf>| {
            let [one, other] = [path, &module].map(|it| it.as_ref()?.canonicalize().ok());
            one.is_some() && one == other
        };
        let owners: Vec<_> = handlers.iter().filter(|(_, path)| is_it(path)).collect();
        let handler = match (&test.handler, named, &owners[..]) {
            (Some(name), ..) => Some(name.clone()),
            (_, Some((name, _)), _) | (_, _, [(name, _)]) => Some((*name).to_owned()),
            (_, _, []) => None,
            _ => bail!("several handlers have this module; choose one with `--handler`"),
        };
        Ok(Self { file, handler, module })
    }

    pub fn set_up(self, test: &Test, config: &Path) -> anyhow::Result<Setting> {
        let prepare = |file: ConfigFile| {
            let mut file = serve::beside_dev(file);
            file.fallback_url.get_or_insert_with(|| UNSET.to_owned());
            file
        };
        let alone = prepare(ConfigFile::for_module(config, &test.provider)?);
        let file = self.file.map(prepare);
        let (handler, source) = if let Some((file, name)) = file.as_ref().zip(self.handler) {
            file.for_fixtures(&name)?
        } else {
            let (mut handler, source) = alone.for_fixtures("test")?;
            if let Some(file) = file.as_ref().filter(|file| !file.database_names().is_empty()) {
                handler.database = Some(Arc::new(file.database(&migrate::main_database(file))?));
            }
            (handler, source)
        };
        let module = match (self.module, &handler.module) {
            (None, ModuleSource::File(path)) => Some(path.clone()),
            (module, _) => module,
        };
        let file = file.unwrap_or(alone);
        Ok(Setting {
            wasm: module
                .as_deref()
                .map_or_else(|| handler.module.read(), |it| Ok(read(it)?.into()))?,
            folder: module.as_deref().and_then(Path::parent).map(Path::to_owned),
            migrations: file.migrations(),
            cache: Some(file.fixed().data_dir.compiled_modules()).filter(|cache| cache.is_dir()),
            handler,
            source,
        })
    }
}

impl Setting {
    pub fn usual_fixtures(&self) -> anyhow::Result<Vec<PathBuf>> {
        let folder = self.folder.as_ref().map(|folder| folder.join("fixtures"));
        folder.filter(|folder| folder.is_dir()).map(|folder| vec![folder]).context(
            "there is no `fixtures` folder beside the module; name some payload files, or use stored events with `--last N`",
        )
    }

    /// Compiles the module and, meanwhile, starts a private Postgres if no database is set.
    pub async fn ready(
        mut self,
    ) -> anyhow::Result<(Arc<Handler>, Program, Option<PrivatePostgres>)> {
        let sandbox = Arc::new(Sandbox::new(self.cache.take())?);
        let unset = (self.handler.database.as_ref())
            .filter(|it| Database::new(it.name.clone(), UNSET).is_ok_and(|unset| unset == ***it))
            .map(|database| database.name.clone());
        let mut handler = Arc::new(self.handler);
        let compiling = tokio::spawn(vet(sandbox, handler.clone(), self.wasm, None));
        // Here and not on a thread, so that nothing can end the command with a server half started.
        tokio::task::yield_now().await;
        let postgres = unset.is_some().then(PrivatePostgres::temporary).transpose()?;
        let program = compiling.await?.context("the module cannot be used")?;

        if let Some((postgres, name)) = postgres.as_ref().zip(unset) {
            let database = Database::new(name, &postgres.url()).map_err(anyhow::Error::msg)?;
            let own = self.folder.map(|folder| folder.join("migrations"));
            apply_migrations(&database, [Some(self.migrations), own].into_iter().flatten()).await?;
            Arc::get_mut(&mut handler).expect("its module has been compiled").database =
                Some(Arc::new(database));
        }
        Ok((handler, program, postgres))
    }
}

async fn apply_migrations(
    database: &Database,
    folders: impl Iterator<Item = PathBuf>,
) -> anyhow::Result<()> {
    let mut connection = migrate::connect(database).await?;
    for folder in folders.filter(|folder| folder.is_dir()) {
        for migration in migrate::pending(&mut connection, &folder).await? {
            migrate::apply(&mut connection, &migration).await?;
        }
    }
    Ok(sqlx::Connection::close(connection).await?)
}

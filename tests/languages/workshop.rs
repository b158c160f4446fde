//! A project that `handler new` wrote, outside the checkout, and an engine that runs it.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::*;

pub struct Language {
    pub name: &'static str,
    /// The handler's file, then those of its tests.
    pub sources: &'static [&'static str],
    pub test: &'static str,
}

pub const RUST: Language = Language { name: "rust", sources: &["src/lib.rs"], test: "cargo test" };
pub const TYPESCRIPT: Language = Language {
    name: "typescript",
    sources: &["src/handler.ts", "src/handler.test.ts"],
    test: "npm test",
};
pub const PYTHON: Language = Language {
    name: "python",
    sources: &["handler.py", "test_handler.py"],
    test: ".venv/bin/pytest",
};
pub const C: Language =
    Language { name: "c", sources: &["handler.c", "test.c"], test: "make test" };

impl Language {
    /// A folder with a new handler in `app`, and no config.
    pub fn project(&self) -> Project {
        let mut project = Project::empty();
        let target = repository().join("target").canonicalize().unwrap();
        let path = |name: &str| target.join(name).display().to_string();
        project.env.push(("HOOKMOOR_TOOLS".into(), path("tools")));
        // So that the SDK's dependencies are not built anew in each run.
        project.env.push(("CARGO_TARGET_DIR".into(), path("generated")));
        project.cli(&["handler", "new", "app", "--lang", self.name]);
        project
    }

    /// Puts this language's files from a folder of the repository into `app`, and returns them.
    pub fn copy(&self, from: &str, project: &Project) -> Vec<String> {
        let folder = repository().join(from).join(self.name);
        let copy = |name: &&str| {
            let source = fs::read_to_string(folder.join(name)).ok()?;
            project.write(Path::new("app").join(name).to_str().unwrap(), &source);
            Some(source)
        };
        self.sources.iter().filter_map(copy).collect()
    }
}

/// Returns the module's version.
#[track_caller]
pub fn build(project: &Project) -> Value {
    project.json(&["handler", "build", "app"]).remove(0)["version"].take()
}

pub struct Workshop {
    pub language: &'static Language,
    pub engine: Engine,
    pub db: Postgres,
    pub api: Mock,
}

impl Workshop {
    pub fn open(language: &'static Language) -> Self {
        let mut project = language.project();
        build(&project);
        let db = Postgres::start();
        let api = Mock::serve(|_| Reply::new(201, "y".repeat(100_000)).with("x-note", "answered"));
        project.env.push(("DATABASE_URL".into(), db.url()));
        project.configure(&Self::config("hello", &api));
        Self { language, engine: project.start(), db, api }
    }

    /// `caller` is apart because a handler that may call out runs each event in a new instance.
    pub fn config(greeting: &str, api: &Mock) -> String {
        let both = format!(
            "module = 'app/handler.wasm'\nevents = '*'\nsettings.greeting = '{greeting}'\n\
             retry = {{ attempts = 2, first = '10ms' }}"
        );
        format!(
            "[handlers.subject]\nsource = 'stripe'\n{both}\n\
             [handlers.caller]\nsource = 'github'\nallow_hosts = ['{}']\n{both}",
            api.address
        )
    }

    /// Builds other sources in the project, and waits until they are live.
    pub fn deploy(&self, from: &str) -> Vec<String> {
        let sources = self.language.copy(from, &self.engine);
        let version = build(&self.engine);
        self.engine.until_status("the build to go live", |status| {
            let handlers = status["handlers"].as_array().unwrap();
            handlers.iter().all(|handler| handler["version"] == version)
        });
        sources
    }

    #[track_caller]
    pub fn run_its_own_test(&self) {
        let mut command = self.engine.program("sh", &["-c", self.language.test]);
        let ran = command.current_dir(self.engine.path("app")).output().unwrap();
        let printed = [ran.stdout, ran.stderr].concat();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&printed));
    }
}

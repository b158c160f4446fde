//! Python: a virtual environment, then componentize-py.

use std::path::Path;

use anyhow::Context;

use super::tool::{self, Tool};

const ADVICE: &str = "install Python 3.11 or later from https://python.org";
/// It would report a handler's own error inside a traceback of its launcher.
const COMPONENTIZE: &str = "import sys, componentize_py
try: componentize_py.script()
except AssertionError as error: sys.exit(str(error))";

pub async fn build(folder: &Path, module: &Path) -> anyhow::Result<()> {
    let environment = folder.join(".venv");
    let python = || {
        let python = Tool::new(environment.join("bin/python"), folder);
        python.or_else("remove .venv, and build again").env("VIRTUAL_ENV", &environment)
    };
    let lists = ["hookmoor/requirements.txt", "requirements.txt"].map(|name| folder.join(name));
    let install = async || {
        if !environment.join("bin/pip").exists() {
            let create = Tool::new("python3", folder).or_else(ADVICE).args(["-m", "venv", ".venv"]);
            (create.run().await).context(
                "cannot make a virtual environment (on Debian, that needs python3-venv)",
            )?;
        }
        let pip = python().args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
        let lists = lists.iter().filter(|list| list.exists());
        lists.fold(pip, |pip, list| pip.args(["-r"]).args([list])).run().await
    };
    tool::install_once(&environment, &lists, install).await?;

    let componentize = python().env("RUST_BACKTRACE", "0").args(["-c", COMPONENTIZE]);
    (componentize.args(["--quiet", "--wit-path", "hookmoor/wit", "--world", "python"]))
        .args(["componentize", "hookmoor._wasm", "--output"])
        .args([module])
        .run()
        .await
}

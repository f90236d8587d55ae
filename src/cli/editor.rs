//! Having the user edit a text.

use std::io::{self, IsTerminal, Write};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::console::{self, Exit};

/// Hands the edited text to `accept`. If that fails, no typing is lost: a person may go back to the
/// editor, and otherwise the file stays and is named.
pub fn edit<T>(text: impl AsRef<[u8]>, mut accept: impl FnMut(&[u8]) -> Result<T>) -> Result<T> {
    let text = text.as_ref();
    let mut file =
        tempfile::Builder::new().prefix("qspool-").suffix(".txt").tempfile().context("cannot create a file to edit")?;
    file.write_all(text).context("cannot write the file to edit")?;
    let editor = ["EDITOR", "VISUAL"]
        .iter()
        .find_map(|name| env::var(name).ok().filter(|editor| !editor.is_empty()))
        .unwrap_or("vi".to_owned());
    loop {
        // `EDITOR` may hold arguments, as in `code --wait`.
        let status = Command::new("/bin/sh")
            .args(["-c", &format!("{editor} \"$1\""), "sh"])
            .arg(file.path())
            .status()
            .context("cannot start /bin/sh")?;
        let edited = console::read_file(file.path())?;
        let error = match status.success().then(|| accept(&edited)) {
            Some(Ok(accepted)) => return Ok(accepted),
            Some(Err(error)) => format!("{error:#}"),
            None => format!("the editor \"{editor}\" failed ({status})"),
        };
        console::complain(&error);
        if status.success() && wants_another_try() {
            continue;
        } else if fs::read(file.path()).is_ok_and(|now| now == text) {
            return Err(Exit::with(1, "Nothing was changed.").into());
        }
        let (_, path) = file.keep().context("cannot keep the edited file")?;
        return Err(Exit::with(1, format!("Nothing was changed. Your text is kept in {}", path.display())).into());
    }
}

fn wants_another_try() -> bool {
    if !io::stdin().is_terminal() || !console::is_watched() {
        return false;
    }
    let _ = io::stderr().write_all(b"Edit it again? [Y/n] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok_and(|read| read > 0) && !answer.trim_start().starts_with(['n', 'N'])
}

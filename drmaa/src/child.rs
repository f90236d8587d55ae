//! Each call is done by a `qspool` child of its own, so any number of threads can wait at once.

use std::ffi::{CStr, OsStr};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::errors::{Code, Failure, Outcome};

/// Beside this library, or else on `PATH`.
fn program() -> PathBuf {
    // SAFETY: `Dl_info` is plain data. On success its name is a string that lives as long as this library does.
    let own = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(program as *const libc::c_void, &mut found) != 0).then(|| CStr::from_ptr(found.dli_fname))
    };
    let folder = own.and_then(|name| {
        Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()?.parent().map(Path::to_owned)
    });
    let near = folder.into_iter().flat_map(|folder| ["qspool", "../bin/qspool"].map(|name| folder.join(name)));
    near.into_iter().find(|path| path.is_file()).unwrap_or("qspool".into())
}

pub fn call(request: &Value) -> Outcome<Value> {
    let converse = || -> std::io::Result<Vec<u8>> {
        let mut child = Command::new(program()).arg("__drmaa").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut answer = Vec::new();
        let sent = child.stdin.take().map(|mut input| input.write_all(request.to_string().as_bytes())).transpose();
        let read = child.stdout.take().map(|mut output| output.read_to_end(&mut answer)).transpose();
        // The host program may reap children itself.
        let _ = child.wait();
        sent.and(read).map(|_| answer)
    };
    let answer = converse().map_err(|error| Failure(Code::Communication, format!("cannot run qspool: {error}")))?;
    let last = answer.trim_ascii().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let mut reply: Value =
        serde_json::from_slice(last).map_err(|_| Failure(Code::Communication, "qspool gave no answer".to_owned()))?;
    let code = match reply["error"].as_str() {
        None => return Ok(reply.get_mut("value").map(Value::take).unwrap_or_default()),
        Some("denied") => Code::Denied,
        Some("value") => Code::AttributeValue,
        Some("job") => Code::InvalidJob,
        Some("authorisation") => Code::Authorisation,
        Some("suspend") => Code::Suspend,
        Some("resume") => Code::Resume,
        Some("timeout") => Code::Timeout,
        Some(_) => Code::Communication,
    };
    Err(Failure(code, reply["text"].as_str().unwrap_or_default().to_owned()))
}

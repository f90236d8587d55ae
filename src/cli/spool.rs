//! The spool as a whole: `qspool init`, `serve` and `backup`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::console;
use crate::client::Client;
use crate::dispatcher;
use crate::exec::support_files;
use crate::protocol::request;
use crate::render::notices;
use crate::state::Adoption;
use crate::sys::layout::{self, Layout};
use crate::sys::{self, OnFile, gpus, machine, process, user};

/// For what no agent can relay.
pub fn require_master(layout: &Layout, what: &str) -> Result<()> {
    match &layout.site {
        Some(site) => bail!(
            "this machine belongs to the site of \"{0}\", and {what} belongs there. `qspool init --adopt` makes this \
             machine the master in its place; for a separate spool, set QSPOOL_ROOT",
            site.master
        ),
        None => Ok(()),
    }
}

pub fn init(is_shared: bool, adopt: bool) -> Result<(Client, String)> {
    let mut layout = Layout::for_init(is_shared)?;
    if adopt && let Some(site) = layout.site.take() {
        let candidates = [layout.clone(), Layout::at(&site.folder)];
        layout = candidates.into_iter().find(|layout| layout.database().exists()).with_context(|| {
            let folder = site.folder.display();
            format!("this machine does not have the spool {folder}; mount it, or run `cp -aT BACKUP {folder}`")
        })?;
    } else if is_shared {
        require_master(&layout, "the shared spool")?;
    }
    let mut client = Client::new(layout);
    client.adoption = if adopt { Adoption::Always } else { Adoption::IfIdle };
    if is_shared && !client.layout.is_shared() {
        share(&mut client)?;
    }
    if adopt {
        client.ask(request::TakeOver)?;
    }
    // Whoever asks for a dispatcher while the service has none has done with that service.
    if is_shared && client.layout.service_mark().exists() && client.scheduler()?.pid.is_none() {
        fs::remove_file(client.layout.service_mark()).on_file("remove", &client.layout.service_mark())?;
    }
    let status = client.scheduler()?;
    let is_here = client.layout.site.is_none() && status.host == machine::host_name();
    let may_write = is_here && (user::uid() == user::ROOT || !client.layout.is_shared());
    // A backup has the spool's folder, and not the commands beside it.
    if may_write && client.layout.is_shared() && !client.layout.programs().join("qspool").exists() {
        process::set_usual_umask();
        support_files::install(&client.layout)?;
    }
    if let Some(tool) = gpus::find_tool()
        && may_write
    {
        let report = match gpus::inherited_mask() {
            Some(mask) => client.ask(request::FindVisibleCards(sys::bytes(tool), mask))?,
            None => client.ask(request::FindCards(sys::bytes(tool)))?,
        };
        for notice in &report.notices {
            console::complain(notices::line(notice, &report));
        }
    }
    if !is_here {
        return Ok((client, format!("The spool is {} on {}\n", status.spool, status.host)));
    }
    let advice = "It is open to all users. `qspool install --service` writes a unit that starts it after a reboot.\n";
    Ok((client, format!("The spool is {}\n{}", status.spool, if status.shared { advice } else { "" })))
}

fn share(client: &mut Client) -> Result<()> {
    process::set_usual_umask();
    client.layout.make_own_folder()?;
    client.layout.check_for_sharing()?;
    let _lock = client.take_lock()?;
    support_files::install(&client.layout)?;
    Ok(client.layout.share()?)
}

pub fn serve(must_be_shared: bool) -> Result<()> {
    let mut client = Client::from_environment()?;
    require_master(&client.layout, "the dispatcher")?;
    if must_be_shared && !client.layout.is_shared() {
        bail!("{} is no shared spool; run `qspool init --shared` first", client.layout.folder.display());
    } else if client.layout.is_shared() && user::uid() != user::ROOT {
        bail!("only root can serve the shared spool {}", client.layout.folder.display());
    }
    process::set_usual_umask();
    let lock = client.take_lock()?;
    // The unit has the option, and systemd sets the variable for any other.
    if client.layout.is_shared() && (must_be_shared || std::env::var_os("INVOCATION_ID").is_some()) {
        client.layout.mark_as_service()?;
    }
    console::complain(format_args!("Serving {}", client.layout.folder.display()));
    Ok(dispatcher::serve_here(&client.layout, lock)?)
}

pub fn backup(folder: &Path) -> Result<String> {
    let mut client = Client::from_environment()?;
    let folder = std::path::absolute(folder).on_file("find", folder)?;
    if folder.symlink_metadata().is_ok() {
        bail!("{} exists already; name a new folder", folder.display());
    }
    layout::make_folder(&folder, layout::PRIVATE).on_file("create", &folder)?;
    if let Err(error) = client.ask(request::Backup(sys::bytes(&folder))) {
        let _ = fs::remove_dir_all(&folder);
        return Err(match &client.layout.site {
            Some(site) => anyhow!("{error} (\"{}\" writes the backup, so it must see the folder too)", site.master),
            None => error.into(),
        });
    }
    Ok(format!(
        "The backup is {}. To restore it: stop any service, move {} aside and the backup into its place, look through `qstat`, and run `qspool scheduler auto`.\n",
        folder.display(),
        client.layout.site.as_ref().map_or(&client.layout.folder, |site| &site.folder).display()
    ))
}

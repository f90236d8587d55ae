//! Hosts with agents: adding them, whose rights count there, and what becomes of runs on one that is silent.

use std::time::Duration;

use super::{Bench, edit, set_clock, submission};
use crate::model::agent::{Findings, LaterRun, SensorOutcome, SensorReport};
use crate::model::config::{Kind, Mode, Object};
use crate::model::contact::Contact;
use crate::model::ids::{JobId, RunId};
use crate::model::launch::Order;
use crate::model::load::Sample;
use crate::model::progress::Progress;
use crate::model::run::Exit;
use crate::ops::Work;
use crate::protocol::{
    self, Action, Change, Command, Envelope, LinkOrders, LinkReport, NewHost, Request, Response, Subject, request,
};
use crate::state::{Adoption, Spool};
use crate::sys;
use crate::sys::layout::Layout;

fn addition(names: &[&str], is_login: bool, slots: Option<u32>) -> request::Configure {
    let host = |name: &&str| NewHost {
        name: (*name).to_owned(),
        via: format!("ssh address={name} qspool=/q"),
        is_login,
        slots,
        processors: Some(8),
        gpus: 0,
    };
    let hosts = names.iter().map(host).collect();
    request::Configure(Change::AddHosts {
        hosts,
        environment: Default::default(),
        keeps_submit_hosts: false,
        is_single: names.len() == 1,
        replaces: None,
    })
}

/// Has the hosts `a` and `b` with two slots each, none on this machine, and the host `login`.
fn site() -> Bench {
    let mut bench = Bench::shared(0);
    bench.ok(addition(&["a", "b"], false, Some(2)));
    bench.ok(addition(&["login"], true, None));
    for host in ["a", "b", "login"] {
        bench.report(host, Vec::new());
    }
    bench
}

impl Bench {
    fn report(&mut self, host: &str, runs: Vec<(RunId, Progress)>) -> LinkOrders {
        self.report_with(host, runs, Findings::default())
    }

    fn report_with(&mut self, host: &str, runs: Vec<(RunId, Progress)>, findings: Findings) -> LinkOrders {
        let sample = Sample { processors: 2, ..Sample::default() };
        let contact = Contact::Up { boot: "boot".to_owned(), sample, findings: Some(Box::new(findings)) };
        *self.ok(request::Link(host.to_owned(), Box::new(LinkReport::new(Some(contact), runs))))
    }

    fn report_silence(&mut self, host: &str, seconds: u64) {
        let report = LinkReport::new(Some(Contact::Down("silent".to_owned())), Vec::new());
        self.ok(request::Link(
            host.to_owned(),
            Box::new(LinkReport { unheard: Duration::from_secs(seconds), ..report }),
        ));
    }

    /// Starts what waits, and has it begin on this host. Returns the runs there.
    fn begin_on(&mut self, host: &str) -> Vec<RunId> {
        self.pass();
        let runs = Vec::from_iter(self.report(host, Vec::new()).runs.iter().map(|run| run.id));
        self.report(host, runs.iter().map(|id| (*id, Progress::Running { began: sys::now(), usage: None })).collect());
        runs
    }

    /// For the spool's owner. Returns the refusal, if there is one.
    fn ask_from(&mut self, host: &str, request: impl Into<Request>) -> Option<String> {
        let envelope = Envelope { host: Some(host.to_owned()), ..Envelope::new(None, request) };
        match protocol::decode_answer(&Work::new(envelope, None).finish(&mut self.spool).unwrap()).unwrap() {
            Response::Refused(refused) => Some(refused.reason),
            _ => None,
        }
    }

    fn slots(&self) -> Vec<String> {
        let instances = self.spool.cluster().instances.iter().filter(|instance| instance.name.host.starts_with("node"));
        instances.map(|instance| format!("{}={}", instance.name, instance.settings.slots)).collect()
    }
}

#[test]
fn a_new_host_gets_a_slot_for_each_core_unless_a_queue_has_it_already() {
    let mut bench = Bench::shared(3);
    bench.ok(request::Configure(Change::Add(Kind::Host, vec![Object::named("node2.lab"), Object::named("node3")])));
    bench.ok(edit(Kind::HostGroup, "@allhosts", "hostlist", "node2"));
    bench.ok(request::Configure(Change::Add(Kind::Queue, vec![Object::named("gpu.q").with("hostlist", "node3")])));
    bench.ok(addition(&["node10", "node2", "node3"], false, None));
    assert_eq!(bench.slots(), ["all.q@node2.lab=3", "all.q@node10=8", "gpu.q@node3=1"]);
    bench.ok(addition(&["node10", "node11"], false, Some(5)));
    bench.ok(addition(&["node10", "node12"], false, None));
    assert_eq!(bench.slots()[1..4], ["all.q@node10=5", "all.q@node11=5", "all.q@node12=8"]);
}

#[test]
fn a_host_that_is_there_is_added_neither_under_another_name_nor_in_another_way() {
    let mut bench = site();
    bench.ok(addition(&["node1.east", "node1.west"], false, None));
    bench.ok(request::Configure(Change::AddLocalHost("near".to_owned())));
    let before = bench.spool.config.objects().clone();
    for (names, is_login, words) in [
        (&["a.lab"][..], false, r#"exechost \"a\" already exists"#),
        (&["LOGIN.lab"], true, r#"submit host \"login\" already exists"#),
        (&["new", "new.lab"], false, "ssh address=new "),
        (&["new", "near"], false, r#"with \"local\""#),
        (&["new", "login"], false, r#"submit host \"login\" already exists"#),
        (&["new", "a"], true, r#"exechost \"a\" already exists"#),
    ] {
        let answer = format!("{:?}", bench.ask(addition(names, is_login, None)));
        assert!(answer.contains("Refused") && answer.contains(words), "{names:?}: {answer}");
    }
    assert!(matches!(bench.ask(request::Configure(Change::AddLocalHost("login".to_owned()))), Response::Refused(_)));
    assert_eq!(*bench.spool.config.objects(), before);
}

#[test]
fn a_machine_stays_in_the_site_whatever_its_role_and_rights() {
    let mut bench = site();
    let remove = |kind, name: &str| request::Configure(Change::Remove(kind, vec![name.to_owned()]));
    let logins = |bench: &Bench| Vec::from_iter(bench.spool.cluster().login_hosts.keys().cloned());
    let own = bench.spool.header.host().to_owned();
    for host in ["login", &own, "a", "b"] {
        bench.ok(remove(Kind::SubmitHost, host));
    }
    assert!(bench.ok(request::Objects { kind: Kind::SubmitHost, names: Vec::new() }).is_empty());
    for host in ["login", "a", "b"] {
        assert!(bench.ask_from(host, submission("-h")).is_some_and(|why| why.contains("not a submit host")));
        assert!(!bench.report(host, Vec::new()).is_dismissed);
        bench.ok(request::Configure(Change::Add(Kind::SubmitHost, vec![Object::named(host)])));
        assert_eq!(bench.ask_from(host, submission("-h")), None);
    }
    bench.ok(addition(&["a"], true, None));
    bench.ok(addition(&["login"], false, None));
    assert_eq!(logins(&bench), ["a"]);
    bench.ok(request::Configure(Change::Add(Kind::Host, vec![Object::named("c")])));
    bench.ok(request::Configure(Change::Add(Kind::Queue, vec![Object::named("c.q").with("hostlist", "c")])));
    bench.ok(addition(&["c"], false, None));
    bench.ok(remove(Kind::Queue, "c.q"));
    bench.ok(remove(Kind::SubmitHost, "c"));
    bench.ok(remove(Kind::Host, "c"));
    assert_eq!((logins(&bench), bench.spool.cluster().is_submit_host("c")), (vec!["a".into(), "c".into()], false));
    bench.ok(addition(&["c"], true, None));
    assert!(bench.spool.cluster().is_submit_host("c"));
    bench.ok(request::Configure(Change::RemoveHosts(vec!["a".to_owned(), "c.lab".to_owned()])));
    assert!(logins(&bench).is_empty());
}

#[test]
fn ranks_count_only_on_administrative_hosts_and_links_only_on_the_master() {
    let (mut bench, change) = (site(), || edit(Kind::Queue, "all.q", "seq_no", "1"));
    for host in ["a", "login"] {
        assert_eq!(bench.ask_from(host, change()), Some(format!("denied: host \"{host}\" is not an admin host")));
        assert!(bench.ask_from(host, request::Backup("/nowhere".into())).is_some_and(|why| why.contains("admin host")));
        assert_eq!(bench.ask_from(host, submission("-h")), None);
    }
    bench.ok(request::Configure(Change::Add(Kind::AdminHost, vec![Object::named("LOGIN.lab")])));
    assert_eq!(bench.ask_from("login", change()), None);
    for request in
        [Request::from(request::Link("a".into(), Box::default())), request::StepDown.into(), request::TakeOver.into()]
    {
        assert!(bench.ask_from("login", request).is_some_and(|why| why.contains("on the master")));
    }
    assert_eq!(bench.spool.store.details(JobId(2)).unwrap().origin.host, "login");
}

#[test]
fn rerunnable_jobs_leave_a_host_after_both_times_and_its_late_word_changes_nothing() {
    let mut bench = site();
    bench.ok(edit(Kind::Settings, "global", "reschedule_unknown", "60"));
    for options in ["-r y", "-r n"] {
        bench.ok(submission(&format!("{options} -soft -l h=a")));
    }
    let old = bench.begin_on("a");
    bench.report_silence("a", 100);
    // The time of day says nothing of how long a host has been silent.
    set_clock(10_000);
    assert!(bench.pass().is_empty());
    bench.report_silence("a", 360);
    assert_eq!(bench.begin_on("b").len(), 1);
    let ended = |run: &RunId| (*run, Progress::Ended(Exit::killed(sys::now(), sys::now(), None)));
    assert_eq!(Vec::from_iter(bench.report("a", vec![ended(&old[0])]).runs.iter().map(|run| run.id)), [old[1]]);
    assert_eq!(bench.states(), ["1:Rr", "2:r"]);
}

#[test]
fn a_site_may_have_the_other_jobs_ended_and_parallel_ones_run_again_for_any_host() {
    for (parameters, runs, order) in [
        ("none", 2, Order::Run),
        ("ENABLE_RESCHEDULE_KILL=true", 1, Order::Run),
        ("ENABLE_RESCHEDULE_SLAVE=true", 2, Order::Terminate),
    ] {
        let mut bench = site();
        bench.ok(edit(Kind::Settings, "global", "reschedule_unknown", "1"));
        bench.ok(edit(Kind::Settings, "global", "qmaster_params", parameters));
        bench.ok(submission("-l h=a"));
        bench.begin_on("a");
        bench.ok(submission("-r y -pe mpi 3 -masterq all.q@b"));
        bench.begin_on("b");
        bench.report_silence("a", 1000);
        assert_eq!(
            (bench.report("b", Vec::new()).runs[0].order, bench.spool.runs.len()),
            (order, runs),
            "{parameters}"
        );
    }
}

#[test]
fn a_forced_rescheduling_waits_only_for_a_host_that_can_be_reached() {
    let mut bench = site();
    bench.ok(submission("-l h=a"));
    bench.ok(submission("-l h=a"));
    bench.begin_on("a");
    let reschedule = |job: &str| request::Control {
        commands: vec![Command { action: Action::Reschedule, subject: Subject::Jobs, names: vec![job.to_owned()] }],
        force: true,
    };
    bench.ok(reschedule("1"));
    assert_eq!(bench.spool.runs.len(), 2);
    bench.report_silence("a", 0);
    assert_eq!(bench.states(), ["1:Rq", "2:r"]);
    bench.ok(reschedule("2"));
    assert_eq!(bench.states(), ["1:Rq", "2:Rq"]);
}

#[test]
fn a_restored_backup_takes_up_later_runs_and_starts_none_again() {
    let (mut bench, folder) = (site(), tempfile::tempdir().unwrap());
    bench.ok(submission("-l h=a"));
    bench.pass();
    bench.ok(submission("-l h=b"));
    bench.ok(request::Backup(sys::bytes(folder.path())));
    bench.ok(submission("-l h=b"));
    bench.pass();
    let launches = bench.report("b", Vec::new()).launches.into_iter();
    let later_runs =
        Vec::from_iter(launches.map(|(launch, _)| LaterRun { id: launch.run, placement: launch.placement }));

    bench.spool = Spool::open(&Layout::at(folder.path()), None, Adoption::IfIdle).unwrap();
    assert!(bench.report("a", Vec::new()).route.is_none());
    let start = |bench: &mut Bench| format!("{:?}", bench.ask(request::SetMode(Mode::Auto)));
    assert!(start(&mut bench).contains("init --adopt"));
    bench.ok(request::TakeOver);
    // An agent that was started for the earlier spool has not looked for such runs.
    bench.report("b", Vec::new());
    assert!(start(&mut bench).contains("not answered yet: a b."));
    // Job 1 may have run and been collected since.
    let first = bench.report("a", Vec::new());
    assert!(first.launches.is_empty() && first.duties.unwrap().generation > 0);
    assert!(bench.report("a", vec![(first.runs[0].id, Progress::Missing)]).launches.is_empty());
    let orders = bench.report_with(
        "b",
        Vec::new(),
        Findings { generation: bench.spool.site.generation(), later_runs: later_runs.clone(), ..Findings::default() },
    );
    assert_eq!((orders.runs[0].id, orders.duties.unwrap().spared.runs), (later_runs[0].id, vec![later_runs[1].id]));
    assert!(start(&mut bench).contains("not answered yet: a."));
    let names = vec!["*@a".to_owned()];
    bench.ok(request::Control {
        commands: vec![Command { action: Action::Disable, subject: Subject::Queues, names }],
        force: false,
    });
    bench.ok(request::SetMode(Mode::Auto));
    bench.ok(submission("-h"));
    assert_eq!(bench.states(), ["2:r", "4:hqw"]);
}

#[test]
fn a_nodes_word_neither_starts_a_program_here_nor_writes_the_configuration() {
    let mut bench = site();
    bench.ok(edit(Kind::Settings, "global", "load_sensor", "/licences"));
    let local = bench.spool.header.host().to_owned();
    bench.ok(request::Configure(Change::RemoveHost(local)));
    let missing = |program: &str| SensorReport { program: program.to_owned(), outcome: SensorOutcome::Missing };
    let gpus = Some(vec!["0),slots=(99".to_owned()]);
    for (host, sensors) in [("login", vec![]), ("a", vec!["/licences"])] {
        let findings = Findings {
            sensors: vec![missing("/own"), missing("/licences")],
            gpus: gpus.clone(),
            ..Findings::default()
        };
        let before = bench.spool.config.objects().clone();
        bench.report_with(host, Vec::new(), findings);
        assert_eq!(Vec::from_iter(bench.spool.cluster().load_sensors()), sensors);
        assert_eq!(*bench.spool.config.objects(), before);
    }
}

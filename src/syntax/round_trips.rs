//! Each parser survives mutated input, and reads back what is printed of whatever it has accepted.

use std::fmt::Debug;

use bstr::ByteSlice;

use super::config::shape::PerHost;
use super::config::{self, calendar, fresh, quota, subordinates};
use super::job_options::{Item, JobOptions, QSUB};
use super::{accounting, arguments, cache_rows, directives, format, job_list, join, jsv, resolve, route, yaml};
use crate::model::binding::{Binding, BindingEffect};
use crate::model::cache::{Presence, Row};
use crate::model::calendar::Entry;
use crate::model::config::{Config, GLOBAL, Kind};
use crate::model::demand::Resource;
use crate::model::job::JobSpec;
use crate::model::pattern::Pattern;
use crate::model::resource_map::ResourceMap;
use crate::model::time::Timestamp;
use crate::model::value::ValueType;
use crate::mutation::fuzz;

const NOW: Timestamp = Timestamp(1_800_000_000_000);

#[track_caller]
fn round_trip<T: Debug, E: Debug>(
    samples: &[&str],
    parse: impl Fn(&str) -> Result<T, E>,
    print: impl Fn(&T) -> String,
) {
    fuzz(1000, samples, |input| {
        let Ok(value) = parse(&input.to_str_lossy()) else { return false };
        let text = print(&value);
        assert_eq!(format!("{:?}", parse(&text)), format!("{:?}", Ok::<T, E>(value)), "printed as {text:?}");
        true
    });
}

#[test]
fn ranges_of_tasks_and_slots() {
    round_trip(&["1-10:3", "7", "2:9"], arguments::task_range, ToString::to_string);
    round_trip(&["4", "2-8,16", "-4", "3-"], arguments::slot_ranges, ToString::to_string);
    round_trip(&["12", "12.3-5:2", "map_*"], job_list::job_tasks, |named| {
        named.tasks.map_or(named.job.to_string(), |tasks| format!("{}.{tasks}", named.job))
    });
}

#[test]
fn small_arguments() {
    round_trip(
        &["202703291624.12", "03291624"],
        |text| arguments::date_time(text, NOW),
        |moment| moment.local().strftime("%Y%m%d%H%M.%S").to_string(),
    );
    round_trip(&["abe", "n"], arguments::mail_events, |events| events.letters());
    let is_in_reach = |moment: &Timestamp| (0..2_000_000_000_000_i64).contains(&moment.0) && moment.0 % 1000 == 0;
    let reach = |moment: Result<Timestamp, String>| moment.ok().filter(is_in_reach).ok_or(());
    round_trip(
        &["2027/03/29 16:24:12 +01:00", "29 16:24", "16:24"],
        |text| reach(arguments::partial_time(text, NOW)),
        |moment| moment.local().strftime("%Y/%m/%d %H:%M:%S %:z").to_string(),
    );
    round_trip(
        &["2027-03", "2027-03-29T16:00", "7d"],
        |text| reach(arguments::moment(text, NOW)),
        |moment| moment.local().strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
    );
    round_trip(&["linear:2:0,1", "striding:2:4", "explicit:0,0:1,1"], arguments::binding_strategy, |strategy| {
        Binding { effect: BindingEffect::Set, strategy: strategy.clone() }.to_string().replace("set ", "")
    });
}

#[test]
fn requests_and_variables() {
    // A value with a `=` of its own cannot be printed so that it stays one.
    let is_printable = |all: &Vec<Resource>| all.iter().all(|resource| !resource.value.contains('='));
    let resources = |text: &str| arguments::resources(text).ok().filter(is_printable).ok_or(());
    round_trip(&["h_rt=1:0:0,excl", "os=a | b,mem=1G"], resources, |all| {
        if all.is_empty() { "NONE".to_owned() } else { join(all, ",").replace("=TRUE", "") }
    });
    let is_quotable = |(_, value): &(_, Option<bstr::BString>)| {
        value.as_ref().is_none_or(|value| !value.contains(&b'"') || !value.contains(&b'\''))
    };
    round_trip(
        &["A=1,B", "A='x,y',B=\"z\""],
        |text| arguments::assignments(text.as_bytes()).ok().filter(|all| all.iter().all(is_quotable)).ok_or(()),
        |all| {
            let quoted =
                |value: &String| if value.contains('\'') { format!("\"{value}\"") } else { format!("'{value}'") };
            join(
                all.iter().map(|(name, value)| {
                    value.as_ref().map_or(name.to_string(), |value| format!("{name}={}", quoted(&value.to_string())))
                }),
                ",",
            )
        },
    );
    round_trip(
        &["node:/a,/b", ":c:d"],
        |text| arguments::paths(text.as_bytes()),
        |paths| {
            join(
                paths.0.iter().map(|entry| format!("{}:{}", entry.host.as_deref().unwrap_or_default(), entry.path)),
                ",",
            )
        },
    );
}

#[test]
fn values_and_maps() {
    for (kind, samples) in [
        (ValueType::Int, ["12", "3k"]),
        (ValueType::Memory, ["1.5G", "infinity"]),
        (ValueType::Time, ["1:2:3", "::90"]),
    ] {
        round_trip(&samples, |text| kind.parse(text).ok_or(()), |value| format::value(ValueType::Int, value));
    }
    round_trip(
        &["2(0 1)", "4(0-3)", "2(a[x=1] a)", "4(0-3[x=1])", "3"],
        |text| ResourceMap::parse(text).ok_or(()),
        ToString::to_string,
    );
}

#[test]
fn expressions() {
    fn print(pattern: &Pattern) -> String {
        match pattern {
            Pattern::Wildcard(wildcard) => wildcard.clone(),
            Pattern::Not(inner) => format!("!{}", print(inner)),
            Pattern::All(parts) => join(parts.iter().map(print), "&"),
            Pattern::Any(parts) => format!("({})", join(parts.iter().map(print), "|")),
        }
    }
    let parse = |text: &str| Pattern::parse(text).inspect(|pattern| _ = pattern.matches("lx-amd64"));
    round_trip(&["lx-*|!(a?&[b-d])", "[!x]*"], parse, |pattern| match pattern {
        Pattern::Any(parts) => join(parts.iter().map(print), "|"),
        other => print(other),
    });
}

#[test]
fn calendars() {
    fn print<Days>(entries: &[Entry<Days>], days: impl Fn(&Days) -> String) -> String {
        let clock = |second: u32| format!("{}:{}:{}", second / 3600, second / 60 % 60, second % 60);
        let entry = |entry: &Entry<Days>| {
            let hours =
                join(entry.hours.iter().map(|(from, until)| format!("{}-{}", clock(*from), clock(*until))), ",");
            let parts = [join(entry.days.iter().map(&days), ","), hours, format!("{:?}", entry.opening)];
            join(parts.iter().filter(|part| !part.is_empty()), "=")
        };
        join(entries.iter().map(entry), " ")
    }
    let weekday = |day: i8| ["mon", "tue", "wed", "thu", "fri", "sat", "sun"][day as usize];
    round_trip(&["mon-fri=6-20:30=suspended sun", "22-6"], calendar::week, |entries| {
        print(entries, |(first, last)| format!("{}-{}", weekday(*first), weekday(*last)))
    });
    round_trip(&["1.1.2027,24.dec.2027-26.12.2027=8-12=on"], calendar::year, |entries| {
        print(entries, |days| join([days.start(), days.end()].map(|day| day.strftime("%d.%m.%Y")), "-"))
    });
}

#[test]
fn parts_of_objects() {
    round_trip(
        &["name a users {*,!bob} hosts @all to slots=$num_proc*2,h_vmem=4G"],
        quota::parse_rule,
        ToString::to_string,
    );
    round_trip(&["a.q=2, b.q", "slots=4(a.q:1:lr, b.q)"], subordinates::parse, ToString::to_string);
    round_trip(&["1,[@big=8],[node=a b]", "1, ,[node=2]"], PerHost::parse, ToString::to_string);
    round_trip(
        &[
            "ssh address=a@b qspool='/my bin/q' -- -p 22",
            "slurm partition=main conf=/c qspool=q folder=/f",
            "slurm partition=p qspool=q workers=8 worker_slots=32 worker_time=1-12:00:00 worker_idle=0.5 worker_memory=1.5G worker_gpus=2",
        ],
        route::parse,
        |found| found.as_ref().map_or(route::LOCAL.to_owned(), route::print),
    );
}

const SITE: &str = r#"
hosts: {node: {via: local, complex_values: "slots=4,h_vmem=8G"}}
host_groups: {"@all": {hostlist: node}}
projects: {lab: {fshare: 10}}
users: {ann: {default_project: lab}}
calendars: {night: {week: "mon-fri=6-20"}}
parallel_environments: {smp: {slots: 9}}
queues: {a.q: {hostlist: "@all", pe_list: smp, calendar: night, slots: "2,[node=3]"}}
quotas: {each: {rules: ["users {*} to slots=2"]}}
share_tree: {Root: {shares: 1, children: {lab: 3}}}
managers: [ann]
"#;

fn site() -> Config {
    yaml::read(SITE.as_bytes(), &fresh::config("node", 2, "ann")).unwrap()
}

#[test]
fn object_files() {
    use Kind::*;
    for kind in [
        Settings,
        Scheduler,
        Complex,
        Host,
        HostGroup,
        UserSet,
        Project,
        User,
        Calendar,
        Environment,
        Queue,
        QuotaSet,
        ShareTree,
    ] {
        let mut site = site();
        site.put(UserSet, crate::model::config::Object::named("friends").with("entries", "ann,@lab"));
        let objects: Vec<_> = site.all(kind).take(if kind == Complex { 5 } else { 1 }).cloned().collect();
        fuzz(100, &[config::print(kind, &objects, true)], |input| {
            let Ok(loaded) = config::parse(kind, input, GLOBAL) else { return false };
            let mut changed = site.clone();
            for object in &loaded.objects {
                changed.put(kind, object.clone());
            }
            let is_named = loaded.objects.iter().all(|object| config::object::check_name(kind, &object.name).is_ok());
            if is_named && resolve::resolve(&changed).is_ok() {
                let text = config::print(kind, &loaded.objects, false);
                assert_eq!(
                    config::print(kind, &config::parse(kind, text.as_bytes(), GLOBAL).unwrap().objects, false),
                    text
                );
            }
            true
        });
    }
}

#[test]
fn the_yaml_file() {
    let present = site();
    fuzz(300, &[SITE, &yaml::export(&present)], |input| {
        let Ok(config) = yaml::read(input, &present) else { return false };
        let text = yaml::export(&config);
        assert_eq!(yaml::export(&yaml::read(text.as_bytes(), &present).unwrap()), text);
        true
    });
}

#[test]
fn accounting_lines() {
    let json = r#"{"job_number":7,"owner":"ann","slots":2,"start_time":1800000000000000,"usage":{"rusage":{"ru_wallclock":5.5}}}"#;
    let fields = accounting::print(&accounting::parse(json).unwrap());
    let reread = |line: &str| accounting::parse(line.trim_end()).map(|record| accounting::print(&record));
    fuzz(1000, &[json, &fields], |input| {
        // The first printing rounds, and replaces what cannot stand in a field.
        let Some(line) = reread(&input.to_str_lossy()).as_deref().and_then(reread) else { return false };
        assert_eq!(
            reread(&line).map(|again| again.split(':').take(16).collect::<String>()),
            Some(line.split(':').take(16).collect())
        );
        true
    });
}

#[test]
fn a_scripts_directives_and_its_jsv_parameters() {
    let script = "#!/bin/sh\n#$ -N a -pe smp 2-4 -l h_rt=60,arch='lx-*' -q a.q -t 1-9:2 -tc 2 -soft -l mf=1G\n\
                  #$ -o \"out dir/x\" -j y -m be -M a@b -hold_jid 1,b -p -5 -a 202703291624 -binding linear:2 # note\n";
    fuzz(1000, &[script], |input| {
        let (mut options, mut spec) = (JobOptions::new(NOW), JobSpec::default());
        let _ = directives::read_file(&QSUB, &mut JobOptions::new(NOW), input);
        let Ok(script) = directives::runnable_script(input) else { return false };
        if directives::read_script(&QSUB, &mut options, &script, b"#$").is_err() {
            return false;
        }
        for item in options.items {
            if let Item::Set(setting) = item {
                spec.apply(setting);
            }
        }
        let reread = |spec: &JobSpec| jsv::corrected(spec, &jsv::parameters(spec), NOW);
        let Ok(first) = reread(&spec) else { return false };
        assert_eq!(reread(&first).map(|second| jsv::parameters(&second)), Ok(jsv::parameters(&first)));
        true
    });
}

#[test]
fn cache_rows() {
    let parse = |text: &str| {
        let mut lines = Vec::new();
        let keep = |line: cache_rows::Line<'_>| {
            let runs = line.run.map(|(run, class, fraction)| Presence {
                run: run.to_owned(),
                class: class.to_owned(),
                fraction,
            });
            lines.push((1, Row { readings: line.readings, runs: Vec::from_iter(runs), ..Row::default() }));
            Ok(())
        };
        cache_rows::read(text.as_bytes(), keep).map(|()| lines)
    };
    round_trip(
        &["row,run,class,fraction,occupancy_mib,bandwidth_mbs\n1,a,\"x,y\",0.5,3,\n2,,,,2,100\n"],
        parse,
        |rows| {
            let quoted = |line: [String; 6]| join(line.map(|field| format!("\"{}\"", field.replace('"', "\"\""))), ",");
            join(
                [cache_rows::HEADER.join(",")]
                    .into_iter()
                    .chain(rows.iter().flat_map(|(at, row)| cache_rows::lines(*at, row)).map(quoted)),
                "\n",
            )
        },
    );
}

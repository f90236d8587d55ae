"""The families of commands that are tried. A case is a family with a few parts, any of which can be left out."""
import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import forms
import objects
from cells import Cells, Result
from forms import Form, Part

Command = list[str]
# What only Grid Engine has, as docs/differences.md says, and a queue's load.
UNCOMPARED = re.compile(r"""(?x) \ *<(JB_nurg|JAT_ntix|MES_message_number|CE_tagged)>.*\n | (?<=\.q)\ +\d+\.\d\d
    | (?s:\ *<JB_(jid|ja_ad)_request_list>.*?</JB_\w+_request_list>\n)
    | \ *</?(element|qstat_l_requests|ranges|destin_ident_list|binding|job_sublist|mail_list|context_list|path_list)>\n""")


class Spoilt(Exception):
    """The cells could not be brought back to where they started."""


class Scene:
    """What a family's commands find in the cells, and what they may have changed there."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.numbers: dict[str, str] = {}

    def enter(self) -> None:
        pass

    def stored(self) -> tuple[str, str]:
        return "", ""

    def reset(self) -> None:
        pass

    def leave(self) -> None:
        pass

    def shown(self, *commands: Command) -> tuple[str, str]:
        results = [self.cells.run(*command) for command in commands]
        return "".join(theirs.output for theirs, _ in results), "".join(ours.output for _, ours in results)


class WaitingJobs(Scene):
    """A job and an array, which wait because all queues are disabled."""

    def submit(self, *options: str) -> str:
        """A refused job uses up a number in Grid Engine, so the cell that is behind catches up."""
        command = ["qsub", "-terse", *options]
        numbers = [int(result.output.split(".")[0]) for result in self.cells.require(*command)]
        for cell, number in zip((self.cells.theirs, self.cells.ours), numbers):
            for stale in range(number, max(numbers)):
                cell.run("qdel", str(stale))
                cell.run(*command)
        return str(max(numbers))

    def enter(self) -> None:
        job = self.submit("-N", "alpha", "-l", "h_rt=90", "-v", "OLD=1", "-ac", "key=value,other=2", "-M", "old@one.example",
                          "-o", "old", "-b", "y", "true", "first")
        self.numbers = {"JOB": job, "ARRAY": self.submit("-N", "beta", "-h", "-t", "1-30", "job.sh")}

    def stored(self) -> tuple[str, str]:
        """The first of the views that differs, since the others mostly repeat it."""
        for view in (["-j", "*"], ["-r"], ["-xml", "-j", "*"], ["-g", "c"]):
            theirs, ours = (re.sub(UNCOMPARED, "", text) for text in self.shown(["qstat", *view]))
            if theirs != ours:
                break
        return theirs, ours

    def reset(self) -> None:
        self.leave()
        self.enter()

    def leave(self) -> None:
        self.cells.run("bash", "-c", "qmod -d '*'; qmod -usq '*'; qdel -f -u '*'")


class RunningJobs(WaitingJobs):
    """Also a parallel job that runs, for commands that only look."""

    def enter(self) -> None:
        self.cells.require("qmod", "-e", "other.q")
        self.submit("-N", "gamma", "-pe", "smp", "2", "-l", "lic=1", "-P", "p1", "-wd", "/tmp", "-j", "y", "-o", "/dev/null",
                    "-b", "y", "-shell", "n", "sleep", "3600")
        self.await_listing(" r ", True)
        super().enter()

    def await_listing(self, text: str, is_wanted: bool) -> None:
        deadline = time.monotonic() + 120
        while any((text in listing) != is_wanted for listing in self.shown(["qstat"])):
            if time.monotonic() > deadline:
                raise Spoilt
            time.sleep(0.1)

    def stored(self) -> tuple[str, str]:
        return "", ""

    def reset(self) -> None:
        pass

    def leave(self) -> None:
        self.cells.run("qdel", "-u", "*")
        self.await_listing("root", False)
        super().leave()


class Reservations(Scene):
    """There are none at first. Each cell counts them by itself."""

    def enter(self) -> None:
        self.cells.require("qmod", "-e", "*")

    def stored(self) -> tuple[str, str]:
        shown = self.shown(["bash", "-c", "for id in $(qrstat | awk 'NR > 2 {print $1}'); do qrstat -ar $id; done"])
        theirs, ours = (re.sub(r"(?m)^(id|submission_time|granted_slots_list) .*\n", "", text) for text in shown)
        return theirs, ours

    def reset(self) -> None:
        self.cells.run("qrdel", "-u", "*")

    def leave(self) -> None:
        self.cells.require("qmod", "-d", "*")


class Configuration(Scene):
    """The objects of some kinds, and the lists and files that `singles` show and replace."""

    def __init__(self, cells: Cells, kinds: list[objects.Kind], singles: dict[str, str]) -> None:
        super().__init__(cells)
        self.kinds, self.singles = kinds, singles

    def texts(self) -> list[dict[tuple[str, str], str]]:
        """For each cell, by the option that replaces the object, and its name."""
        script = "export SGE_SINGLE_LINE=1; "
        for kind in self.kinds:
            script += (f"{{ qconf {kind.list_option}; {'echo global;' * (kind is objects.HOST)} }} | while read -r name; do "
                       f'echo "=== -M{kind.letters} $name"; qconf -s{kind.letters} "$name"; done; ')
        for show, replace in self.singles.items():
            script += f"echo === {replace} {show}; qconf {show}; "
        dumps = [re.sub(r"(?m)^load_values .*\n.*\n", "", result.output) for result in self.cells.run("bash", "-c", script)]
        return [{(option, name): text for option, name, text in re.findall(r"(?ms)^=== (\S+) (.*?)\n(.*?)(?=^=== |\Z)", dump)}
                for dump in dumps]

    def enter(self) -> None:
        self.start = self.texts()

    def stored(self) -> tuple[str, str]:
        self.last = self.texts()
        theirs, ours = ("".join(texts.values()) for texts in self.last)
        return theirs, ours

    def reset(self) -> None:
        if self.last == self.start:
            return
        for cell, now, start in zip((self.cells.theirs, self.cells.ours), self.last, self.start):
            for (option, name), text in start.items():
                if now.get((option, name)) != text:
                    self.cells.write("global", text)
                    is_gone = (option, name) not in now
                    cell.run("qconf", option.replace("-M", "-A") if is_gone else option, "global",
                             *[name] * (option == "-Mrqs" and not is_gone))
            for option, name in now.keys() - start.keys():
                cell.run("qconf", next(kind.delete_option for kind in self.kinds if option == f"-M{kind.letters}"), name)
        # A host list may have made an execution host.
        self.cells.run("bash", "-c", "qconf -de localhost; qmod -d '*'")
        if self.texts() != self.start:
            raise Spoilt


@dataclass
class Family:
    name: str
    scene: Callable[[Cells], Scene]
    # For each option or field, the ways to give it.
    choices: list[list[Part]]
    # The command for these parts, and the files that it reads.
    build: Callable[[list[Part], Scene], tuple[Command, dict[str, str]]]
    most_parts: int = 3
    masks: list[tuple[str, str]] = field(default_factory=list)

    def masked(self, result: Result) -> Result:
        output = result.output
        for pattern, mask in self.masks:
            output = re.sub(pattern, mask, output)
        return Result(result.status, output, result.errors)


def flat(parts: list[Part]) -> Command:
    return [word for part in parts for word in part]


def command_line(name: str, *last: str) -> Callable[[list[Part], Scene], tuple[Command, dict[str, str]]]:
    return lambda parts, _: ([name, *flat(parts), *last], {})


def as_lines(parts: list[Part], prefix: str) -> str:
    """Quoted as people do, where a word would otherwise fall apart."""
    def quoted(word: str) -> str:
        return f'"{word}"' if not word or (" " in word and '"' not in word) else word
    return "".join(prefix + " ".join(map(quoted, part)) + "\n" for part in parts)


LOAD_VALUES = [
    (r" *<(JB_nurg|JAT_ntix|MES_message_number)>.*\n", ""),
    (r"(?m)^(\S+@\S+ +[BIPCN]+ +\d+/\d+/\d+ +)\d+\.\d\d +", r"\1LOAD "),
    (r"(?m)^(\S+\.q +)\d+\.\d\d", r"\1LOAD"),
    (r"NA {9}NA {6}NA {6}|\d:\d\d:\d\d:\d\d P.PPPPP P.PPPPP ", "USAGE "),
    (r"vmem=[\w./]+", "vmem=N"),
    (r"(?m)^(node\d +lx-\S+) .*", r"\1 LOADS"),
    (r"(?m)^.*(\bh[lL]:|dominance='h[lL]'|type=\"h[lL]\").*\n", ""),
    (r"(<hostvalue name='(?!arch)\w+'>|<(?:load|load_avg|\w+_usage|JAT_prio|JAT_ntix|JB_n\w+|UA_value)>)[^<]*", r"\1N"),
]
DIRECTIVE_LINES = ["#$-cwd", "#$\t-cwd", " #$ -cwd", "# $ -cwd", "##$ -cwd", "#$", "#$ ", "#$ -cwd -j y", "#$ -cwd # why", "#$ -N a#b",
                   "#$ -N 'one'", '#$ -N "one', "#$ -N one two", "#$ -N", "#$ cwd", "#$ --cwd", "#$ -nosuch", "#$ -N=one", "#$ -lh_rt=5",
                   "#$ -l h_rt=5 \\", "#$ -v A=a\\ b", "#$ -v A='x y',B=\"z w\"", "#$ -o out -", "#$ -- a b", "#$$ -cwd", "#$ -help"]


def job_families(binary: Path) -> list[Family]:
    def options(command: str, **special: list[Form]) -> list[list[Part]]:
        return forms.parts(forms.option_table(binary, command), {f"-{option}": ways for option, ways in special.items()})

    def on_jobs(command: str) -> Family:
        def build(parts: list[Part], _: Scene) -> tuple[Command, dict[str, str]]:
            has_jobs = any(not part[0].startswith("-") or part[0] == "-u" for part in parts)
            late = [part for part in parts if part[0] in ("-t", "--")]
            jobs = [] if has_jobs else ["ARRAY" if late else "JOB"]
            change = ["-A", "changed"] * (command == "qalter" and all(part[0] in ("-u", "-t") or part[0][:1] != "-" for part in parts))
            return [command, *change, *flat([part for part in parts if part not in late]), *jobs, *flat(late)], {}
        return Family(command, WaitingJobs, [*options(command), [forms.words(jobs) for jobs in forms.JOBS]], build)

    # With y, these two wait for a job that cannot start.
    never: list[Form] = ["n", "no", "z"]
    submitting = options("qsub", sync=never, now=never)
    operands: list[Part] = [(), ("-",), ("--",), ("--", "a", "b"), ("job.sh", "a", "b c", ""), ("job.sh", "-N", "x"), ("./job.sh",),
                            ("nosuch",), ("logs",), ("empty",), ("1st.sh",), ("-b", "y"), ("-b", "y", "echo a; echo b"),
                            ("-b", "y", "/bin/echo", "a,b"), ("-b", "y", "--", "echo"), ("-nosuch", "job.sh"), ("-N",), ("-pe", "smp")]
    return [
        Family("qsub", WaitingJobs, submitting, command_line("qsub", "job.sh"), 4),
        Family("qsub operands", WaitingJobs, [operands], command_line("qsub"), 1),
        Family("directives", WaitingJobs, submitting,
               lambda parts, _: (["qsub", "script"], {"script": as_lines(parts, "#$ ") + "true\n"}), 4),
        Family("directive lines", WaitingJobs, [[(line,) for line in DIRECTIVE_LINES]],
               lambda parts, _: (["qsub", "script"], {"script": "\n".join([*flat(parts), "true\n"])})),
        Family("directive and option", WaitingJobs, submitting,
               lambda parts, _: (["qsub", *flat(parts[1:]), "script"], {"script": as_lines(parts[:1], "#$ ") + "true\n"})),
        Family("option file", WaitingJobs, submitting, lambda parts, _: (["qsub", "-@", "file", "job.sh"], {"file": as_lines(parts, "")})),
        *map(on_jobs, ["qalter", "qdel", "qhold", "qrls", "qresub"]),
        Family("qmod", WaitingJobs, options("qmod", e=["nosuch"], t=["3"]), command_line("qmod"), 2),
        *(Family(command, RunningJobs, options(command), command_line(command), masks=LOAD_VALUES)
          for command in ["qstat", "qselect", "qhost", "qquota"]),
    ]


def accounting_file() -> str:
    """Some jobs of different owners, projects, queues and days, the second of them an array."""
    def record(job: int, task: int) -> str:
        start, place = 1_893_456_000 + 86_400 * job, ["all.q:node1", "other.q:node1", "all.q:node2"][job % 3]
        owner, project = ["root", "alice"][job % 2], ["NONE", "p1", "p2"][job % 3]
        environment = "smp:2" if job == 3 else "NONE:1"
        return (f"{place}:root:{owner}:{['alpha', 'beta'][job % 2]}:{job}:sge:0:{start - 5}:{start}:{start + 60 * job}:0:{job % 2}:{60 * job}:"
                f"1.5:0.5:2048.0:0:0:0:0:4:0:0:0.0:0:0:0:0:1:0:{project}:defaultdepartment:{environment}:{task}:2.0:0.5:0.25:"
                "-l h_rt=90:0.0:NONE:4096.0:0:0\n")
    return "".join(record(job, task) for job in range(1, 6) for task in ([1, 2, 7] if job == 2 else [0]))


def record_families(binary: Path) -> list[Family]:
    def choices(command: str, special: dict[str, list[Form]]) -> list[list[Part]]:
        return forms.parts(forms.option_table(binary, command), special)

    def book(parts: list[Part], _: Scene) -> tuple[Command, dict[str, str]]:
        given = {part[0] for part in parts}
        return ["qrsub", *["-a", "203001010000"] * ("-a" not in given), *["-d", "600"] * (not given & {"-d", "-e"}), *flat(parts)], {}

    days: list[Form] = ["203001030000", "3001030000.30", "203001040000", "2030-01-03", "01030000"]
    summing: dict[str, list[Form]] = {
        "-A": [(), "sge", "nosuch"], "-ar": [(), "0", "7"], "-b": days, "-e": days, "-d": ["2", "0", "9999", "x"], "-f": [],
        "-D": [(), "defaultdepartment", "nosuch"], "-g": [(), "root", "0", "nosuch"], "-h": [(), "node1", "NODE1", "node*"],
        "-j": [(), "1", "2", "alpha", "al*", "9", "2.7", "1,2", "nosuch"], "-l": ["h=node1", "arch=lx*", "lic=1", "nosuch=1"],
        "-o": [(), "alice", "a*", "nosuch"], "-u": [(), "alice"], "-P": [(), "p1", "p*", "NONE"], "-pe": [(), "smp", "s*", "NONE"],
        "-q": [(), "all.q", "all.q@node1", "*@node2", "*@@one", "nosuch"], "-slots": [(), "1", "2", "x"], "-t": ["1", "1-7:6", "3", "2-"]}
    booking: dict[str, list[Form]] = {"-m": forms.letters("aben"), "-u": [*forms.USERS, "!alice"], "-w": ["e", "v", "x"], "-he": ["y", "n", "x"]}
    return [
        Family("qacct", Scene, choices("qacct", summing), lambda parts, _: (["qacct", "-f", "records", *flat(parts)], {"records": accounting_file()})),
        Family("qrsub", Reservations, choices("qrsub", booking), book, masks=[(r"(?m)(reservation |^)\d+", r"\1N")]),
    ]


def changed(start: dict[str, str], parts: list[Part]) -> dict[str, str]:
    """A part is a field with its value, or alone, a field that is left out."""
    fields = start | {part[0]: part[1] for part in parts if len(part) == 2}
    return {key: value for key, value in fields.items() if (key,) not in parts}


def field_choices(values: dict[str, list[str]]) -> list[list[Part]]:
    return [[(key,), *((key, value) for value in ways)] for key, ways in values.items()] + [[("nosuch", "1")]]


def file_family(kind: objects.Kind) -> Family:
    option = ("-M" if kind is objects.HOST else "-A") + kind.letters
    return Family(f"qconf {option}", lambda cells: Configuration(cells, [kind], {}), field_choices(kind.values),
                  lambda parts, _: (["qconf", option, "object"], {"object": kind.text(changed(kind.start, parts))}))


def single_family(show: str, replace: str, choices: list[list[Part]]) -> Family:
    def build(parts: list[Part], scene: Scene) -> tuple[Command, dict[str, str]]:
        assert isinstance(scene, Configuration)
        text = scene.start[0][replace, show]
        if show == "-sc":
            return ["qconf", replace, "global"], {"global": text + "".join(f"{row}\n" for row in flat(parts))}
        fields = changed(dict(re.findall(r"(?m)^(\w+) +(.*)$", text)), parts)
        return ["qconf", replace, "global"], {"global": objects.QUEUE.text(fields)}
    return Family(f"qconf {replace}", lambda cells: Configuration(cells, [], {show: replace}), choices, build, 2)


def attribute_family(noun: str, letters: str, targets: list[str]) -> Family:
    kind = next(kind for kind in objects.KINDS if kind.letters == letters)
    values = {key: ways for key, ways in kind.values.items() if key != kind.name_key} | {"nosuch": ["1"]}
    choices: list[list[Part]] = [
        [(verb, noun, key, value, target) for value in ways[:6] + ways[-3:] for target in targets[:2]]
        + [(verb, noun, key, ways[0], target) for target in targets[2:]]
        for key, ways in values.items() for verb in ("-aattr", "-mattr", "-rattr", "-dattr")]
    return Family(f"qconf attributes of {noun}", lambda cells: Configuration(cells, [kind], {}), choices, command_line("qconf"), 1)


def naming_families(binary: Path) -> list[Family]:
    """The options of qconf that name objects: to show them, or to remove them."""
    table = forms.option_table(binary, "qconf")
    existing = {"q": "other.q", "e": "node2", "hgrp": "@one", "p": "spare", "prj": "p1", "user": "alice", "u": "staff",
                "cal": "night", "rqs": "base"}
    families = []
    for kind in objects.KINDS:
        name, missing = existing[kind.letters], kind.prefix + "nosuch"
        names = [name, missing, f"{name},{missing}", f"{missing},{name}", f"{name},{name}", name.upper(), name[:-1] + "*", ""]
        shows = [option for option in table if re.fullmatch(rf"-s{kind.letters}(_\w+)?", option) and kind is not objects.HOST]
        choices: list[list[Part]] = [[(option,), *((option, word) for word in names)] for option in [*shows, kind.delete_option]]
        choices += [[(kind.list_option,), (f"-s{kind.letters}", missing), (f"-m{kind.letters}", missing),
                     (f"-A{kind.letters}", "nosuch"), (f"-A{kind.letters}", "empty"), (f"-A{kind.letters}", "twin"),
                     (f"-M{kind.letters}", "twin"), (f"-M{kind.letters}", "stranger", *[missing] * (kind.letters == "rqs"))]]

        def build(parts: list[Part], _: Scene, kind: objects.Kind = kind, name: str = name, missing: str = missing
                  ) -> tuple[Command, dict[str, str]]:
            files = {"twin": kind.text(kind.start | {kind.name_key: name}), "stranger": kind.text(kind.start | {kind.name_key: missing})}
            return ["qconf", *flat(parts)], {file: text for file, text in files.items() if file in flat(parts)}

        families.append(Family(f"qconf names of -s{kind.letters}", lambda cells, kind=kind: Configuration(cells, [kind], {}),
                               choices, build, 1))
    sets = next(kind for kind in objects.KINDS if kind.letters == "u")
    members: list[list[Part]] = [[(option, users, names) for users in ("carol", "alice", "carol,alice", "@wheel")
                                  for names in ("staff", "fresh", "staff,arusers", "1st")] for option in ("-au", "-du")]
    matching: list[Part] = [
        ("-sobjl", noun, key, value) for noun, key, value in map(shlex.split, [
            "queue qname *", "queue qname o*", "queue slots 2", "queue pe_list smp", "queue pe_list '*mpi*'", "queue hostlist node1",
            "queue complex_values '*lic*'", "queue 'h_*' INFINITY", "queue nosuch 1", "queue slots 99", "queue_instance slots 4",
            "queue_instance qname all.q", "queue_instance hostname node2", "queue_domain slots 4", "exechost hostname 'node*'",
            "exechost hostname '*'", "exechost complex_values NONE", "nosuch slots 1"])]
    absent: list[Part] = [("-sstree",), ("-sst",), ("-dstree",), ("-sstnode", "/"), ("-dstnode", "/a"), ("-mstnode", "/a=1"), ("-sconf", "node2"),
                          ("-sconf", "nosuch"), ("-dconf", "node2"), ("-sconfl",), ("-sckptl",), ("-sm",), ("-so",), ("-dm", "nosuch"),
                          ("-do", "nosuch"), ("-am", "root"), ("-sh",), ("-ss",), ("-dh", "nosuch"), ("-ds", "localhost"), ("-as", "node1"),
                          ("-ah", "node1"), ("-sq", "all.q@node1"), ("-sq", "*@@one"), ("-sq", "all.q@nosuch"), ("-sds",), ("-sss",),
                          ("-purge", "queue", "slots", "all.q@node1"), ("-purge", "queue", "slots", "nosuch@node1"), ("-cq", "nosuch")]
    return [*families,
            Family("qconf members", lambda cells: Configuration(cells, [sets], {}), members, command_line("qconf"), 1),
            Family("qconf queries", Scene, [matching, absent], command_line("qconf"), 1)]


def families(binary: Path) -> list[Family]:
    return [
        *job_families(binary),
        *record_families(binary),
        *map(file_family, objects.KINDS),
        single_family("-sc", "-Mc", [[(row,) for row in objects.COMPLEX_ROWS]]),
        single_family("-sconf", "-Mconf", field_choices(objects.SETTINGS)),
        single_family("-ssconf", "-Msconf", field_choices(objects.SCHEDULER)),
        attribute_family("queue", "q", ["other.q", "other.q@node1", "other.q@@one", "other.q@node2", "all.q,other.q", "*", "nosuch"]),
        attribute_family("exechost", "e", ["node1", "global", "node1,node2", "nosuch"]),
        attribute_family("hostgroup", "hgrp", ["@one", "@nosuch"]),
        attribute_family("pe", "p", ["spare", "nosuch"]),
        attribute_family("resource_quota", "rqs", ["base", "base/1", "base/2", "nosuch"]),
        *naming_families(binary),
    ]

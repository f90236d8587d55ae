"""What people type after an option, by what its row in the command's table says that it takes.

A form is one word, or a tuple of several. JOB and ARRAY stand for the numbers of the two jobs that wait in each cell.
"""
import re
import subprocess
from pathlib import Path

Form = str | tuple[str, ...]
Part = tuple[str, ...]

YES_OR_NO: list[Form] = ["y", "n", "yes", "no", "Y", "N", "YES", "No", "true", "false", "1", "0", "ye", "", "y,n", " y"]
NUMBERS: list[Form] = ["0", "1", "5", "+5", "05", "010", "0x10", "1.5", "-1", "1k", "5x", " 5", "5 ", "", "many", "1024",
                       "1025", "-1023", "-1024", "2147483647", "2147483648", "4294967296", "99999999999999999999"]
DATES: list[Form] = ["203101021530", "3101021530", "203101021530.45", "203102301530", "203113011530", "203101022460",
                     "203101021530.60", "203101021530.61", "203101021530.5", "203101021530.", "2031-01-02", "1530", "",
                     "now", "200001011200", "6912312359", "20310102153000", "203101021530 "]
NAMES: list[Form] = ["plain", "with.dot", "with-dash", "with_under", "UPPER", "1st", "two words", "a/b", "a:b", "a@b",
                     "a,b", "a=b", "a+b", "a#b", "a%b", "a'b", 'a"b', "a(b)", "a[1]", "a{b}", "a|b", "a*", "a?", "a\\b",
                     "$JOB_ID", "a;b", "a&b", "a<b>", ".hidden", "-dash", "größe", "", "none", "NONE", "all",
                     "template", "x" * 300, "x" * 600]
PATHS: list[Form] = ["out", "/dev/null", "logs/", "logs/$JOB_NAME.$JOB_ID", "~/out", "$HOME/out", "./out", "../out",
                     "two words", "a,b", "node1:out", "node1:a,node2:b", "node1:a,b", "b,node1:a", "node1:a,node1:b",
                     "NODE1:out", "localhost:out", "nosuch:out", ":a:b", "run_12:30:01.log", "logs/12:30.log",
                     "node1:a:b", "node1:", ":", "", "out,", ",out", "none", "NONE", "größe", "a=b", "'quoted'"]
ASSIGNMENTS: list[Form] = [
    "A=1", "A=1,B=2", "A=1,A=2", "A", "SET", "SET,A=1", "A=", "A=,B=2", "A=1,", ",A=1", "A=1,,B=2", "A=1, B=2",
    "A=1 B=2", "A = 1", "A=two words", "A='1,2'", 'A="1,2"', 'A="1,2",B=3', "A='one'", 'A="one" ', "A='open", 'A=it\'s',
    'A=x"y,z"', "A=x=y", 'A={"k":[1,2]}', 'B=2,A={"k":[1,2]}', 'A={"k":1,"l":2},B=2', "A=[1,2]", "A=(1,2)", "A={1,2}",
    "A={1,B=2", "A=1,2,3", "A=a\\,b", "A=$SET", "A=/a:/b", "A=größe", "=1", "", "NONE", "1A=1", "A.B=1", "A-B=1",
    "+A=1", "-A", "TERM=vt100", "PATH=/bin", "key=new", "key", "A=a\nb"]
RESOURCES: list[Form] = [
    "h_rt=60", "h_rt=1:2:3", "h_rt=1::", "h_rt=:30:", "h_rt=10:00", "h_rt=1:00:00:00", "h_rt=2-00:00:00", "h_rt=1.5",
    "h_rt=1h", "h_rt=1k", "h_rt=0", "h_rt=-5", "h_rt=INFINITY", "h_rt=0:90:90", "h_rt=08:09:00", "h_rt=1.5:0:0",
    "h_rt=99999999999999999999:0:0", "h_rt=1000000:0:0", "h_rt=4294967296", "h_rt", "h_rt=", "s_rt=30,h_rt=60",
    "h_vmem=1G", "h_vmem=1g", "h_vmem=1.5G", "h_vmem=.5G", "h_vmem=1T", "h_vmem=1P", "h_vmem=1GB", "h_vmem=1.5gb",
    "h_vmem=1Gi", "h_vmem=1 G", "h_vmem=1024", "h_vmem=1e9", "h_vmem=0x100", "h_vmem=-1G", "h_vmem=infinity",
    "h_vmem=inf", "h_vmem=1,5G", "h_vmem=+1G", "h_vmem=99999999999999999999G", "mf=1G", "mem_free=1G,mf=2G",
    "H_VMEM=1G", "lic=1", "lic=0", "lic=1.5", "lic=-1", "lic=010", "lic=008", "lic=1k", "lic=true", "lic", "lic=many",
    "lic=1,lic=2", "lic=1 h_rt=60", "lic=1, h_rt=60", "lic = 1", "lic=1,", ",lic=1", "lic=1;h_rt=60", "lic='1'",
    "lic=1:h_rt=60", "speed=2.5", "speed=1e3", "flag", "flag=true", "flag=T", "flag=1", "flag=0", "flag=yes",
    "flag=FALSE", "flag=2", "flag lic=1", "!flag", "os=linux", "os=lin*", "os=a|b", "os=a | b", "os=!a", "os=(a|b)&!c",
    "os=(a", "os=[ab]x", "os='a,b'", 'os="a b"', "os", "os=a=b", "arch=lx-*", "a=lx*", "h=node1", "h=NODE1",
    "hostname=node1|node2", "h=!node1", "h=node*", "h=nosuch", "h=@allhosts", "h=localhost", "q=all.q", "qname=nosuch",
    "slots=1", "slots=2", "s=2", "num_proc=2", "load_avg=1", "tmpdir=/tmp", "nosuch=1", "nosuch", "", "NONE", "=1"]
QUEUES: list[Form] = [
    "all.q", "all.q,other.q", "all.q other.q", "all.q, other.q", "other.q,all.q", "all.q,all.q", "all.q,", ",all.q",
    "all.q@node1", "all.q@NODE1", "all.q@nosuch", "other.q@node2", "all.q@@allhosts", "all.q@@nosuch", "*@@one",
    "*@node2", "@node1", "@@one", "*", "*.q", "all*", "a?l.q", "[ao]*", "all.q|other.q", "!all.q", "all.q@node[12]",
    "all.q@!node1", "all.q@", "ALL.Q", "nosuch", "all.q,nosuch", "nosuch*", "", "NONE"]
JOBS: list[Form] = [
    "JOB", "ARRAY", "JOB,ARRAY", "ARRAY,JOB", "JOB ARRAY", "JOB, ARRAY", "JOB,", ",JOB", "JOB,JOB", "0JOB", "JOB.", "JOB.1",
    "JOB.2", "ARRAY.3", "ARRAY.3-5", "ARRAY.3-4", "ARRAY.3-27:6", "ARRAY.3-28:6", "ARRAY.25-40", "ARRAY.1-30:1", "ARRAY.5-3",
    "ARRAY.31", "ARRAY.31-40", "ARRAY.0", "ARRAY.3,5", "ARRAY.3-", "ARRAY.x", "JOB-ARRAY", "JOB:ARRAY", "alpha", "alpha,beta",
    "beta.3", "al*", "*", "?eta", "[ab]*", "alpha|beta", "ALPHA", "all", "999999", "JOB,999999", "nosuch", "nosuch*", "0",
    "99999999999", "1x", "", "NONE"]
TASKS: list[Form] = [
    "1", "7", "1-10", "1-10:3", "1-10:20", "2-2", "5-5:2", "1:5", "1-10:0", "0", "0-5", "5-1", "1,2", "1,3,5", "1,2,4",
    "1-3,4-6", "1-3,2-6", "1-3,7-9", "1-5:2,7", "1-5:2,2-6:2", "3,2,1", "1,1", "1-3,", ",1-3", "1 2", " 1-3", "1 - 3", "1-", "-5",
    "1-10:", "1-10%2", "1..5", "[1-5]", "01-010", "+1", "1.5", "1-75000", "1-75001", "2147483647", "2147483648", "", "a-b",
    "NONE", "UNDEFINED"]
SLOTS = ["1", "2", "2-4", "4-2", "-4", "2-", "-", "0", "0-4", "2,4", "4,2", "2,3", "2,2", "1-3,2-6", "2,", "2 4", "2-8:2", "02",
         "+2", "2.0", "2.5", "", "many", "1000", "9999999", "10000000"]
USERS: list[Form] = ["root", "*", "root,alice", "root alice", "alice", "r*", "@staff", "$user", "root,", "", "NONE"]
HOSTS: list[Form] = ["node1", "node2", "NODE1", "node1,node2", "node2,node1", "node1 node2", ("node1", "node2"), "node*",
                     "global", "nosuch", "node1,nosuch", "@allhosts", "localhost", ""]
ENVIRONMENTS: list[Form] = ["smp", "smp,mpi", "s*", "*", "smp|mpi", "SMP", "nosuch", "smp,nosuch", "", "NONE"]
PROJECTS: list[Form] = ["p1", "p2", "P1", "p1,p2", "p*", "nosuch", "", "NONE", "none"]
RESOURCE_NAMES: list[Form] = ["lic", "lic,os", "lic os", "h_rt", "s", "qname", "nosuch", "lic,nosuch", "lic=1", "l*"]


def letters(text: str, *others: str) -> list[Form]:
    return [*text, text[:2], ",".join(text[:2]), text[0] * 2, text[0].upper(), "x", "", *others]


BY_ARGUMENT: dict[str, list[Form]] = {
    "": [()],
    "y|n": YES_OR_NO,
    "date_time": DATES,
    "account": NAMES,
    "name": NAMES,
    "name[=value],...": ASSIGNMENTS,
    "name,...": ["key", "key,other", "key=value", "nosuch", "", "NONE"],
    "job_list": JOBS,
    "jobs_or_queues": ["JOB", "ARRAY.3", "alpha", "all.q", "other.q@node1", "*", "nosuch", "JOB,all.q"],
    "ar_id": ["0", "99", "-1", "name", ""],
    "[env|pe|set] strategy": [
        "linear:1", "linear:2:0,0", "linear", "linear:slots", "linear:0", "linear:", "linear:x", "linear:2:0", "LINEAR:1",
        "striding:2:1", "striding:2:2:0,0", "striding:2", "explicit:0,0", "explicit:0,0:0,1", "explicit:0,0:0,0",
        "explicit:0", ("env", "linear:1"), ("pe", "linear:1"), ("set", "linear:1"), "env linear:1", "none", "nosuch", ""],
    "[host:]path,...": PATHS,
    "folder": ["/tmp", "/tmp/", "logs", "./logs/", "logs/../logs", "..", ".", "~", "~/x", "$HOME/x", "/two words", "a:b",
               "/a,b", ""],
    "share": NUMBERS, "priority": NUMBERS, "count": NUMBERS, "tickets": NUMBERS,
    "resource[=value],...": RESOURCES,
    "a|b|e|s|n": letters("abesn", "bea", "abes", "an", "na", "b e", "ALL", "none"),
    "address,...": ["ann@one.example", "ann", "ann@one.example,bob@two.example", "ann@one.example bob@two.example",
                    "ann@one.example,ann@one.example", "ann@one.example,ann@two.example", "ann@one.example,",
                    "ann+tag@one.example", "<ann@one.example>", "ann@", "@one.example", "a@b@c", "ann@one.example;bob", "",
                    "NONE"],
    "queue_list": QUEUES,
    "project": PROJECTS, "project_list": PROJECTS,
    "environment slot_range": [("smp", slots) for slots in SLOTS] + [(str(name), "2") for name in ENVIRONMENTS] + ["smp"],
    "environment_list": ENVIRONMENTS,
    "e|w|n|v|p": letters("ewnvp"),
    "file": ["options", "empty", "nosuch", "logs"],
    "prefix": ["#$", "#PBS", "", "#", "# $"],
    "url": ["nosuch", "script:nosuch"],
    "first[-last[:step]]": TASKS, "task_range": TASKS,
    "arguments": [(), ("a",), ("a", "b c"), ("-N", "x"), ("",), ("a,b",)],
    "u|o|s|U|O|S|n": letters("uosUOSn", "uU", "un"),
    "u|o|s": letters("uos", "uos", "n"),
    "user_list": USERS,
    "host_list": HOSTS,
    "resource,...": RESOURCE_NAMES,
    "a|c|d|o|s|u|A|C|D|E|S": letters("acdosuACDES"),
    "a|c|A|E": letters("acAE"),
    "duration": ["60", "1:2:3", "1::", "10:00", "1:00:00:00", "1h", "1.5", "0", "-5", "", "INFINITY"],
    "c|d|t": letters("cdt", "dt"),
    "p|r|s|z|h[uosdja]|a": letters("prsha", "rs", "hu", "ho", "hs", "hd", "hj", "ha", "phu"),
}

# Grid Engine has none of these.
OWN_OPTIONS = ("-after_ok", "-after_ok_ad", "-gpu", "-max_fails", "-on_end", "-retry")


def option_table(binary: Path, command: str) -> dict[str, str]:
    """What each of the command's options takes, but for those that Grid Engine 8.1.9 or qspool does not have."""
    text = subprocess.run([binary, command, "-help"], capture_output=True, text=True, check=True).stdout
    columns = re.findall(r"(?m)^   (\[.{39,}?(?<=[] ])) (\S.*)$", text)
    rows = [(*usage.strip()[1:-1].partition(" ")[::2], purpose) for usage, purpose in columns]
    return {option: takes for option, takes, purpose in rows
            if option not in ("-help", *OWN_OPTIONS) and not re.search("refused|Univa|OCS", purpose)}


def words(form: Form) -> Part:
    return (form,) if isinstance(form, str) else form


def parts(table: dict[str, str], special: dict[str, list[Form]]) -> list[list[Part]]:
    """For each option, all the ways to give it. `special` has forms by option, or by what it takes."""
    def forms(option: str, takes: str) -> list[Form]:
        known = BY_ARGUMENT | special
        if option in special or takes in known:
            return special.get(option, known.get(takes, []))
        if takes.startswith("[") and takes[1:-1] in known:
            return [(), *known[takes[1:-1]]]
        raise KeyError(f"{option} takes {takes!r}, for which there are no forms")

    every = [[(option, *words(form)) for form in forms(option, takes)] for option, takes in table.items()]
    return [ways for ways in every if ways]

"""The configuration that both cells start from, and the values that people write into objects' files."""
from dataclasses import dataclass

from cells import Cells

COUNTS = ["0", "8", "08", "+8", "-1", "1.5", "1k", "0x10", "many", "", "NONE", "INFINITY", "9999999", "4294967296", "8 # cores"]
TRUTHS = ["TRUE", "FALSE", "true", "False", "1", "0", "t", "yes", "", "NONE"]
TIMES = ["60", "1:0:0", "01:00:00", "10:00", "1::", "1:00:00:00", "INFINITY", "infinity", "1h", "-5", "1.5", "", "NONE"]
SIZES = ["1G", "1g", "1.5G", "1024", "1GB", "1T", "INFINITY", "infinity", "0", "-1G", "lots", "", "NONE"]
COMMANDS = ["/bin/true", "/bin/true $job_id $host", "/bin/true  two  blanks", "root@/bin/true", "true", "/bin/true $nosuch",
            '/bin/echo "a b"', "/bin/echo it's", "/bin/echo a,b", "NONE", "none", ""]
VALUES = ["lic=2", "lic=2,os=linux", "os=linux,lic=2", "lic=2 os=linux", "lic=2, os=linux", "lic = 2", "lic=2,", "lic=2,lic=3",
          "li=2", "lic=-1", "lic=1.5", "lic=many", "lic", "lic=", "flag=true", "flag=1", "flag", "h_vmem=4G", "mf=4g",
          "h_rt=1:0:0", "slots=4", "os='a b'", "speed=2.50", "nosuch=1", "NONE", "none", ""]
LOADS = ["np_load_avg=1.5", "nla=1.5", "np_load_avg=1.5,mem_free=1G", "np_load_avg=1.5 mem_free=1G", "np_load_avg=high",
         "nosuch=1", "NONE", ""]
HOST_LISTS = ["node1", "node2 node1", "node1,node2", "node1, node2", "node1 node1", "NODE1", "@allhosts", "@one node2",
              "node2 @one", "@nosuch", "nosuch", "localhost", "node*", "NONE", "none", ""]


def lists(first: str, second: str) -> list[str]:
    return [first, f"{first} {second}", f"{second},{first}", f"{first}, {second}", f"{first} {first}", f"{first},",
            first.upper(), "nosuch", "NONE", "none", ""]


SETS, PROJECTS = lists("staff", "arusers"), lists("p1", "p2")
NAMES = ["fresh", "Fresh", "fresh.1", "fresh-1", "fresh_1", "1fresh", "fresh+1", "fresh,1", "fresh=1", "fresh#1", "fresh$",
         "fresh*", "fresh@1", "fresh/1", "two words", "-fresh", ".fresh", "größe", "template", "NONE", "all", "x" * 100, ""]
OVERRIDES = ["2,[node1=4]", "2, [node1=4]", "2 [node1=4]", "2,[node1 = 4]", "2,[node2=8],[node1=4]", "2,[@one=4]",
             "2,[node2=8],[@one=4]", "2,[@one=4],[@allhosts=8]", "2,[NODE1=4]", "[node1=4]", "[node1=4],2", "2,[node1=4",
             "2,[node1=4],[node1=8]", "2,[node1=]", "2,[nosuch=4]", "2,[localhost=4]", "2,[@nosuch=4]", "2,[node*=4]", "2,"]
RULES = ["to slots=2", "users * to slots=2", "users {*} to slots=2", "users alice,bob to slots=2", "users alice, bob to slots=2",
         "users {alice,@staff} to slots=2", "users !alice,* to slots=2", "users { * } to slots=2", "users @nosuch to slots=2",
         "projects p1 to slots=2", "projects !* to slots=2", "projects nosuch to slots=2", "pes smp to slots=2",
         "queues all.q to slots=2", "queues all.q@node1 to slots=2", "queues nosuch to slots=2", "hosts NODE1 to slots=2",
         "hosts {@allhosts} to slots=$num_proc", "hosts {*} to slots=$num_proc*2", "hosts * to slots=$num_proc",
         "hosts nosuch to slots=2", "hosts node1 users * to slots=2", "name first users * to slots=2", "name 1st to slots=2",
         "to slots=2,lic=1", "to slots=2, lic=1", "to slots=2 lic=1", "to slots = 2", "to s=2", "to h_vmem=4g", "to h_rt=1:0:0",
         "to os=linux", "to flag=true", "to slots=-1", "to slots=1.5", "to slots=many", "to nosuch=1", "to slots", "users *",
         "users * slots=2", "to slots=2\nlimit to slots=3", ""]
COMPLEX_ROWS = [
    "fresh fr INT <= YES YES 0 0", "fresh fr int <= yes no 0 0", "fresh fr INT <= y j 0 0", "fresh fresh INT == FORCED NO 0 0",
    "fresh fr INT <= NO YES 1 0", "fresh fr INT <= NO YES 0 0", "fresh fr INT <= FORCED YES 1 0", "fresh fr INT <= YES NO 1 0",
    "fresh fr INT >= YES YES 0 0", "fresh fr INT <= YES YES NONE 0", "fresh fr INT <= YES YES -1 0", "fresh fr INT <= YES YES 0 -5",
    "fresh fr INT <= YES YES 0 1.5", "fresh fr INT <= YES YES 0 high", "fresh fr DOUBLE < YES NO 0.0 0",
    "fresh fr MEMORY <= YES YES 1g 0", "fresh fr MEMORY <= YES YES 1GB 0", "fresh fr TIME <= YES NO 0:0:0 0",
    "fresh fr BOOL == YES NO FALSE 0", "fresh fr BOOL <= YES NO 0 0", "fresh fr BOOL EXCL YES YES 0 1000",
    "fresh fr BOOL EXCL YES NO 0 0", "fresh fr BOOL == YES YES 0 0", "fresh fr STRING == YES NO NONE 0",
    "fresh fr STRING == YES NO text 0", "fresh fr STRING <= YES NO NONE 0", "fresh fr STRING == YES YES NONE 0",
    "fresh fr CSTRING != YES NO NONE 0", "fresh fr RESTRING == YES NO NONE 0", "fresh fr HOST == YES NO NONE 0",
    "fresh fr FLOAT <= YES NO 0 0", "fresh fr INT =< YES NO 0 0", "fresh s INT <= YES NO 0 0", "fresh NONE INT <= YES NO 0 0",
    "fresh-1 fr-1 INT <= YES NO 0 0", "fresh.1 1fr INT <= YES NO 0 0", "Fresh Fr INT <= YES NO 0 0", "lic li INT <= YES YES 0 0",
    "fresh fr INT <= YES NO 0", "fresh fr INT <= YES NO 0 0 NO", "fresh fr INT <= YES NO 0 0 # why", "# only a comment",
    "fresh\tfr\tINT\t<=\tYES\tNO\t0\t0", "a_name_of_more_than_twenty_letters a_long_shortcut_too INT <= YES NO 0 0"]


@dataclass(frozen=True)
class Kind:
    """`letters` follow -A, -M and -s in qconf's options. Each of `values` is tried in place of the field's own."""
    letters: str
    name_key: str
    start: dict[str, str]
    values: dict[str, list[str]]
    list_option: str
    delete_option: str
    prefix: str = ""

    def text(self, fields: dict[str, str]) -> str:
        lines = "".join(f"{key} {value}\n" for key, value in fields.items())
        return "{\n" + lines + "}\n" if self.letters == "rqs" else lines


def kind(letters: str, name_key: str, start: dict[str, str], values: dict[str, list[str]], prefix: str = "") -> Kind:
    names = {name_key: [prefix + name for name in NAMES]} if name_key != "hostname" else {}
    return Kind(letters, name_key, {name_key: prefix + "fresh"} | start, names | values, f"-s{letters}l",
                "-dul" if letters == "u" else f"-d{letters}", prefix)


ACCESS = {"user_lists": SETS, "xuser_lists": SETS}
SHARES = {"oticket": COUNTS, "fshare": COUNTS}
QUEUE_START = dict(
    hostlist="node1", seq_no="0", load_thresholds="NONE", suspend_thresholds="NONE", nsuspend="1", suspend_interval="00:05:00",
    priority="0", min_cpu_interval="00:05:00", processors="UNDEFINED", qtype="BATCH INTERACTIVE", ckpt_list="NONE",
    pe_list="smp mpi", rerun="FALSE", slots="2", tmpdir="/tmp", shell="/bin/sh", prolog="NONE", epilog="NONE",
    shell_start_mode="posix_compliant", starter_method="NONE", suspend_method="NONE", resume_method="NONE",
    terminate_method="NONE", notify="00:00:60", owner_list="NONE", user_lists="NONE", xuser_lists="NONE",
    subordinate_list="NONE", complex_values="NONE", projects="NONE", xprojects="NONE", calendar="NONE", initial_state="default",
    **{f"{side}_{what}": "INFINITY" for what in ("rt", "cpu", "fsize", "data", "stack", "core", "rss", "vmem") for side in "sh"})
QUEUE = kind("q", "qname", QUEUE_START, dict(
    hostlist=HOST_LISTS, seq_no=COUNTS, load_thresholds=LOADS, suspend_thresholds=LOADS, nsuspend=COUNTS, suspend_interval=TIMES,
    priority=["-20", "19", "20", "21", "+5", "low"], processors=["1-4", "NONE", "2"],
    qtype=["BATCH", "batch", "B", "INTERACTIVE BATCH", "BATCH,INTERACTIVE", "BATCH BATCH", "PARALLEL", "NONE", ""],
    ckpt_list=["nosuch", "none"], pe_list=[*lists("smp", "mpi"), "make smp", "smp,[node1=mpi smp]", "NONE,[@one=smp]"],
    rerun=[*TRUTHS, "FALSE,[node1=true]"], slots=COUNTS + OVERRIDES, tmpdir=["/scratch", "/scratch/", "scratch", "/a b", "NONE", ""],
    shell=["/bin/bash", "bash", "/bin/bash -l", "NONE", ""], prolog=COMMANDS, starter_method=COMMANDS,
    terminate_method=[*COMMANDS, "SIGTERM", "15", "TERM"], notify=TIMES,
    shell_start_mode=["unix_behavior", "UNIX_BEHAVIOR", "script_from_stdin", "unix", "NONE"], owner_list=lists("alice", "bob"),
    subordinate_list=["other.q", "other.q=2", "other.q=0", "other.q=2,all.q", "other.q=2 all.q=1", "slots=2(other.q)",
                      "slots=2(other.q:1:sr, all.q:2:lr)", "other.q@node1", "other.q=many", "nosuch", "fresh", "NONE"],
    complex_values=[*VALUES, "lic=2,[node1=lic=4,os=linux]", "NONE,[node1=lic=4]"], projects=PROJECTS, xprojects=PROJECTS,
    calendar=["night", "nosuch", "none", "night,[node1=NONE]"], initial_state=["enabled", "disabled", "DISABLED", "off"],
    h_rt=TIMES, s_cpu=TIMES, h_vmem=[*SIZES, "1G,[node1=2G]"], h_core=SIZES, **ACCESS))
HOST = kind("e", "hostname", dict(
    hostname="node2", load_scaling="NONE", complex_values="NONE", user_lists="NONE", xuser_lists="NONE", projects="NONE",
    xprojects="NONE", usage_scaling="NONE", report_variables="NONE"), dict(
    hostname=["NODE2", "global", "nosuch", "template"], load_scaling=["np_load_avg=2", "np_load_avg=0.5,mem_free=2", "nla=2",
                                                                      "np_load_avg=x", "nosuch=2"],
    complex_values=VALUES, projects=PROJECTS, xprojects=PROJECTS, usage_scaling=["cpu=2", "mem=0.5,cpu=2", "cpu=x", "nosuch=1"],
    report_variables=lists("cpu", "mem_free"), **ACCESS))
KINDS = [
    QUEUE, HOST,
    kind("hgrp", "group_name", {"hostlist": "node1"}, {"hostlist": [*HOST_LISTS, "@fresh"]}, "@"),
    kind("p", "pe_name", dict(
        slots="8", user_lists="NONE", xuser_lists="NONE", start_proc_args="NONE", stop_proc_args="NONE", allocation_rule="$pe_slots",
        control_slaves="FALSE", job_is_first_task="TRUE", urgency_slots="min", accounting_summary="FALSE", qsort_args="NONE"), dict(
        slots=COUNTS, start_proc_args=COMMANDS, control_slaves=TRUTHS, urgency_slots=["max", "avg", "MIN", "4", "0", "most"],
        allocation_rule=["$fill_up", "$round_robin", "$FILL_UP", "fill_up", "4", "04", "0", "-1", ""], **ACCESS)),
    kind("prj", "name", dict(oticket="0", fshare="0", acl="NONE", xacl="NONE"), dict(acl=SETS, xacl=SETS, **SHARES)),
    kind("user", "name", dict(oticket="0", fshare="0", delete_time="0", default_project="NONE"),
         dict(default_project=PROJECTS, delete_time=["4102444800", "-1", "soon"], **SHARES)),
    kind("u", "name", dict(type="ACL", fshare="0", oticket="0", entries="carol"), dict(
        type=["DEPT", "ACL DEPT", "DEPT,ACL", "acl", "NONE", "GROUP", ""], entries=[*lists("carol", "dave"), "@wheel", "c*"], **SHARES)),
    kind("cal", "calendar_name", dict(year="NONE", week="NONE"), dict(
        year=["1.1.2031", "1.1.2031-31.1.2031=off", "1.jan.2031=8-12=suspended", "1.1.2031,2.1.2031=on", "30.2.2031", "1.1.31",
              "2031-01-01", "1.1.2031=off 2.1.2031=on", "off", "none", ""],
        week=["mon-fri=8-18", "mon-fri=8:30-18:15:10=suspended", "sat,sun", "sat-sun=off", "fri-mon=22-6", "MON", "monday",
              "0-24", "8-8", "8-25", "mon=8-12,13-17=off tue=on", "mon-fri = 8-18", "suspended", "mon=closed", ""])),
    kind("rqs", "name", dict(description="NONE", enabled="TRUE", limit="to slots=9"), dict(
        description=["few", '"few"', '"two words"', "two words", '""', '"it\'s"', '"a, b"', '"open', "none", "a#b", '"a # b"', ""],
        enabled=TRUTHS, limit=RULES)),
]
SETTINGS = dict(
    mailer=["/bin/false", "mail", "none"], prolog=COMMANDS, login_shells=lists("bash", "sh"), min_uid=COUNTS[:1], projects=PROJECTS,
    enforce_project=TRUTHS, enforce_user=["false", "AUTO", "true", "sometimes"], reschedule_unknown=TIMES, max_u_jobs=COUNTS,
    loglevel=["log_info", "LOG_ERR", "info"], finished_jobs=COUNTS, gid_range=["20000-20100", "20000", "low"],
    qmaster_params=["ENABLE_FORCED_QDEL=true", "A=1,B=2", "A=1 B=2", "NONE"], execd_params=["KEEP_ACTIVE=true", "S_DESCRIPTORS=1k"],
    auto_user_default_project=PROJECTS, auto_user_delete_time=TIMES, max_aj_tasks=COUNTS, **ACCESS)
SCHEDULER = dict(
    maxujobs=COUNTS, queue_sort_method=["seqno", "SEQNO", "seq_no"], job_load_adjustments=LOADS, load_adjustment_decay_time=TIMES,
    load_formula=["slots", "-slots", "np_load_avg+slots*2", "load_avg - slots", "$slots", "2*slots", "1", "os", "nosuch", "NONE"],
    params=["MONITOR=1", "PROFILE=false,MONITOR=0", "DURATION_OFFSET=5", "nosuch=1", "NONE"], halftime=COUNTS,
    usage_weight_list=["cpu=1,mem=0,io=0", "mem=0.5,cpu=0.5,io=0", "cpu=1", "cpu=x", "NONE"], weight_user=["1", "0.1234567", "-1", "1e2", "x"],
    weight_tickets_share=COUNTS, share_override_tickets=TRUTHS, policy_hierarchy=["SFO", "ofs", "O", "OO", "NONE", "X"],
    max_reservation=COUNTS, default_duration=TIMES, schedd_job_info=["TRUE", "job_list 1-5", "yes"])

FIXTURES = [
    ("prj", {"name": "p1"}), ("prj", {"name": "p2"}), ("u", {"name": "staff", "entries": "alice,root"}), ("user", {"name": "alice"}),
    ("cal", {"calendar_name": "night", "year": "1.1.2031"}), ("hgrp", {"group_name": "@one"}), ("p", {"pe_name": "spare"}),
    ("q", {"qname": "other.q", "complex_values": "lic=4,os=linux"}), ("rqs", {"name": "base", "limit": "users {*} to slots=6"}),
]
OWN_COMPLEXES = ("lic li INT <= YES YES 0 0\nos os RESTRING == YES NO NONE 0\nflag fl BOOL == YES NO 0 0\n"
                 "speed sp DOUBLE <= YES NO 0 0\n")


def configure(cells: Cells) -> None:
    """What the two have from the start is made Grid Engine's, and the same is added to both."""
    def theirs(*options: str) -> str:
        return cells.theirs.run("env", "SGE_SINGLE_LINE=1", "qconf", *options).output

    def put(option: str, text: str) -> None:
        cells.write("global", text)
        cells.require("qconf", option, "global")

    put("-Mc", theirs("-sc") + OWN_COMPLEXES)
    put("-Mq", theirs("-sq", "all.q"))
    put("-Mp", theirs("-sp", "mpi"))
    put("-Mconf", theirs("-sconf").replace("$SGE_ROOT", "/nonexistent"))
    put("-Msconf", theirs("-ssconf").replace("schedd_job_info                   true", "schedd_job_info false"))
    for letters, fields in FIXTURES:
        found = next(kind for kind in KINDS if kind.letters == letters)
        put(f"-A{letters}", found.text(found.start | fields))
    cells.require("qconf", "-au", "root", "deadlineusers")
    cells.run("qconf", "-as", "node2")
    cells.require("qmod", "-d", "*")

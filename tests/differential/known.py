"""The differences that stay. Each names the words in docs/differences.md that give its reason.

A command reads `FAMILY: PART | PART`, with each part quoted as for a shell. In a difference, `status 1 0` has Grid Engine's
exit status first, and its lines begin with - where qspool's begin with +.
"""
from dataclasses import dataclass


@dataclass(frozen=True)
class Known:
    reason: str
    command: str
    difference: str = ""


def part(*forms: str) -> str:
    """Any of these, as one whole part of a command."""
    return rf"(?s)(: |\| )({'|'.join(forms)})( \||$)"


ONLY_WE_ACCEPT = r"^status [1-9]\d* 0"
ONLY_WE_REFUSE = r"^status 0 [1-9]"
BOTH_REFUSE = r"^status [1-9]\d* [1-9]|^words "
PATHS = "-[eioS]"
VARIABLES = "-(v|ac|sc|dc)"
TIMES = "-(a|dl)"
NUMBERS = "-(js|ot|p|tc)"
ATTRIBUTE = r"-[amrd]attr \w+ "
UNCHECKED_FIELDS = ["gid_range", "load_adjustment_decay_time", "load_formula", "loglevel", "mailer", "params", "policy_hierarchy",
                    "processors", "prolog", "qtype B", "report_variables", "schedd_job_info", "shell", "shell_start_mode NONE",
                    "start_proc_args", "type NONE", "usage_scaling"]

UNCHECKED = "Some values that Grid Engine refuses are stored"
CRASHES = "a crash, a wrapped number"
MORE_FORMS = "A form that can mean only one thing is accepted"
MORE_NAMES = "Names and accounts may have more characters"
DEFAULTS = "A field that a file leaves out has its default"
NONSENSE = "A value that makes no sense is refused"
EMPTY = "An empty argument is an error"
STRICT_NAMES = "An object's name has none of"
WHOLLY = "A command on several objects changes all or none"
STATUS = "A failure names its cause and exits non-zero"
OWN_WORDS = "Messages about malformed arguments"
NORMAL_FORM = "Values are stored in one form"
AS_WRITTEN = "Times in objects are shown as they were written"
LISTS = "Lists lose their duplicates"
QUOTES = "Quotes around a value are dropped"
SHOWN_WHOLE = "shows all of a list of paths"
ABSOLUTE = "A relative `-wd` is made absolute"
DECIMAL = "Integers are decimal"
ESCAPED = "XML is escaped"
FREE_NOW = "go by what is free now"
QALTER = "`qalter` reports in its own way"
QRESUB = "`qresub` copies in the order of job numbers"
EDITS = "treats `qtype` as the list that it is"
MAKE = "`make` is left out of a `pe_list`"
FIRST_FAULT = "Of several faults in one command"
SHELL = "The default shell is bash"
SUMS = "`qacct` prints a line of zeros"
MEMORY = "Memory requests reserve the host's memory"
BOOKED = "`qrstat -ar` shows the environment and slots that were granted"
REPEATED = "A repeated option gets no warning"
ORDER = "reports in the order of the options"
ONCE = "A job that is named twice is acted on once"
FOLDED = "held tasks share a line"
FILE_FAULT = "A fault in a `-@` file is an error"
DIRECTIVES = "In a script's directives: `-b` and `-C`"
FURTHER_SLOTS = "a job's further slots have bare lines"
EXTENDED_XML = "`qstat -ext -xml` has the time of the start"
MATCHING = "`qconf -sobjl` matches single entries of lists"

KNOWN = [
    Known(CRASHES, "", r"^status -\d+"),
    Known(CRASHES, part(f"{TIMES} 6912312359", f"{NUMBERS} 2147483648", r"-hold_jid\S* (99999999999|1x)", "-l h_vmem=inf", "-ar 0")),
    Known(CRASHES, part(r"-M '?(ann@|@one\S*|a@b@c|NONE|ann@\S+ bob\S+)", "-l ''", r"-pe smp (-|1-3,2-6|'2 4'|2,[34]|4,2)", "-N x{99,}",
                        r"-\w+ ARRAY\.3-2[78]:6", "-h u[Un]", "-s phu", r"\S+ (JOB-ARRAY|JOB:ARRAY)", r"-hold_jid(_ad)? 0")),
    Known(CRASHES, part(r"description .*#.*", ATTRIBUTE + "description .*#.*", "group_name .@größe.", "group_name @x+",
                        "calendar_name 'größe'", "complex_values lic=(-1|many)", ".fresh fr BOOL EXCL.*", "subordinate_list other.q=0")),
    Known(CRASHES, r"^qalter: -(A|N) '(two words|größe)'"),
    Known(ESCAPED, "", "%lt;"),
    Known(DECIMAL, part(r"\S+ (\w+=)?(010|008)")),

    Known(MORE_FORMS, part(r"-\w+ '?[^ ']+,? [^']+'?", r"-\w+ ''", r"-\w+ (NONE|none)", f"{NUMBERS} '5 '", "-[mh] [a-z],[a-z]",
                           r"-binding (explicit:0,0:0,0|none)", r"-hold_jid\S* (JOB|ARRAY)\.\S*", r"-(pe|u|h) \S*([*|@$,]|SMP|global)\S*( 2)?",
                           r"-l '?(h_vmem=1.5gb|s(lots)?=\d|h(ostname)?=.*|h_rt=9+:0:0|lic=-1|mf=1G|mem_free=1G,mf=2G|h_vmem=inf)'?",
                           f"{PATHS} (node1:a,node1:b|logs/12:30.log)",
                           "'?JOB,? ARRAY'?", "JOB,JOB", r"(-j )?'alpha\|beta'", "-", "--", "-b y -- echo", r"'#\$\$ -cwd'"),
          ONLY_WE_ACCEPT),
    Known(MORE_FORMS, r"^qmod: (.* \| )?-\w+ (alpha|\S*[,|]\S*|'.*')( \||$)", ONLY_WE_ACCEPT),
    Known(MORE_FORMS, r"^qresub: (-u |'?[a-zA-Z*?\[])", r"^status [45] "),
    Known(MORE_FORMS, part(r"-(hold_jid|j) 'JOB,? ARRAY'", "-q 'all.q, other.q'", r"-u ('root alice'|@staff|'\$user')", r"-h 'node\*'",
                           r"-l 'h(ostname)?=.*[|!*].*'", "-l 'lic = 1'", r"-l 'os=\(a'", "-wd ''")),
    Known(MORE_FORMS, r"^qconf attributes.*(all.q,other.q|node1,\s?node2|'node2 node1')"),
    Known(DEFAULTS, r"^qconf -[AM]", r'required attribute "\w+" is missing|value == NULL'),
    Known(DEFAULTS, r"^qconf -Mconf: (.* \| )?\w+( \||$)"),
    Known(MORE_NAMES, part(r"-[AN] .*", "1st.sh", "-b y 'echo a; echo b'", r"\w*name '?(@?größe|@template|@NONE)'?"), ONLY_WE_ACCEPT),
    Known(MORE_FORMS, r"^qconf.*(''|[\w=], ?|lic = 2|slots = 2|\{ \* \}|BATCH BATCH|cpu (cpu|mem_free)|p1 p2|=[\d.]+ \w+=|@node1|# why|0 0 NO)",
          ONLY_WE_ACCEPT),
    Known(UNCHECKED, rf"^qconf.*\b({'|'.join(UNCHECKED_FIELDS)}|group_name @all|fresh fr (BOOL|INT|STRING)) ?", ONLY_WE_ACCEPT),
    Known(MORE_FORMS, r"^qconf names.*: -s\w+ ((\S+),\2|'')$", ONLY_WE_ACCEPT),
    Known(MORE_FORMS, r"^qconf attributes.*-dattr .*@", ONLY_WE_ACCEPT),
    Known(MORE_FORMS, r"^qconf -Mconf", "only a single value is allowed"),

    Known(EMPTY, r" ''( |$)", r"^status \d+ [1-9]|^words "),
    Known(STRICT_NAMES, r"^qconf -A\w+: (.* \| )?\w*name ", ONLY_WE_REFUSE),
    Known(NONSENSE, part("-@ (nosuch|logs)", f"{TIMES} 203102301530", rf"{NUMBERS} (4294967296|9+)", "-l (h_rt=-5|h_rt|h_vmem=-1G|flag=2|=1|h=localhost)",
                         "-h localhost", r"-pe smp( 2\.[05]| 10000000)?", f"{PATHS} (node1)?:", "-binding linear:0",
                         r"-t (0|0-5|5-1|1-|1\.5|214748364[78]|UNDEFINED|'1 - 3')", r"(-\w+ )?(JOB\.2|ARRAY\.(5-3|0|31|31-40|3,5))",
                         "-ar 99", r"-masterq \S+", "-N 'two words'", "-h [Un]", "-f", "-u NONE", "-tc ('5 '|2147483648)", r".#\$ -N .one."),
          r"^status \d+ [1-9]|^words "),
    Known(NONSENSE, r"^qconf (-[AM]|attributes)", r"(?s)^status 0 1.*\+.*(is not|given twice|is missing|unknown attribute|no limit follows"
                                                  r"|different values|is no list|has no attribute|no rule|are missing|does not exist|complex_values)"),
    Known(NONSENSE, r"^qconf attributes.*-dattr", "is no list"),
    Known(NONSENSE, r"^qconf names.*(@ONE|-Ahgrp (nosuch|empty))|^qconf -Ahgrp: (.* \| )?nosuch", r"^status \d \d"),
    Known(WHOLLY, r"^qconf names.*: -d\w+ \S+,\S+$|^qresub: JOB,999999"),
    Known(STATUS, r"^qconf (names|queries)", r"^status 0 1"),
    Known(OWN_WORDS, part(r"-binding \S+", "-l =1", r"-(q|masterq) ('all.q,? other.q'|all.q@)", r"-(qs|explain) \S+", "hostlist @fresh",
                          r"-M\w+ stranger", "-mq nosuch"), "^words "),
    Known(OWN_WORDS, part("-a[sh] node1", "-Mrqs twin"), r"already exists|removed"),
    Known(REPEATED, r" \| ", "option has already been set"),
    Known(REPEATED, r"^qalter: (.* \| )?(-\w+) .*\| \2 |^qstat: (.* \| )?-j.*\| -j"),
    Known(ORDER, r"^q(alter|mod): .* \| ", r"(?s)\A(stdout [-+][^\n]*\n?)+\Z"),
    Known(ONCE, r"^q(alter|del|hold|rls|resub): .*(JOB|ARRAY|alpha|eta|\*|all|-u ).* \| .*(JOB|ARRAY|alpha|eta|\*|all|-u )"),
    Known(ONCE, r"^q(alter|del|hold|rls|resub): (?=.*-t )(?=.*(JOB|alpha|eta|\*|all|-u ))"),
    Known(CRASHES, r": -h \| -h$"),
    Known(ONCE, r"^q(del|hold|rls): (?=.*-t )(?=.*ARRAY\.|.*-t .*-t )"),
    Known(REPEATED, rf"({PATHS}) .*\| \1 ", "^stored -\\w+_list"),
    Known(REPEATED, r"^q(stat|host): (.* \| )?-F.*\| -F|^qacct: (.* \| )?(-[jlq]) .*\| \4 "),
    Known(FURTHER_SLOTS, r"^qstat: (?=.*-(t|g d?t))(?=.*-(ext|pri|urg|r)\b)", r"SLAVE|Full jobname: +gamma"),
    Known(NONSENSE, r"^qmod: .*'\*'.*-t 3", "invalid queue or job"),
    Known(MORE_FORMS, part("''"), ONLY_WE_ACCEPT),
    Known(UNCHECKED, "^qconf", "multiple occurrences of"),
    Known(NONSENSE, r"-w [vp]", r'needs -t|only specify "-hold_jid_ad"'),
    Known(NONSENSE, rf"({PATHS}|-l) .*\| \1 ", ONLY_WE_REFUSE),
    Known(SUMS, r"^qacct: .* \| ", r"(?s)^stdout -HOST CLUSTER.*^stdout \+HOST  CLUSTER"),
    Known(EXTENDED_XML, r"^qstat: (?=.*-xml)(?=.*-ext)", r"^stdout \+ *<(JA?[TB]_\w+_time|cpu_usage)>"),
    Known(FOLDED, r"^q(hold|alter): .*-h ", r"^stored - .* hqw "),
    Known(FILE_FAULT, "^option file: ", r'"STDIN"|_successor_list|^stored \+directive_prefix'),
    Known(NONSENSE, "^(directive|option file)", r"is not closed"),
    Known(DIRECTIVES, r"^directive.*-(b|C) "),
    Known(FIRST_FAULT, r" \| ", BOTH_REFUSE),

    Known(QUOTES, part(f"{VARIABLES} '.*'", rf"{VARIABLES} (A=|A=,B=2|\+A=1|-A)"), r"^stored "),
    Known(SHOWN_WHOLE, part(rf"{PATHS} \S*,\S*"), "^stored "),
    Known(SHOWN_WHOLE, r"\|.* -[eio] ", "_path_list"),
    Known(ABSOLUTE, "-wd ", r"^stored \+cwd: +/"),
    Known(LISTS, part(r"-hold_jid \S+,\S+", "-q all.q,all.q", r"-s\w+ (\S+),\S+", ".*('p1 p1'|'staff staff'|'node1 node1'|'carol carol').*")),
    Known(LISTS, r"(-q|-masterq|-hold_jid) .*\| \1 ", r"^stored -\S+_list.* (\S+,)?([\w.@*]+),(\S+,)?\2(,|$)"),
    Known(LISTS, part("-masterq all.q,all.q"), "^stored -master"),
    Known(LISTS, part("-V", "-verify", "-mattr queue complex_values .*"), "env_list|job_name|complex_values"),
    Known(NORMAL_FORM, part("-l (h_rt=1.5|lic)", "-q all.q@NODE1", "job.sh a 'b c' ''", "-- ''", "-sq .*@.*", "entries 'carol dave'",
                            rf"({ATTRIBUTE})?(priority \+5|\w+ '/bin/true  two  blanks'|\w+ (UNIX_BEHAVIOR|DISABLED|none))( \S+)?",
                            r"slots '2,\[node1 = 4]'", f"({ATTRIBUTE})?description '\"\"'( base)?", "load_formula 'load_avg - slots'",
                            "limit 'hosts NODE1 to slots=2'", "hostlist ''")),
    Known(AS_WRITTEN, "h_rt=1:0:0", "^stored -.*h_rt=3600"),
    Known(FREE_NOW, r"^q(stat|select|host): (.* \| )?-l (s(lots)?=\d|mf=|mem_free=|h_vmem=inf|lic)"),
    Known(QALTER, r"^qalter: (.* \| )?-(v|V|cwd|hold_jid\S*|w|ot 0|P ''|verify)( |$)", "^stdout|^stored"),
    Known(QRESUB, r"^qresub: ", r"^stdout [-+](Your job|modified hold)|^stored - .* qw "),
    Known(EDITS, r"^qconf attributes.*-[ad]attr \w+ qtype"),
    Known(EDITS, r"^qconf attributes.*-aattr", r"^stdout \+(No modification|root@node1 modified)"),
    Known(SUMS, r"^qacct: (.* \| )?-(slots|ar|e) ", r"^stdout (-(SLOTS|AR|.*(SLOTS|AR) )|\+ +0 +0.000)"),
    Known(MORE_FORMS, r"^qacct: (.* \| )?-(j 2.7|(o|P|pe|q) '.*\*.*')"),
    Known(NONSENSE, r"^qacct: (.* \| )?-(j 1,2|slots x)|^qrsub: (.* \| )?-(d -5|d INFINITY|e 203102301530|N (none|NONE)|pe NONE 2)"),
    Known(CRASHES, r"^qrsub: (.* \| )?-(A|N) ('two words'|'größe'|''|none|NONE|x{99,})"),
    Known(MORE_FORMS, r"^qrsub: (.* \| )?-(terse|u '?!?alice|l 'os=.a b.')"),
    Known(MEMORY, r"^qrsub: (.* \| )?-l h_vmem=(1T|9+G)", ONLY_WE_REFUSE),
    Known(BOOKED, "^qrsub: ", r"^stored [-+](granted_parallel_environment|mail_)"),
    Known(MAKE, "pe_list 'make smp'"),
    Known(SHELL, part("-sq( '')?"), "^stdout -shell"),
    Known(MATCHING, "-sobjl "),
]

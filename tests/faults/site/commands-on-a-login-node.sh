# With no variable and no shared spool folder, all commands work on login and compute nodes, and make no spool there.
# options: --hosts 10
qspool init --shared
printf 'hostname node2\n' >described && qconf -Ae described
qconf -aattr hostgroup hostlist node2 @allhosts
qconf -mattr queue slots 7 all.q@node2
site cut node9
says 'node9 was not added' "$(qspool host add 'node[1-10]' --via ssh -- -o ConnectTimeout=1 2>&1)"
site mend node9
await 'ssh node9 true'
qspool host add 'node[1-10]' --via ssh || exit
qspool host add login1 login2 --via ssh --login || exit
qspool host remove master
is "$(qconf -sel | xargs)" "$(echo node{1..10})"
is "$(alice qhost | awk 'NR > 3 { print $1 }' | xargs) / $(alice qconf -ss | xargs)" "$(echo node{1..10} / login1 login2 node{1..10})"
says 'all.q@node2 +BIP +0/0/7 ' "$(alice qstat -f)"
says 'login2 +ssh +0 +login +up' "$(alice qspool host list)"

echo '-A site' >/var/spool/qspool/default/common/sge_request
echo '-u *' >/var/spool/qspool/default/common/sge_qstat
cat >job.sh <<'JOB'
. "$SGE_ROOT/$SGE_CELL/common/settings.sh"
echo $SGE_O_HOST $SGE_ROOT $SGE_ACCOUNT $(hostname) $(env -i $SGE_ROOT/bin/$ARC/qsub -terse -h -b y true)
JOB
alice qsub -sync y -cwd -l h=node3 job.sh || exit
is "$(alice qspool logs 1)" 'login1 /var/spool/qspool site node3 2'
says 'sge_o_host: +node3' "$(on bob@node4 qstat -j 2)"
says ' alice +hqw' "$(on bob@login2 qstat)"
says '^alice@login1 sets scheduling priority' "$(alice qalter -p -1 2)"
is "$(on bob@node5 qacct -j 1)" "$(qacct -j 1)"
says 'alice' "$(alice qspool usage)"
says 'default on master \(shared\) answers' "$(alice qspool doctor)"
is "$(alice sh -c '. /var/spool/qspool/default/common/settings.sh; echo $SGE_ROOT $(qconf -sss)')" '/var/spool/qspool master'
says '1 held' "$( (sleep 2 && echo q) | alice script -qec 'stty rows 30 cols 100; qspool top' /dev/null | sed 's/\x1b\[[0-9;]*[A-Za-z]/ /g' | tr -s ' ')"

# An accounting file of several parts.
line=$(grep -v '^#' /var/spool/qspool/default/common/accounting)
yes "$line" | head -n 20000 >>/var/spool/qspool/default/common/accounting
is "$(alice qacct -j 1 | grep -c jobnumber)" 20001

install "$(dirname "$QSPOOL")/libdrmaa.so" "$SITE/bin"
cat >session.py <<'END'
import ctypes, sys
drmaa, template, job = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.create_string_buffer(128)
status, code, words = ctypes.c_int(), ctypes.c_int(), (ctypes.create_string_buffer(999), ctypes.c_size_t(999))
assert drmaa.drmaa_init(None, *words) == 0 == drmaa.drmaa_allocate_job_template(ctypes.byref(template), *words)
assert drmaa.drmaa_set_attribute(template, b"drmaa_remote_command", b"/bin/false", *words) == 0
assert drmaa.drmaa_run_job(job, ctypes.c_size_t(128), template, *words) == 0
assert drmaa.drmaa_wait(job.value, job, ctypes.c_size_t(128), ctypes.byref(status), ctypes.c_long(-1), None, *words) == 0
drmaa.drmaa_wexitstatus(ctypes.byref(code), status, *words)
print(job.value.decode(), code.value)
END
is "$(alice python3 session.py "$SITE/bin/libdrmaa.so")" '3 1'

# The configuration's file has the login hosts, and a host that is removed forgets the site.
qspool config export >site.yaml
is "$(qspool config apply site.yaml)" 'The spool already matches.'
says 'no spool, and this machine belongs to the site of "master"' "$(alice env SGE_ROOT="$PWD/typo" qstat 2>&1)"
is "$(find "$SITE/export" "$SITE/work" "$SITE"/disks/{login*,node*} -name spool.db)" ''
qspool host remove login2 'node[3-4]'
await '[[ -z $(find "$SITE"/disks/{login2,node3,node4}/spool -type f) ]]'
says 'must connect as root, and does not on login2' "$(qspool host add login2 --via ssh --login --address alice@login2 2>&1)"

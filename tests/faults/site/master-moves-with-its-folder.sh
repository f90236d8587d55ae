# With the spool on a shared file system, another machine takes a dead master's place, and only when told to.
# options: --hosts 3 on node3
export SGE_ROOT=$SITE/nfs/root
make_site
gated >/dev/null
await '[[ -s ran ]]'
is "$(alice qrsh printenv SGE_ROOT) $(on master env -u SGE_ROOT qconf -sss)" "$SGE_ROOT master"
says 'in use on the machine "master".*--login' "$(on alice@login2 qstat 2>&1)"
alice qspool wait 1 &
site crash master
says 'in use on the machine "master"' "$(on login2 qstat 2>&1)"
touch go
on node2 qspool init --adopt || exit
wait $!
is "$? $(alice qconf -sss) $(on node2 qconf -am bob 2>&1)" '3 node2 root@node2 added "bob" to manager list'
for host in node1 node2; do is "$(alice qrsh -now n -l h=$host hostname)" $host; done

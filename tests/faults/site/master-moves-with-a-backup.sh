# A login node becomes the master from a backup. Jobs on nodes go on and are collected, also one that started since.
# options: --hosts 3 on node3
make_site
qspool host add login2 --via ssh --login
early=$(gated) late=$(gated -h)
await '[[ -s ran ]]'
qspool backup "$PWD/backup"
alice qrls "$late"
unknown=$(gated)
await '[[ $(wc -l <ran) == 3 ]]'
# Looking at a copy leaves the hosts alone.
on master cp -a backup /var/spool/copy
says 'this spool is a backup' "$(QSPOOL_ROOT=/var/spool SGE_CELL=copy qspool host list)"
says 'init --adopt' "$(QSPOOL_ROOT=/var/spool SGE_CELL=copy qspool scheduler auto 2>&1)"

alice qspool wait "$unknown" 2>complaint &
misled=$!
on alice@login2 qspool wait "$early" &
await '[[ $(pgrep -cf "^qspool wait") == 2 ]]'
says 'cp -aT BACKUP /var/spool/qspool/default' "$(on login2 qspool init --adopt 2>&1)"
on login2 cp -aT backup /var/spool/qspool/default
on login2 rm -r /var/spool/qspool/bin
is "$(on login2 qconf -sss)" master
on login2 qspool init --adopt || exit
# The old master is still alive, and is refused.
await 'qspool host list | grep -q "node1.*the master \"login2\" has taken this host over"'
site crash master
new() { on login2 "$@"; }
new sh -c 'test -x /var/spool/qspool/bin/*/qsub' || exit
new qspool scheduler auto
await '[[ $(alice qstat | awk "NR > 2 { print \$1, \$5 }" | xargs) == "$early r $late hr" ]]'
says "job $unknown.1 on node. is not in the backup" "$(new cat /var/spool/qspool/default/spool/qmaster/schedd/messages)"
kill -0 "$(awk -v job="$unknown" '$1 == job { print $3 }' ran)" || exit
wait "$misled"
is $? 1
says "no longer knows job $unknown" "$(cat complaint)"
touch go
wait $!
is $? 3
is "$(alice qsub -terse -sync y $Q true | head -1) $(alice qconf -sss) $(on bob@login2 qconf -sss)" '4 login2 login2'
await '[[ -z $(alice qstat) ]]'
is "$(alice qacct -j | awk '$1 == "exit_status" { print $2 }' | sort | xargs) $(wc -l <ran)" '0 3 3 3'

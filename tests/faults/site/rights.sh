# On a login node users keep to their own jobs, and root owns the site only from an administrative host.
make_site
qconf -am bob
job=$(SECRET=hidden alice qsub -terse -h -V $Q true)
for user in bob root; do
  for command in "qdel $job" "qalter -N x $job" "qrls $job" "qmod -sj $job" "qresub $job" 'qconf -am eve' 'qmod -d all.q' \
    'qconf -ah login1' 'qspool scheduler manual' "qspool backup $PWD/copy" 'qspool host remove node2' 'qspool serve'; do
    # shellcheck disable=SC2086
    says 'host "login1" is not an admin host|not allowed|only root|belongs to the site' "$(on $user@login1 $command 2>&1)"
  done
  is "$(on $user@login1 qstat -j "$job" | grep -c hidden)" 0
done
is "$(alice qstat -j "$job" | grep -c hidden) $(states) $(qconf -sm | xargs)" '1 hqw bob root'
says 'host "node1" is not an admin host' "$(on bob@login1 qrsh -l h=node1 qconf -am eve 2>&1)"
qconf -dm bob
says 'bob - you do not have the necessary privileges' "$(on bob@login1 qdel "$job" 2>&1)"

# Nor does a job of root's take it to the master.
qspool host add master --via local
own=$(qsub -terse -h $Q true)
says 'not an admin host' "$(on login1 qalter -v BASH_ENV=/x "$own" 2>&1)"
smuggled=$(on login1 qsub -terse -l h=master $Q qconf -am eve)
says 'only from administrative hosts' "$(qspool why "$smuggled")"
says 'set min_uid' "$(qspool doctor)"

qconf -ah login1
on login1 qdel "$job" "$smuggled" || exit
on login1 qspool backup "$PWD/copy" || exit
qconf -ds node2
says 'host "node2" is not a submit host' "$(on alice@node2 qsub $Q true 2>&1)"
qconf -ds login1
says 'host "login1" is not a submit host' "$(alice qsub $Q true 2>&1)"
qspool config export >site.yaml
is "$(qconf -ss | xargs) / $(qspool config apply site.yaml)" 'master node1 / The spool already matches.'
says 'only after `qspool host add login2 --via ssh --login`' "$(qconf -as login1,login2 2>&1)"
alice qsub -h $Q true || exit
qconf -ah node1
says 'manager of the site: node1' "$(qspool doctor)"
says 'do not reach this spool: login2' "$(qspool doctor)"
chmod 600 /var/spool/qspool/default/common/accounting
says 'Permission denied' "$(alice qacct 2>&1)"

# A second login node, whose locks are its own, is refused without harm. It gets the spool once the first has let go.
first() { on alice@login1 "$@"; }
second() { on alice@login2 "$@"; }
first qsub $Q sleep 300 >/dev/null
await '[[ $(first qstat) == *" r "* ]]'
says 'in use on the machine "login1".*--adopt' "$(second qstat 2>&1)"
says 'in use on the machine "login1"' "$(second qspool init --adopt 2>&1)"
says 'fuse.*on this machine' "$(first qspool doctor)"
for _ in 1 2 3; do first qsub -h -N kept $Q true >/dev/null; done
pkill -KILL -f '^qspool __dispatcher'
is "$(first qstat | grep -c kept) jobs, then id $(first qsub -terse -h $Q true)" '3 jobs, then id 5'
first qdel 1 >/dev/null
await '! first qstat -j 1'
first qspool scheduler manual
is "$(second qstat | grep -c hqw)" 4

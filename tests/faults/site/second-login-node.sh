# A second login node, whose locks are its own, reaches a personal spool by ssh, or else is refused without harm.
first() { on alice@login1 "$@"; }
second() { on alice@login2 "$@"; }
first qsub $Q sleep 300 >/dev/null
await '[[ $(first qstat) == *" r "* ]]'
says ' sleep +alice +r ' "$(second qstat)"
is "$(echo in | second qrsh -now n 'echo $(cat) $(hostname) $SGE_O_HOST')" 'in login1 login2'
says 'in use on the machine "login1"' "$(second qspool init --adopt 2>&1)"
site cut login1
says 'in use on the machine "login1", which ssh does not reach.*--adopt' "$(second qstat 2>&1)"
site mend login1
says 'fuse.*on this machine' "$(first qspool doctor)"
for host in login1 login2 login1; do on alice@$host qsub -h -N kept $Q true >/dev/null; done
pkill -KILL -f '^qspool __dispatcher'
is "$(second qstat | grep -c kept) jobs, then id $(first qsub -terse -h $Q true)" '3 jobs, then id 6'
first qdel 1 >/dev/null
await '! first qstat -j 1'
first qspool scheduler manual
is "$(second qstat | grep -c hqw)" 4

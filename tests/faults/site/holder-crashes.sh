# A machine that crashes with the spool gets it back by itself. Another one needs --adopt, and loses nothing either.
on alice@login1 qsub -h $Q true >/dev/null
site crash login1
says 'in use on the machine "login1"' "$(on alice@login2 qstat 2>&1)"
site boot login1
is "$(on alice@login1 qsub -terse -h $Q true)" 2
is "$(on alice@login1 qsub -terse -h $Q true)" 3
site crash login1
on alice@login2 qspool init --adopt
is "$(on alice@login2 qsub -terse -h $Q true) $(on alice@login2 qconf -sel)" '4 login2'
site boot login1
is "$(on alice@login1 qconf -sss)" login2

# A container with a new name adopts its spool. A second machine with the holder's name does not.
on alice@login1 qsub -h $Q true >/dev/null
on login2 hostname login1
says 'in use on the machine' "$(on alice@login2 qstat 2>&1)"
pkill -KILL -f '^qspool __dispatcher'
on login1 hostname container
is "$(on alice@login1 qsub -terse -h $Q true) $(on alice@login1 qconf -sel)" '2 container'

# Queues add up within a source and are replaced by a later one; -M replaces; -m, -l and -hold_jid add up.
printf '#$ -q a.q -l a=1,b=2 -M a@x -m b -hold_jid 1\n#$ -q b.q -l a=5 -M b@x -m e -hold_jid 2 -N one#two\n' >job.sh
shown() { qsub -verify "$@" job.sh | grep -E '^(hard|mail|jid|job_name)'; }
run shown
run shown -q c.q -M c@x -m a -hold_jid 3 -l b=7
run shown -m n -q c.q -q d.q

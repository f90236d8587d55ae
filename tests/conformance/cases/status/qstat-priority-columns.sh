# qstat -urg and -pri add the parts of a job's priority; -s z, -s ha, -s hj and -s hd pick further jobs.
quiet qsub -sync y -N gone -b y true
await_empty
quiet qsub -h -p 10 -t 1-2 -b y true
quiet qsub -a 203001011200 -b y true
quiet qsub -hold_jid 3 -b y true
quiet qsub -t 1-2 -hold_jid_ad 2 -b y true
for option in -urg -pri '-urg -pri' '-ext -urg' '-f -urg' '-f -ext' '-f -g t' '-s z' '-f -s z' '-s ha' '-s hj' '-s hd' \
  '-U root -s ha' '-pe smp -s ha'; do
  run qstat $option
done
run qstat -urg -pri -xml -s ha
run qstat -s z -xml

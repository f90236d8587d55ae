# qstat -j says why each job waits.
# hosts: 2
quiet qmod -d all.q@node2
quiet qsub -h -b y true
quiet qsub -l arch=other -b y true
quiet qsub -hold_jid 1 -b y true
quiet qsub -a 203001011200 -b y true
quiet qsub -o /no/such -b y true
await_state 5 Eqw
settle
for job in 1 2 3 4 5; do qstat -j $job | sed -n '/^scheduling info/,$p'; done

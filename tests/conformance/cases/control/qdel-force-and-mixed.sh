# qdel reports running and waiting tasks of one array apart, and -f drops a running job at once.
# slots: 3
quiet qsub -b y sleep 300
await_running 1
quiet qsub -t 1-6 -b y sleep 300
await_running 3
quiet qmod -d all.q
run qdel -f 1
run states
run qdel 2.20
run qdel 2.2-4
run qdel 2 -t 20-30
await '! states | grep -q dr'
run qdel 2
await_empty
run qdel -u nobody

# qmod -s, -us, -c and -r take jobs or queues, say when nothing changes, and -f forces.
quiet qsub -r n -b y sleep 300
quiet qsub -r y -t 1-2 -b y sleep 300
quiet qsub -h -b y true
await_running 3
for option in '-s 1' '-sj 1' '-f -sj 1' '-us 1' '-usj 1' '-sj 2' '-usj 2.1' '-us 2' '-sj 3' '-c all.q' \
  '-s all.q' '-sq all.q' '-us all.q' '-f -d all.q' '-sj 99' '-s nosuch'; do
  run qmod $option
done
await_running 3
qmod -r 2.1
await_state 2.1 Rq
qmod -rq all.q | grep ^Pushed
await_state 2.2 Rq
qmod -f -rj 1
await_state 1 Rq
run states

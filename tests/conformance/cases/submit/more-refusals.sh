# What qsub says of requests that cannot be meant.
echo true >job.sh
for option in '-P nosuch' '-l load_avg=1' '-l h=nosuch' '-l h_vmem=lots' '-t 1-100000' '-ar 5' '-dl 203001011200' \
  '-hold_jid_ad 1' '-masterq all.q' '-q all.q@nosuch' '-q a.q,b.q' '-N none' '-N 2a' '-w e -l arch=other'; do
  run qsub $option job.sh
done
run qsub nosuch.sh
run qsub
run qsub -b y

# qalter names each thing that it has changed, and qstat -j then shows the new values.
. "$CONFORMANCE/objects.sh"
add_project genome
quiet qconf -au root deadlineusers
echo true >job.sh
quiet qsub -h -t 1-2 job.sh
quiet qsub -h -t 1-2 -pe smp 2 job.sh
for option in '-a 203001011200' '-dl 203101011200' '-binding linear:1' -cwd '-wd /tmp' '-i in' '-j y' '-js 4' \
  '-soft -l h_rt=4' '-M a@b' '-m b' '-masterq all.q' -notify '-ot 4' '-P genome' '-p 4' '-q all.q' '-soft -q all.q' \
  '-r y' '-R y' '-S /bin/sh' '-tc 1' '-w v' '-hold_jid 1,99' '-hold_jid_ad 1' '-h u'; do
  run qalter $option 2
done
run qalter 2 -- a b
run qalter -verify -N other 2
run qalter -N q -o x -A b -p 3 -h o -l h_rt=3 -m e -e y -v A=1 -q all.q@node1 -js 1 -j n -r n -ac k=v -P genome 2
run qalter -u root -p 0
qstat -j 2 | grep -vE '^(sge_o|env_list|version|scheduling info| )'
refused predecessor qalter -hold_jid 2 2
refused tasks qalter -N x 2.1

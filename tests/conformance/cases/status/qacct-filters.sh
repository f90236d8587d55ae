# qacct groups and narrows by every column of a record, and by time.
line() { echo "$1:$2:$3:$4:job$5:$5:$6:0:$7:$7:$(($7 + 100)):0:0:100:1.5:0.5:2048:0:0:0:0:1:2:0:3:4:0:0:0:5:6:$8:physics:$9:${10}:0:2.0:0.25:0.125:NONE:0.0:NONE:1048576:0:0"; }
{ echo '# Version: 8.1.9'
  line all.q node1 staff ann 1 sge 1700000000 genome smp 4
  line all.q node2 staff bob 2 grant 1700100000 NONE NONE 1
  line long.q node1 guests ann 3 grant 1700200000 genome mpi 16; } >records
for option in '' -A '-A grant' -ar -D -g '-g staff' -h '-u ann' -pe '-pe smp' -P '-P genome' -slots -m \
  '-q long.q' '-q all.q@node1' '-o -g -P -D -A -pe -slots -q -h' '-b 202311150000' '-e 202311150000' \
  '-b 202311142214' '-E -b 202311142214' '-b 202311140000 -d 1' '-j job3' '-j nosuch' '-j 1 -t 2'; do
  run qacct -f records $option
done
sh_run 'qacct -f records -j -o bob | tail -5'

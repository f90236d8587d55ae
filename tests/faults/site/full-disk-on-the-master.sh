# While the master's disk is full, sessions on nodes go on and their commands list jobs. Ends are recorded once there is room.
mkdir /var/spool/qspool && mount -t tmpfs -o size=8m,mode=755 none /var/spool/qspool
make_site
job=$(gated -l h=node1)
alice qrsh -cwd -l h=node1 "$GATED" &
await '[[ $(states) == "r r" ]]'
cat /dev/zero >/var/spool/qspool/filler 2>/dev/null
touch "go.$job"
# A link gives a report up after half a minute.
await "((SECONDS > $((SECONDS + 40))))"
says ' r ' "$(on alice@node1 qstat)"
rm /var/spool/qspool/filler
touch go
wait $!
is "$? $(accounted "$job" exit_status)" '3 3'

# A backup that is restored under the same links takes up the job that has started since, and does not run it again.
make_site
job=$(gated -h)
qspool backup /var/spool/backup
alice qrls "$job"
await '[[ -s ran ]]'
qspool install --service=unit
pkill -f '^qspool __dispatcher'
await '! pgrep -f "^qspool __dispatcher"'
flock /var/spool/qspool/default/lock sh -c 'cd /var/spool && mv qspool/default old && mv backup qspool/default'
qspool scheduler auto || exit
alice qrls "$job"
is "$(states)" r
touch go
await is_empty
is "$(accounted "$job" exit_status) $(wc -l <ran)" '3 1'

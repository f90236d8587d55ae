# qrsh -noshell, -pty and -verbose; a signal that ends the command shows in the exit status.
quiet qconf -mattr queue tmpdir "$CASE_TMP" all.q
run qrsh -noshell echo '$JOB_ID'
sh_run "qrsh -pty n 'test -t 1 || echo pipe'"
sh_run 'qrsh -verbose true 2>/dev/null'
run qrsh 'kill -9 $$'
run qrsh -l arch=other true

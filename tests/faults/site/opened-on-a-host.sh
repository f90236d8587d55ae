# A spool that is opened on one of its SSH hosts does not run the master's jobs there.
first() { on alice@login1 "$@"; }
first qspool host add compute --via ssh --address node1 >/dev/null
first qspool scheduler manual
first qsub -l h=login1 $Q sh -c 'hostname >ran' >/dev/null
await '! pgrep -f "^qspool __(dispatcher|link)"'
is "$(on alice@node1 qconf -sss)" login1
site crash login1
says 'machine "login1", which ssh does not reach' "$(on alice@node1 qspool dispatch 2>&1)"
on alice@node1 qspool init --adopt
on alice@node1 qspool dispatch
says 'login1.*no way to it' "$(on alice@node1 qspool host list)"
says ' qw ' "$(on alice@node1 qstat)"
[[ ! -e ran ]]

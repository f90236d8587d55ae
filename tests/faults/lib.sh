# shellcheck shell=bash disable=SC2034
# Read before each script, which then starts in an empty folder that all users can write.
if [[ -n ${SLURM_SCRATCH:-} ]]; then
  mkdir -m 1777 "$SLURM_SCRATCH"/{bin,work} && cd "$SLURM_SCRATCH/work" || exit 2
  install "$QSPOOL" ../bin/qspool && ../bin/qspool install >/dev/null
  export PATH=$SLURM_SCRATCH/bin:$PATH SGE_ROOT=$SLURM_SCRATCH/root
fi

Q="-cwd -o /dev/null -j y -b y -shell n"
is_empty() { [[ -z $(qstat -u '*') ]]; }
states() { qstat -u '*' | awk 'NR > 2 { print $5 }' | xargs; }

show_state() { [[ -z ${SLURM_SCRATCH:-} ]] || { qspool list --all; qspool host list; squeue -t all; }; }

# await CONDITION: waits for far longer than it should take, and else ends the script.
await() {
  local deadline=$((SECONDS + 150))
  until eval "$1" &>/dev/null; do
    ((SECONDS < deadline)) || { echo "gave up waiting until $1"; show_state; exit 1; }
    sleep 0.1
  done
}

# is GOT WANTED: prints both, and ends the script unless they are equal.
is() { echo "got '$1', wanted '$2'"; [[ $1 == "$2" ]] || exit 1; }

# says PATTERN TEXT: the same for a text that must match.
says() { echo "wanted /$1/ in:" "${2//$'\n'/ }"; grep -qE -- "$1" <<<"$2" || exit 1; }

# Adds lines to slurm.conf, and starts the controller and the nodes again.
slurm_with() {
  printf '%s\n' "$@" >>"$SLURM_CONF"
  local nodes node
  nodes=$(sinfo -hN -o %N | sort -u)
  scontrol shutdown
  await '! pgrep -r D,R,S "^slurm(ctl)?d-wlm"'
  slurmctld-wlm -c
  for node in $nodes; do slurmd-wlm -N "$node" -d /usr/sbin/slurmstepd-wlm; done
  await '[[ $(sinfo -h -o %t | sort -u) == idle ]]'
}

# wrap TOOL: the folder ./tools gets Slurm's commands, with standard input as a script that runs before this one.
wrap() {
  local tool
  [[ -d tools ]] || { mkdir tools && for tool in sbatch scancel scontrol sinfo squeue; do ln -s "$(type -p $tool)" tools/; done; }
  rm "tools/$1"
  printf '#!/bin/bash\ncd %q\nreal=%q\n%s\nexec "$real" "$@"\n' "$PWD" "$(type -p "$1")" "$(cat)" >"tools/$1"
  chmod +x "tools/$1"
}

# make_site: a shared spool on the master, which runs no jobs, with node1, node2 and the login host login1.
make_site() {
  qspool init --shared
  qspool host add 'node[1-2]' --via ssh --slots 4
  qspool host add login1 --via ssh --login
  qspool host remove master
}
alice() { on alice@login1 "$@"; }
accounted() { qacct -j "$1" | awk -v field="$2" '$1 == field { print $2 }' | xargs; }
all_are_up() { ! qspool host list | grep -q unreachable; }

# A script that crashes the master runs on another machine, and its administrator's commands still run there.
if [[ -n ${SITE:-} && $(hostname) != master ]]; then
  for command in qacct qconf qmod qspool qstat; do eval "$command() { on master $command \"\$@\"; }"; done
fi

# set_global FIELD VALUE...
set_global() {
  SGE_SINGLE_LINE=1 qconf -sconf | tail -n +2 >global
  while (($#)); do sed -i "s|^$1 .*|$1 $2|" global && shift 2; done
  qconf -Mconf global
}

# A job that notes where it runs, waits for the file go.JOB or go, and exits with 3.
GATED='echo $JOB_ID $(hostname) $$ >>ran; until [ -e go -o -e go.$JOB_ID ]; do sleep 0.1; done; exit 3'
gated() { alice qsub -terse -cwd -o /dev/null -j y -b y "$@" "$GATED"; }
pid_of() { awk -v job="$1" -v host="$2" '$1 == job && $2 == host { print $3 }' ran; }

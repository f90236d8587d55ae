# shellcheck shell=bash
# Shared by the checks of both launchers. They run as root, within namespaces of their own.
set -euo pipefail

step() { echo "-- $* ($SECONDS s)"; }

fail() {
  echo "FAILED at line ${BASH_LINENO[*]}: $*" >&2
  qstat -f -u '*' -explain E >&2
  qspool list --all >&2
  qspool host list >&2
  exit 1
}

expect() { [[ $1 == "$2" ]] || fail "got '$1' and not '$2'"; }

# Waits, for far longer than it should take, until a command succeeds.
await() {
  local deadline=$((SECONDS + 120))
  until eval "$1"; do
    ((SECONDS < deadline)) || fail "gave up waiting until $1"
    sleep 0.05
  done
}

state() { qspool list --json | python3 -c 'import json, sys; print(*(job["state"] for job in json.load(sys.stdin)))'; }
accounted() { qacct -j "$1" | awk -v field="$2" '$1 == field { print $2 }' | xargs; }
kill_ours() { pkill -KILL -f "^qspool __$1 $SGE_ROOT/" || true; }
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }

# A folder that all users can reach, with the commands in it, and a spool that does not exist yet.
enter_scratch() {
  mount -t tmpfs none /mnt
  mkdir /mnt/bin "/mnt/work dir"
  chmod 1777 "/mnt/work dir"
  install -m 755 "${QSPOOL:-target/release/qspool}" /mnt/bin/qspool
  /mnt/bin/qspool install >/dev/null
  export PATH=/mnt/bin:$PATH SGE_ROOT=/mnt/personal
  unset QSPOOL_ROOT
  cd "/mnt/work dir"
}

# What must hold on either kind of host. The arguments are options that select it.
check_common() {
  step "environment, output, exit status and usage"
  local text=$'a "b" \'c\' $(id) `id`; %j\n#SBATCH -t x'
  cat >job.sh <<'JOB'
printf '%s|%s|%s %s %s\n' "$1" "$TEXT" "$JOB_NAME" "$NSLOTS" "$PE"
timeout 0.3 yes >/dev/null
exit 3
JOB
  TEXT=$text qsub "$@" -sync y -V -cwd -j y -o out -pe smp 2 -N 'n;$(id)%j' job.sh "$text" &>/dev/null && fail "no status"
  expect "$(<out)" "$text|$text|n;\$(id)%j 2 smp"
  expect "$(accounted 'n;*' exit_status)" 3
  [[ $(accounted 'n;*' cpu) != 0.000* ]] || fail "no usage"

  step "a job submits, lists and deletes jobs"
  cat >outer.sh <<JOB
set -e
qdel "\$(qsub -terse -h -b y true)"
qstat | grep -q outer
qsub $* -sync y -cwd -V -j y -o inner -b y echo inner ran
JOB
  qsub "$@" -sync y -V -cwd -j y -o outer.out outer.sh >/dev/null || fail "$(<outer.out)"
  expect "$(<inner)" "inner ran"

  step "a task of each line, one of which gets twice the memory, and one of which is resumed"
  local job
  cat >line.sh <<'JOB'
echo "$QSPOOL_LINE" $QSPOOL_ATTEMPT $(ulimit -v)
[ "$QSPOOL_LINE" != large ] || dd if=/dev/zero of=/dev/null bs=150M count=1 || exit
[ "$QSPOOL_LINE" != '$(bad)' ] || [ -e mended ]
JOB
  job=$(printf '%s\n' large '$(bad)' | qspool submit "$@" -terse --each-line - -V -cwd -o lines -e 'lines.$TASK_ID.err' -retry 1 -l h_vmem=100M line.sh)
  qspool wait "$job" 2>/dev/null && fail "a task has not failed"
  touch mended
  qspool retry "$job" >/dev/null
  qspool wait "$job"
  expect "$(LC_ALL=C sort lines | xargs)" '$(bad) 1 102400 $(bad) 1 102400 $(bad) 2 102400 large 1 102400 large 2 204800'

  step "a folder that is not there"
  job=$(qsub "$@" -terse -wd /no/such/folder -b y true)
  await '[[ $(state) == Eqw ]]'
  qstat -j "$job" | grep -q "must share users' files" || fail "no word on the file system"
  qdel "$job" >/dev/null
}

# In a shared spool, a job is its owner's, and so is whatever it asks of the spool.
check_shared() {
  step "a user's job, and that job's rights"
  qsub -h -b y true >/dev/null
  as 61001 qsub "$@" -sync y -V -cwd -j y -o users.out -b y \
    'id -u; qdel 1 >/dev/null || echo kept; qconf -am 61001 2>/dev/null || echo refused; qsub -terse -h -b y true' >/dev/null
  expect "$(xargs <users.out) $(stat -c %u users.out)" "61001 kept refused 3 61001"
  expect "$(qstat -j 3 | awk '$1 == "uid:" { print $2 }')" 61001
}

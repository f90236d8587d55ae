# shellcheck shell=bash
# Written by qspool install.
_qspool() {
  # Bash splits words at @, = and colons too, so the line is split anew.
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  local typed=${words[${#words[@]} - 1]} candidate
  COMPREPLY=()
  while IFS=$'\t' read -r candidate _; do
    COMPREPLY+=("${candidate:${#typed}-${#2}}")
  done < <(qspool __complete "${words[@]}" 2>/dev/null)
  [[ ${COMPREPLY[0]:-} == *= ]] && compopt -o nospace
  return 0
}
complete -o default -F _qspool qacct qalter qconf qdel qhold qhost qlogin qmod qquota qrdel qresub qrls qrsh qrstat qrsub qselect qstat qsub qspool

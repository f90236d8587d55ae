# The manual's way from a running Grid Engine cluster to qspool and back works as it is written.
# Each block of the page names its machine in its first line. Grid Engine's runs in a cell of its own.
mkfifo to-old from-old
"$PROJECT/tests/reference/with-gridengine" --hosts 2 bash -c \
  'while read -r script <to-old; do bash -e "$script" >old.out 2>&1 </dev/null; echo $? >from-old; done' &
old() { echo "$1" >step.sh && echo step.sh >to-old && [[ $(<from-old) == 0 ]] && cat old.out || { cat old.out >&2 && exit 1; }; }
old 'echo "10.77.0.99 login1" >>/etc/hosts; qconf -as login1; qconf -mattr queue slots 3 all.q@node2
  echo "-A site" >$SGE_ROOT/default/common/sge_request; echo "node2 node2-ib" >$SGE_ROOT/default/common/host_aliases
  printf "SGE_CELL=default\nSGE_QMASTER_PORT=6444\nSGE_EXECD_PORT=6445\n" >$SGE_ROOT/default/common/settings.sh
  qsub -sync y -o /dev/null -j y -b y true'
old_root=$(old 'echo $SGE_ROOT') || exit

awk '/^```sh/ { file = sprintf("block.%02d", ++count); next } /^```/ { file = "" } file { print >file }' "$PROJECT/docs/moving.md"
sed -i "s|/opt/sge|$old_root|g; s|/home/move|$PWD/move|g" block.*
mkdir move
for block in block.*; do
  case $(head -1 "$block") in
    "# On Grid Engine's master") old "$(<"$block")" ;;
    '# On the new master') bash -e "$block" || exit ;;
    '# On a login node, as a user') SGE_ROOT=$old_root alice bash -e "$block" || exit ;;
    *) echo "$block names no machine" && exit 1 ;;
  esac >"said.$block"
  cat "said.$block"
  if grep -q 'qmod -e .\*.$' "$block" && grep -q 'new master' "$block"; then
    says 'all.q@node2 +BIP +0/0/3 ' "$(alice qstat -f)"
    is "$(alice qrsh -l h=node2-ib 'echo $(hostname) $SGE_ACCOUNT') $(accounted 1 owner)" 'node2 site root'
  fi
done
says 'no effect: flush_submit_sec 1' "$(cat said.*)"
says 'qspool host add node1 node2 --via ssh$' "$(cat said.*)"
says 'qspool host add login1 --via ssh --login' "$(cat said.*)"
says 'to end that: qconf -dh node1,node2' "$(cat said.*)"
says 'hello from node1' "$(cat said.*)"
says 'owner +alice' "$(old 'qacct -j hello')"
says 'exited with exit code 0' "$(old 'qsub -sync y -o /dev/null -j y -b y true')"

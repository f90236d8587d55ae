# qrsh, qlogin and attach from any submit host to any node: streams, status, terminal, signals, X11 and a dropped connection.
make_site
qspool host add master --via local
for from in login1 node1 master; do
  for to in node2 master; do
    is "$(echo in | on alice@$from qrsh -l h=$to 'echo $(cat) $(hostname) $(id -un); echo err >&2; exit 7' 2>errors; echo $?; cat errors)" \
      "in $to alice"$'\n7\nerr'
  done
done
qspool host remove master
is "$(seq 1000000 | alice qrsh cat | cksum) $(alice qrsh yes | head -1)" "$(seq 1000000 | cksum) y"

job=$(alice qsub -terse -l h=node2 -o /dev/null -j y -b y sleep 300)
await 'alice qspool attach $job true 2>/dev/null'
is "$(echo in | alice qspool attach "$job" 'echo $(cat) $(hostname) $(id -un) $JOB_ID')" "in node2 alice $job"
alice qdel "$job"

cat >terminal.py <<'END'
import fcntl, os, pty, struct, sys, termios
child, terminal = pty.fork()
if child == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    os.execvp("qlogin", ["qlogin", "-l", "h=node1"])
def expect(keys, text):
    os.write(terminal, keys)
    screen = b""
    while text not in screen:
        screen += os.read(terminal, 999)
expect(b"", b"successfully scheduled")
expect(b"echo $(stty size) on $(hostname)\n", b"31 97 on node1")
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 132, 0, 0))
expect(b"until stty size | grep 132; do sleep 0.05; done\n", b"50 132")
expect(b"sh -c 'echo a$((1 + 1)); exec sleep 999'\n", b"a2")
expect(b"\x03", b"^C")
expect(b"echo b$((2 + 1)); exit 6\n", b"b3")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
END
alice python3 terminal.py
is $? 6

# The server is what `ssh -X` leaves on a login node. It answers with the cookie that it was given.
cat >x11.py <<'END'
import os, socket, sys
if sys.argv[1] == "serve":
    server = socket.create_server(("127.0.0.1", 6010))
    open("listening", "w").close()
    while True:
        client = server.accept()[0]
        client.sendall(client.recv(48, socket.MSG_WAITALL)[32:].hex().encode())
        client.close()
client = socket.socket(socket.AF_UNIX)
client.connect("\0/tmp/.X11-unix/X" + os.environ["DISPLAY"].lstrip(":"))
client.sendall(b"l\0\x0b" + bytes(9))
print(client.recv(99).decode())
END
cookie=00112233445566778899aabbccddeeff
alice xauth add unix:10 . $cookie
alice python3 x11.py serve &
await '[[ -e listening ]]'
is "$(DISPLAY=localhost:10.0 alice qrsh -cwd python3 x11.py connect)" $cookie
is "$(DISPLAY=desk:0 alice qrsh printenv DISPLAY) $(DISPLAY=:0 alice qrsh -display other:1 printenv DISPLAY)" 'desk:0 other:1'

for ending in 'kill -TERM $(pgrep -x qrsh)' 'kill -KILL $(pgrep -x qrsh)' 'site crash login1; site boot login1' 'site crash node1'; do
  rm -f ran
  alice qrsh -cwd -l h=node1 "$GATED" 2>errors &
  await '[[ -s ran ]]'
  eval "$ending"
  wait $!
  [[ $ending != *node1 ]] || { says 'connection to job [0-9]+ was lost' "$(<errors)" && site boot node1; }
  await 'is_empty && ! kill -0 $(cut -d" " -f3 ran) && all_are_up && alice qstat'
done

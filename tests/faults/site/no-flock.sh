# A file system without flock is named as such.
cat >no-flock.c <<'END'
#include <errno.h>
int flock(int file, int operation) { errno = ENOSYS; return -1; }
END
cc -shared -fPIC -o no-flock.so no-flock.c
says 'file system \(fuse.*no working flock' "$(on alice@login1 env LD_PRELOAD="$PWD/no-flock.so" qstat 2>&1)"
says 'it has no flock' "$(on alice@login1 env LD_PRELOAD="$PWD/no-flock.so" qspool doctor)"

# shellcheck shell=sh
# qspool rewrites this file. A job's shell reads it before the job's own commands.
qspool_flags=$-
set +euvx

if [ -n "${QSPOOL_BASH_ENV+set}" ]; then
  BASH_ENV=$QSPOOL_BASH_ENV
  [ -n "$BASH_ENV" ] || unset BASH_ENV
fi

if [ -n "$QSPOOL_PROFILE" ]; then
  unset QSPOOL_PROFILE
  # shellcheck source=/dev/null
  [ ! -r /etc/profile ] || . /etc/profile
  for qspool_file in "$HOME/.bash_profile" "$HOME/.bash_login" "$HOME/.profile"; do
    if [ -r "$qspool_file" ]; then
      # shellcheck source=/dev/null
      . "$qspool_file"
      break
    fi
  done
fi

# A profile may have reset PATH, and the job must still find qsub and what -v PATH named.
case $PATH: in
  "$QSPOOL_PATH":*) ;;
  *) PATH=${QSPOOL_PATH:+$QSPOOL_PATH:}$PATH ;;
esac

# "conda" and "module" are shell functions, which a job does not always inherit. These load them on first use.
if [ -n "$CONDA_EXE" ] || command -v conda >/dev/null; then
  case $(command -v conda) in
    conda) ;;
    *)
      qspool_conda=${CONDA_EXE:-$(command -v conda)}
      qspool_conda=${qspool_conda%/*}/../etc/profile.d/conda.sh
      # shellcheck source=/dev/null
      [ ! -r "$qspool_conda" ] || conda() { unset -f conda && . "$qspool_conda" && conda "$@"; }
      ;;
  esac
fi
if [ -r "$MODULESHOME/init/sh" ] && ! command -v module >/dev/null; then
  # shellcheck source=/dev/null
  module() { unset -f module && . "$MODULESHOME/init/sh" && module "$@"; }
fi

if [ -n "${QSPOOL_BASH_ENV+set}" ] && [ -r "$BASH_ENV" ]; then
  unset QSPOOL_BASH_ENV
  # shellcheck source=/dev/null
  . "$BASH_ENV"
fi
unset QSPOOL_BASH_ENV QSPOOL_PATH QSPOOL_PRELUDE qspool_file

case $qspool_flags in *e*) set -e ;; esac
case $qspool_flags in *u*) set -u ;; esac
case $qspool_flags in
  *v*x* | *x*v*) unset qspool_flags && set -vx ;;
  *v*) unset qspool_flags && set -v ;;
  *x*) unset qspool_flags && set -x ;;
  *) unset qspool_flags ;;
esac

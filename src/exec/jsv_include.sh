# shellcheck shell=sh
# qspool rewrites this file. It gives a JSV script the functions that it expects.
# The script defines jsv_on_start and jsv_on_verify, and then calls jsv_main.

jsv_known=

jsv_say() { printf '%s\n' "$*"; }

# Each takes "param" or "env", and a name. Only a checked name is ever evaluated, never a value.
jsv_can_hold() { case $2 in '' | *[!A-Za-z0-9_]*) return 1 ;; esac; }
jsv_has() { if jsv_can_hold "$@" && eval "[ -n \"\${jsv_$1_$2+set}\" ]"; then echo true; else echo false; fi; }
jsv_value() { ! jsv_can_hold "$@" || eval "jsv_say \"\${jsv_$1_$2-}\""; }
jsv_forget() { ! jsv_can_hold "$@" || unset "jsv_$1_$2"; }
jsv_keep() {
  jsv_can_hold "$@" || return 0
  eval "jsv_$1_$2=\$3"
  case " $jsv_known " in *" $1:$2 "*) ;; *) jsv_known="$jsv_known $1:$2" ;; esac
}
jsv_each() {
  for jsv_entry in $jsv_known; do
    [ "${jsv_entry%:*}" != "$1" ] || "$2" "$1" "${jsv_entry#*:}"
  done
}
jsv_show() { [ "$(jsv_has "$@")" = false ] || jsv_log_info "got $1: $2='$(jsv_value "$@")'"; }

jsv_is_param() { jsv_has param "$1"; }
jsv_get_param() { jsv_value param "$1"; }
jsv_set_param() { jsv_keep param "$1" "${2-}" && jsv_say PARAM "$1" "${2-}"; }
jsv_del_param() { jsv_forget param "$1" && jsv_say PARAM "$1"; }
jsv_show_params() { jsv_each param jsv_show; }
jsv_clear_params() { jsv_each param jsv_forget; }

jsv_is_env() { jsv_has env "$1"; }
jsv_get_env() { jsv_value env "$1"; }
jsv_add_env() { jsv_keep env "$1" "${2-}" && jsv_say ENV ADD "$1" "${2-}"; }
jsv_mod_env() { jsv_keep env "$1" "${2-}" && jsv_say ENV MOD "$1" "${2-}"; }
jsv_del_env() { jsv_forget env "$1" && jsv_say ENV DEL "$1"; }
jsv_show_envs() { jsv_each env jsv_show; }
jsv_clear_envs() { jsv_each env jsv_forget; }
jsv_send_env() { jsv_say SEND ENV; }

# Parts a list such as l_hard into the entry named $2, and those before and after it.
jsv_part() {
  jsv_before='' jsv_found='' jsv_after=$(jsv_get_param "$1")
  while [ -n "$jsv_after" ] && [ -z "$jsv_found" ]; do
    jsv_entry=${jsv_after%%,*}
    jsv_after=${jsv_after#"$jsv_entry"}
    jsv_after=${jsv_after#,}
    if [ "${jsv_entry%%=*}" = "$2" ]; then jsv_found=$jsv_entry; else jsv_before=$jsv_before$jsv_entry,; fi
  done
}
jsv_sub_is_param() { jsv_part "$@"; if [ -n "$jsv_found" ]; then echo true; else echo false; fi; }
jsv_sub_get_param() { jsv_part "$@"; case $jsv_found in *=*) jsv_say "${jsv_found#*=}" ;; esac; }
jsv_sub_add_param() { jsv_part "$@"; jsv_set_param "$1" "$jsv_before$2${3:+=$3}${jsv_after:+,$jsv_after}"; }
jsv_sub_del_param() {
  jsv_part "$@"
  jsv_before=$jsv_before$jsv_after
  [ -z "$jsv_found" ] || jsv_set_param "$1" "${jsv_before%,}"
}

jsv_accept() { jsv_say RESULT STATE ACCEPT "$@"; }
jsv_correct() { jsv_say RESULT STATE CORRECT "$@"; }
jsv_reject() { jsv_say RESULT STATE REJECT "$@"; }
jsv_reject_wait() { jsv_say RESULT STATE REJECT_WAIT "$@"; }
jsv_log_info() { jsv_say LOG INFO "$@"; }
jsv_log_warning() { jsv_say LOG WARNING "$@"; }
jsv_log_error() { jsv_say LOG ERROR "$@"; }

jsv_main() {
  while IFS= read -r jsv_line; do
    jsv_rest=${jsv_line#* }
    case $jsv_line in
      START)
        jsv_clear_params
        jsv_clear_envs
        jsv_on_start </dev/null
        jsv_say STARTED
        ;;
      PARAM\ *) jsv_keep param "${jsv_rest%% *}" "${jsv_rest#* }" ;;
      ENV\ *)
        jsv_rest=${jsv_rest#* }
        jsv_keep env "${jsv_rest%% *}" "${jsv_rest#* }"
        ;;
      BEGIN) jsv_on_verify </dev/null ;;
      QUIT) return ;;
    esac
  done
}

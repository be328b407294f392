# shellcheck shell=bash
# What the scripts in the tables have at hand. They run in $HERE, and $N is their size.

export HOME=$HERE XDG_CONFIG_HOME=$HERE ZZZ_HOME=$HERE/home
# With the settings below, no mail can reach this machine's own.
export ZZZ_MAIL_SOCKET=$HERE/mail.socket
trap 'kill $(jobs -p) 2>/dev/null || :' EXIT

zzz() { "$PROGRAM" "$@"; }
there() { XDG_CONFIG_HOME=$THERE ZZZ_HOME=$THERE/home zzz "$@"; }
send() { zzz send "$@" --via "ZZZ_HOME='$THERE/home' '$PROGRAM' receive"; }
api() { curl -sS --fail-with-body --unix-socket "$ZZZ_HOME/socket" "http://localhost$1" "${@:2}"; }

# Every queue is paused, so that what is added only waits.
begin() {
  echo '(mail :sendmail "/bin/true" :from "zzz@example.invalid")' >zzz/config.sexp
  for queue in default system timed; do zzz pause --queue $queue; done
  there pause --queue default
}
# Returns when the ledger's writer has tidied up.
settle() { zzz queue timed --slots 1024; }
go() { zzz resume --queue default >&2; }

# x COUNT [CHARACTER]: so many bytes.
x() { head -c "$1" /dev/zero | tr '\0' "${2:-x}"; }
# each COUNT TEXT: a line for each number from 1, which takes the place of any % in the text.
each() { seq "$1" | sed "s|.*|${2//%/\&}|"; }
# nest COUNT BEFORE CORE AFTER
nest() { each "$1" "$2" && echo "$3" && each "$1" "$4"; }
# pad FILE SIZE CHARACTER: fills it up with lines of comment.
pad() { yes "$3$(x 1000)" | head -c $(($2 - $(wc -c <"$1"))) >>"$1"; }
# waiting COUNT [FLAG…]: adds so many jobs.
waiting() { each "$1" ': %' | zzz add "${@:2}" --lines - >/dev/null; }
# serve COMMAND…: starts it in the background, and sets $url to the first line that it prints.
serve() {
  rm -f url && mkfifo url
  "$@" >url &
  exec 9<url && read -r url <&9
}
# ended JOB: runs it, and says why if it does not succeed.
ended() { go && zzz wait "$1" || { zzz why "$1" && zzz log "$1" -n 3 && false; } >&2; }
# Starts the dashboard, for `ask PATH [FLAG…]`.
web() {
  serve "$PROGRAM" web
  token=${url#*token=} url=${url%/*} && address=${url#http://}
}
ask() { curl -sS --fail-with-body -H "Authorization: Bearer $token" "$url$1" "${@:2}"; }
# mirrored SITE PATTERN: mirrors a site of site.py, and fails unless that gives such a file. It leaves no job.
mirrored() {
  serve python3 "$TABLES/site.py" "$1" "$N"
  go && zzz mirror-site "$url" --to copy --retry 0 >&2 && zzz rm 1
  [ -n "$(find copy -name .zzz -prune -o -name "$2" -print)" ] || { echo not fetched >&2 && false; }
}

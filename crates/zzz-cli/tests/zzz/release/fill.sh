#!/usr/bin/env bash
# Puts every feature to use in a home, and leaves nothing in motion. zzz is $Z.
# shellcheck disable=SC2016  # The jobs' shells expand these.
set -euo pipefail
add() { "$Z" add --cwd / "$@"; }
submit() { "$Z" submit -; }
# For what is meant to fail.
see_through() { "$Z" wait "$@" || true; }

mkdir source
echo cargo >source/cargo
cp source/cargo cargo

cat >standing.sexp <<'END'
(queue "parked" :slots 2)
(queue "gpu" :slots 2 :resources (("GPU" "0" "1")))
(hook "guard" (run "true" :cwd "/") :on adding :queue "gpu")
(hook "audit" (run "cat" :cwd "/") :on ended :label "audited" :batch 10)
(every "yearly" "0 0 1 7 *" (run "true" :cwd "/" :label "audited") :tz "Europe/Berlin" :catch-up latest :overlap skip :jitter "10m")
(service "steady" (run "sleep" "infinity" :cwd "/") :instances 2 :label "fleet")
(service "stopped" (run "sleep" "infinity" :cwd "/") :on-failure mail-me)
(supervisor "pair" :strategy rest-for-one :intensity (3 "1m") :cool-down "1m"
  (service "set-up" (run "true" :cwd "/") :ready exit)
  (service "server" (sh "$ZZZ ready; exec sleep infinity" :cwd "/") :ready notify :grace "1s"))
END
"$Z" apply standing.sexp --as standing --wait
"$Z" service stop stopped
"$Z" pause --queue parked
printf 'CRON_TZ=UTC\n0 0 1 6 * date\n' | "$Z" crontab -

add --name plain --key once --label audited --sh 'seq 1200; echo err >&2; printf "\377"'
add --name flaky --retry 1 --backoff 0 --on-failure 'echo handled' --sh 'exit 3'
add --name late --timeout 10ms -- sleep 600
add --name quiet --max-silence 10ms -- sleep 600
add --name long --max-output 1K -- seq 2000
add --name missing -- /nowhere
add --name gpu --queue gpu --needs 2 --sh 'echo $GPU'
add --name undoable --rollback 'echo undone' --rollback-on manual -- echo 'done'
# These two fail only in the home that stores them.
in_this_home="[ \$ZZZ_HOME != $ZZZ_HOME ]"
add --name script --sh '$ZZZ step one -- sh -c "echo attempt \$ZZZ_ATTEMPT"; $ZZZ checkpoint append "saved $ZZZ_ATTEMPT"
  $ZZZ checkpoint load; '"$in_this_home"
for name in half bundled; do
  submit <<END
(seq :name "$name" :cwd "/"
  (run "echo" "first" :name "first")
  (par (run "true") (sh "$in_this_home"))
  (run "cat" (file "cargo")))
END
done
see_through 1-9999
add --name dependant --after half -- true

add --name cancelled --queue parked -- true
"$Z" cancel cancelled
for line in one two; do add --name merged --queue parked --merge lines --stdin "$line" -- cat; done
whole=$(printf 'a\nb\n' | add --queue parked --stdin - -- cat)
"$Z" split "$whole"
add --name timed --at 9000-01-01 -- true
submit <<'END'
(sh "true" :name "every-option" :queue "parked" :cwd "/" :priority 3 :label ("a" "b") :at "9000-01-01" :env (("A" "1") ("B" #f))
  :env-file "/dev/null" :stdin "text" :umask 027 :nice 5 :io-class idle :max-output 1M :timeout "1h" :keep-alive "1m"
  :health (probe (run "true")) :max-memory (1G pause) :max-cpu "2h" :stop-signal INT :stop-first main :grace infinity
  :leftovers wait :ok-exit (3 4) :retry infinity :backoff ("1s" 2 "1m") :retry-on (timeout 5) :retry-progress #t
  :give-up-after "1 day" :on-interrupt rerun :on-failure mail-me :mail-to "me@example.org" :mail-when failure)
#1=(sh "true" :name "cycle" :cwd "/" :on-success #2=(sh "true" :on-success #2#) :at "9000-01-01")
(http "http://127.0.0.1:1/" :cwd "/" :at "9000-01-01")
(mirror-site (url "http://127.0.0.1:1/") :cwd "/" :at "9000-01-01")
(send-mail (to "you@example.org") :subject "Later" :body "Text" :attach "cargo" :cwd "/" :at "9000-01-01")
END

"$Z" backup --from source --to backups --series pinned --keep 2
echo '(define (greet whom) (run "echo" "hello" whom :cwd "/"))' >greet.sexp
"$Z" name publish greet greet.sexp --to published
"$Z" bundle create bundled --name zzz://self/greet -o jobs.bundle

add --name sent --queue parked -- true
"$Z" send sent --via 'ZZZ_HOME=$PWD/other ZZZ_CONFIG=/dev/null $Z receive'
ZZZ_HOME=$PWD/other ZZZ_CONFIG=/dev/null "$Z" daemon stop --all

add --name interrupted --queue timed -- sleep 600
"$Z" daemon stop --all
"$Z" wait

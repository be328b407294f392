#!/usr/bin/env bash
# Has each command print its JSON, and gives a transcript. zzz is $Z, and its clock has just been set to 2030-06-15T10:00Z.
# shellcheck disable=SC2016  # Other shells expand these.
set -euo pipefail
export TZ=UTC ZZZ_HOME=$PWD/home
# These follow the machine, the moment or the wording, so only their type is given.
# A model's name and the doctor's other checks follow the machine too.
fleeting='bytes bytes_received bytes_sent cpu_seconds detail dir domain hash help message meaning origin peak_memory pid
  policy reason summary uid version waybill why'
ask() {
  echo "\$ zzz $*"
  local status=0
  "$Z" "$@" >answer || status=$?
  jq -cS --arg fleeting "$fleeting" --arg here "$PWD" '[$fleeting | scan("[a-z_]+")] as $fleeting |
    select(.check | IN(null, "settings", "home", "ledger", "daemon")) | (select(.kind == "model").name |= type) | walk(
    if type == "object" then with_entries(if .key | IN($fleeting[]) then .value |= type else . end)
    elif type == "string" then split($here) | join(".") | sub("^2030-06-15T10.*"; "NOW") | sub("[a-z0-9]{52}"; "KEY")
    else . end)' answer
  echo "exit $status"
}
other() { ZZZ_HOME=$PWD/other ZZZ_CONFIG=/dev/null "$@"; }
trap 'other "$Z" daemon stop --all' EXIT
later=(--json --at 9000-01-01)

ask daemon status --json
ask next --json '30 2 * * *' --tz Europe/Berlin --from 2027-03-27T00:00:00Z -n 2
cat >standing.sexp <<'END'
(queue "parked" :slots 2)
(hook "audit" (run "cat") :on ended :label "audited")
(every "yearly" "0 0 1 7 *" (run "true" :queue "parked") :tz "UTC")
(supervisor "top" (service "idle" (run "sleep" "infinity") :autostart #f))
END
ask check --json standing.sexp
echo '(run "true" :retry "often")' >wrong.sexp
ask check --json wrong.sexp
ask apply --json standing.sexp --dry-run
ask apply --json standing.sexp --wait
ask daemon status --json
ask service ls --json
ask service show --json idle
ask service status --json idle

ask pause --json --queue parked
ask queue ls --json
ask add --json --queue parked --stdin one -- cat
echo '(run "cat" :queue "parked" :stdin "two")' >job.sexp
ask submit --json job.sexp
ask merge --json 1 2
ask split --json 3
ask edit --json 1 --priority 3
ask pause --json 1
ask resume --json 1
ask cancel --json 1
ask wait --json 1
ask retry --json 1
ask rm --json 2
ask ls --json
"$Z" wait "$("$Z" add --name undoable --rollback true --rollback-on manual -- true)"
ask rollback --json undoable

ask every --json leap '0 0 29 2 *' --tz UTC -- true
ask schedule run --json yearly
ask schedule show --json yearly

ask http "${later[@]}" --detach http://127.0.0.1:1/
ask mirror-site "${later[@]}" --detach http://127.0.0.1:1/ --to mirror
ask send-mail "${later[@]}" --detach --to you@example.org --subject Later --body Text
ask mail-me "${later[@]}" --detach
mkdir source
echo cargo >source/cargo
ask backup --json --detach --from source --to backups --series pinned --name copy
"$Z" wait copy
ask backup ls --json backups
ask backup verify --json backups

echo '(define (greet whom) (run "echo" "hello" whom))' >greet.sexp
ask name publish --json greet greet.sexp --to published
ask name resolve --json zzz://self/greet
ask name trust --json
ask send --json "$("$Z" add --at 9000-01-01 -- true)" --via 'ZZZ_HOME=$PWD/other ZZZ_CONFIG=/dev/null $Z receive'
"$Z" bundle create "$("$Z" add --at 9000-01-01 -- true)" --name zzz://self/greet -o jobs.bundle >/dev/null
"$Z" model export stated.bundle >/dev/null
ask bundle show --json jobs.bundle
ask bundle show --json stated.bundle
other ask bundle open --json jobs.bundle
other ask bundle open --json jobs.bundle --accept-untrusted
other ask name trust --json
ask doctor --json

//! The list of commands, as `--help` shows it. Each one's arguments are beside its code.

use clap::Subcommand;

use super::{
    act, add, apply, backup, check, checkpoint, daemon, doctor, edit, every, hooks, import, ledger, log, ls,
    mail_output, merge, next, node, notify, output, packaging, queue, routine, run, schedule, service, shipping, show,
    stats, step, submit, trace, up, wait, web, why,
};

// Deferred, so that only the arguments of the command that was typed are built.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Queue a command, and print its id
    #[command(after_help = "Examples:
  zzz add -- make -j8
  zzz add --retry 3 --timeout 1h --after 41 --sh 'pg_dump app | zstd > app.zst'
  zzz add --at 'teatime tomorrow' -- ./remind
  zzz add --label sweep --lines jobs.txt
  zzz add --after-label sweep --after-any-end -- ./report")]
    Add(add::Args),

    /// Queue a command, follow its output, and exit with its status
    #[command(
        after_help = "Ctrl-C only detaches. The status is the job's own, 128+n for a signal, and 125 for zzz's errors.

Example:
  zzz run --timeout 10m -- ./long-thing"
    )]
    Run(run::Args),

    /// Queue the jobs in a file, all or none, and print their ids
    #[command(after_help = "Examples:
  zzz submit deploy.sexp --follow
  zzz submit copy-of-a-jobs-directory/
  echo '(run \"make\" :retry 2)' | zzz submit -")]
    Submit(submit::Args),

    /// Show every mistake in a file of jobs or declarations; runs nothing
    #[command(after_help = "Example:
  zzz check deploy.sexp")]
    Check(check::Args),

    /// List the recent and the active jobs, or a selection
    #[command(
        alias = "list",
        after_help = "Examples:
  zzz ls
  zzz ls --state failed --queue gpu
  zzz ls --all --json"
    )]
    Ls(ls::Args),

    /// Show all about a job
    #[command(after_help = "Example:
  zzz show 42 --json")]
    Show(show::Args),

    /// Print a job's or a service's output
    #[command(after_help = "Examples:
  zzz log 42 -f
  zzz log 42/migrate
  zzz log web -n 50 -f
  zzz log 42 --stderr --attempt last --timestamps")]
    Log(log::Args),

    /// Say why a job, a schedule or a service waits, or what happened to it
    #[command(after_help = "Examples:
  zzz why 42
  zzz why --state failed")]
    Why(why::Args),

    /// Sum up the jobs that have ended, also those that are no longer on record
    #[command(after_help = "Examples:
  zzz stats
  zzz stats --by name --days 7
  zzz stats --by day --label sweep --json")]
    Stats(stats::Args),

    /// Wait for jobs to end; with none given, until nothing runs or is due
    #[command(after_help = "With jobs given, it exits 0 only if all of them succeeded. At its --timeout it exits 124.

Examples:
  zzz wait 42 43
  zzz wait --label sweep --timeout 8h")]
    Wait(wait::Args),

    /// Cancel jobs, and return once their processes are gone and their rollbacks are over
    #[command(after_help = "Examples:
  zzz cancel 42
  zzz cancel --queue gpu --state waiting")]
    Cancel(act::Args),

    /// Run ended jobs again, with the same id and fresh retries
    #[command(
        after_help = "Jobs that were cancelled because of them come back too. A job that is backing off goes on at once.
Steps that have finished are not run again, unless they have been undone.

Examples:
  zzz retry 42
  zzz retry --failed
  zzz retry 42 --with release.sexp --dry-run"
    )]
    Retry(act::RetryArgs),

    /// Run the rollbacks of ended jobs, or go on with one that has failed; returns once they are over
    #[command(after_help = "Examples:
  zzz rollback 42
  zzz rollback 42 --abandon")]
    Rollback(act::RollbackArgs),

    /// Change jobs that are not running, or the nice value and I/O class of those that are
    #[command(
        after_help = "With one id or name, --queue and --label are changes. With none they select, and with several they are refused.
--set-queue and --set-label are always changes.

Examples:
  zzz edit 42 --priority 10
  zzz edit 42 --nice 19 --io-class idle
  zzz edit 42 --unset timeout -- make -j4
  zzz edit --label sweep --set-queue gpu"
    )]
    Edit(edit::Args),

    /// Make one job of waiting jobs that differ only in their stdin, and print its id
    #[command(after_help = "Examples:
  zzz merge 42 43
  zzz merge --label reindex")]
    Merge(merge::Args),

    /// Undo a merge, or divide a job by the lines of its stdin or a par into its parts; prints the ids
    #[command(after_help = "Examples:
  zzz split 44
  zzz split 44 --into 8")]
    Split(merge::SplitArgs),

    /// Move jobs to another machine, with their attachments and their progress, and print their ids there
    #[command(
        after_help = "Only what the other side lacks is sent. If the link is cut, the job is held until it is sent again.

Examples:
  zzz send 42 --to server --follow
  zzz send 42 --via 'docker exec -i lab zzz receive'
  zzz send --label sweep --state waiting --to gpu-box --set-queue gpu"
    )]
    Send(Box<shipping::send::Args>),

    /// The other end of `zzz send`: take jobs on stdin, and queue them
    #[command(after_help = "Example:
  zzz send 42 --via 'ssh server zzz receive'")]
    Receive,

    /// Carry jobs and names in signed files, to a machine with no network
    #[command(
        subcommand,
        after_help = "Examples:
  zzz bundle create 42 43 -o /media/stick/jobs.zzz
  zzz bundle show /media/stick/jobs.zzz
  zzz bundle open /media/stick/jobs.zzz"
    )]
    Bundle(shipping::bundle::Command),

    /// List, export, import, combine or remove what other homes are believed to have
    #[command(
        subcommand,
        after_help = "Examples:
  zzz model export /media/stick/lab.model
  zzz model import /media/stick/lab.model --as lab"
    )]
    Model(shipping::model::Command),

    /// Publish definitions under signed names, resolve those of others, and trust keys
    #[command(
        subcommand,
        after_help = "Examples:
  zzz name publish deploy deploy.sexp --to /var/www/html
  zzz name resolve zzz://ops/deploy --from https://example.org
  zzz name trust KEY --as laptop"
    )]
    Name(shipping::name::Command),

    /// Remove jobs and their logs, cancelling them and rolling them back first if need be
    #[command(after_help = "Examples:
  zzz rm 40-60
  zzz rm --state succeeded")]
    Rm(act::Args),

    /// Keep waiting jobs from starting and freeze running ones; or, with only --queue, start no more from it
    #[command(after_help = "Examples:
  zzz pause 42
  zzz pause --queue default")]
    Pause(act::PauseArgs),

    /// Undo a pause
    #[command(after_help = "Examples:
  zzz resume 42
  zzz resume --queue default")]
    Resume(act::PauseArgs),

    /// List the queues, or make, change or remove one
    #[command(after_help = "Examples:
  zzz queue ls
  zzz queue builds --slots 4 --max-load 8 --when-busy pause
  zzz queue gpu --resource CUDA_VISIBLE_DEVICES=0,1,2,3
  zzz queue rm builds")]
    Queue(queue::Args),

    /// List, drain or remove the nodes of a cluster
    #[command(
        subcommand,
        after_help = "Examples:
  zzz node ls
  zzz node drain b --wait"
    )]
    Node(node::Command),

    /// Run a command again and again, by a cron expression or at an interval
    #[command(after_help = "Given again with the same name, it changes the schedule.

Examples:
  zzz every nightly '30 2 * * *' --tz Europe/Berlin -- ./report
  zzz every sync 15m --timeout 10m --expect-success 1d --on-overdue ./page-me --sh 'rsync -a ~/work nas:'")]
    Every(every::Args),

    /// List, show, run, pause, resume or remove schedules
    #[command(
        subcommand,
        after_help = "Examples:
  zzz schedule ls
  zzz schedule run nightly"
    )]
    Schedule(schedule::Command),

    /// Print the next times of an expression, or what a time comes to; needs no daemon
    #[command(after_help = "Examples:
  zzz next '30 2 * * mon-fri' --tz Europe/Berlin
  zzz next --at 'noon + 3 days'")]
    Next(next::Args),

    /// Make the daemon's services, schedules, queues and hooks match a file, and print what that changes
    #[command(after_help = "Examples:
  zzz apply services.sexp --dry-run
  zzz apply /etc/supervisor/supervisord.conf
  zzz apply /etc/crontab /etc/cron.d
  zzz apply services.sexp --remove")]
    Apply(apply::Args),

    /// Run the services and schedules in files in the foreground, and print their output: a container's entry point
    #[command(
        after_help = "TERM or Ctrl-C stops them in reverse order, and a second one hurries. HUP reads the files again.

Examples:
  zzz up Procfile
  zzz up --raw /etc/services.sexp"
    )]
    Up(up::Args),

    /// List, show, start, stop, restart, signal, renice or ask after services
    #[command(
        subcommand,
        after_help = "Examples:
  zzz service ls
  zzz service restart web
  zzz service status"
    )]
    Service(service::Command),

    /// Show the services and their supervisors
    #[command(after_help = "Example:
  zzz tree")]
    Tree(service::Listing),

    /// List the hooks, and how far behind each is
    #[command(after_help = "Example:
  zzz hooks --json")]
    Hooks(hooks::Args),

    /// Print a crontab, a supervisord file or a Procfile in the job language; runs nothing
    #[command(after_help = "Examples:
  crontab -l | zzz import crontab - > schedules.sexp
  zzz import supervisord supervisord.conf > services.sexp")]
    Import(import::Args),

    /// Make a dated snapshot with rsync, or list, verify or restore those that there are
    #[command(after_help = "Examples:
  zzz backup --from /srv --to /mnt/backup --keep 30
  zzz backup --from ~/work --to nas:backups/work --keep-daily 7 --keep-monthly 12 --exclude '*.o'
  zzz backup ls /mnt/backup
  zzz backup restore /mnt/backup 2030-07-31 --into /tmp/then")]
    Backup(backup::Args),

    /// Copy a web site for reading offline; again, it fetches only what has changed
    #[command(after_help = "Example:
  zzz mirror-site https://example.org/docs/ --max-bytes 1G --on-failure mail-me")]
    MirrorSite(routine::MirrorSite),

    /// Make an HTTP request, and repeat it until it is answered
    #[command(after_help = "Examples:
  zzz http https://example.org/ping/nightly
  zzz http https://example.org/hook --body '{\"text\": \"done\"}' --header-file token.txt")]
    Http(routine::Http),

    /// Write a mail, and see it delivered
    #[command(after_help = "Example:
  zzz send-mail --to ops@example.org --subject Report --body 'Here it is.' --attach report.pdf")]
    SendMail(routine::SendMail),

    /// Mail yourself a notice, as the handler of that name does; a way to try the settings
    #[command(after_help = "Examples:
  zzz mail-me
  zzz add --on-failure mail-me -- ./long-thing")]
    MailMe(routine::MailMe),

    /// Inside a job: run a command once, and in later attempts replay its stdout
    #[command(after_help = "Examples:
  zzz step build -- make
  zzz step migrate --rollback './migrate down' -- ./migrate up
  version=$(zzz step version -- git describe)")]
    Step(step::Args),

    /// Inside a job: print the stdout of an earlier step
    #[command(after_help = "Example:
  ./deploy \"$(zzz output build)\"")]
    Output(output::Args),

    /// Inside a job: keep state for its later attempts, and get it back
    #[command(
        subcommand,
        after_help = "Examples:
  zzz checkpoint save \"$page\"
  page=$(zzz checkpoint load)"
    )]
    Checkpoint(checkpoint::Command),

    /// Inside a service with `:ready notify`: say that it is ready
    #[command(after_help = "Example:
  ./warm-up && zzz ready")]
    Ready(notify::Args),

    /// Inside a job or a service: say that it is alive, and how far it has got
    #[command(after_help = "Examples:
  while ./one-batch; do zzz alive; done
  zzz alive --progress \"$done of $all\"")]
    Alive(notify::Args),

    /// Print each event, and the decisions that it caused
    #[command(after_help = "Examples:
  zzz trace 42
  zzz trace web -n 20
  zzz trace -f --json")]
    Trace(trace::Args),

    /// Serve the dashboard, the API and metrics, and print their address
    #[command(
        after_help = "The address holds a token. Whoever has that can run commands as you, unless it is --read-only.

Examples:
  zzz web
  zzz web --port 8642 --token-file ~/.config/zzz-token --url https://zzz.example.org"
    )]
    Web(web::Args),

    /// Start, stop or ask after the daemon
    #[command(
        subcommand,
        after_help = "Examples:
  zzz daemon status --json
  zzz daemon restart"
    )]
    Daemon(daemon::Command),

    /// Check the settings, the disk, the daemon and the whole ledger
    #[command(after_help = "Examples:
  zzz doctor
  zzz doctor --salvage")]
    Doctor(doctor::Args),

    /// Back the ledger up, or move it to PostgreSQL or back
    #[command(
        subcommand,
        after_help = "Example:
  zzz ledger copy /mnt/backup/zzz"
    )]
    Ledger(ledger::Command),

    /// Print a script that completes zzz's commands in a shell
    #[command(after_help = "Example:
  zzz completions bash >~/.local/share/bash-completion/completions/zzz")]
    Completions(packaging::Completions),

    /// Write a man page for each command into a folder
    #[command(after_help = "Example:
  zzz man-pages ~/.local/share/man/man1")]
    ManPages(packaging::ManPages),

    // These are here to be listed. They read their own arguments, before this list is looked at.
    /// As the program of that name: install, list or edit a crontab
    Crontab,

    /// As the program of that name: run the commands on stdin at a later time
    At,

    /// As the program of that name: list the jobs that wait for a time
    Atq,

    /// As the program of that name: remove such jobs
    Atrm,

    /// As the program of that name: run the commands on stdin once the load is low
    Batch,

    /// As the program of that name: put the message on stdin in the mail queue
    Sendmail,

    /// As the program of that name: list the mail that has not been delivered, and why
    Mailq,

    #[command(hide = true)]
    Routine(routine::Process),

    #[command(hide = true)]
    WatchRelay,

    #[command(hide = true)]
    MailOutput(mail_output::Args),

    #[command(hide = true)]
    UndoSteps,

    #[command(hide = true)]
    StandIn(shipping::receive::StandIn),
}

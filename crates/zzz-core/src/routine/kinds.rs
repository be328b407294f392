//! What each routine can be told.

use std::path::PathBuf;

use zzz_sexp::Sexp;

use super::values::{Addresses, Header, Host, Link, Location, Sender, Size, Slot};
use super::{Fields, Role, Setting};
use crate::bytes::Bytes;
use crate::language::{JobReader, Problem};

/// A struct, and the table of its fields. Parts come first.
macro_rules! settings {
    ($type:ident { $($field:ident: $slot:ty, $role:ident $name:literal $placeholder:literal, $help:literal;)* }) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $type {
            $(#[doc = $help] pub $field: $slot,)*
        }

        impl $type {
            pub(super) const SETTINGS: &[Setting] = &[$(
                Setting { name: $name, placeholder: $placeholder, help: $help, shape: <$slot>::SHAPE, role: Role::$role },
            )*];
        }

        impl Fields for $type {
            fn read(&mut self, name: &str, values: &[&Sexp], reader: &JobReader<'_>) -> Result<(), Problem> {
                match name {
                    $($name => values.iter().try_for_each(|value| self.$field.read(value, reader)),)*
                    _ => Ok(()),
                }
            }

            fn values(&self) -> Vec<Vec<Sexp>> {
                vec![$(self.$field.write()),*]
            }
        }
    };
}

settings!(SendMail {
    to: Vec<Addresses>, Part "to" "ADDRESS", "Who it is for; may be repeated";
    cc: Vec<Addresses>, Option "cc" "ADDRESS", "Who gets a copy";
    bcc: Vec<Addresses>, Option "bcc" "ADDRESS", "Who gets a copy that the others do not see";
    from: Option<Sender>, Option "from" "ADDRESS", "The sender [default: the one in the settings]";
    subject: Option<String>, Option "subject" "TEXT", "Its subject";
    body: Option<Bytes>, Option "body" "TEXT", "Its text; the same as --stdin";
    enclose: Vec<PathBuf>, Option "enclose" "FILE", "As --attach, but the file is read when the job first runs";
    raw: bool, Option "raw" "", "Its one attachment, or else its stdin, is a whole message with its headers";
});

settings!(MailMe {
    to: Vec<Addresses>, Option "to" "ADDRESS", "Who is told [default: `:me` in the settings]";
    about: Option<String>, Option "about" "TEXT", "What its failures are counted under";
    recovered: bool, Option "recovered" "", "Tell only of a recovery: send nothing unless a failure has been told of";
});

settings!(Backup {
    from: Vec<Location>, Part "from" "[HOST:]FOLDER", "What to back up; may be repeated";
    to: Location, Part "to" "[HOST:]FOLDER", "The folder that holds the snapshots";
    exclude: Vec<Bytes>, Option "exclude" "PATTERN", "Leave out what this rsync pattern matches; may be repeated";
    keep: Option<u32>, Option "keep" "N", "Keep the last N snapshots [default: all, unless another --keep is given]";
    keep_daily: Option<u32>, Option "keep-daily" "N", "Keep the last of each day, for the last N days that have one";
    keep_weekly: Option<u32>, Option "keep-weekly" "N", "The same by week";
    keep_monthly: Option<u32>, Option "keep-monthly" "N", "The same by month";
    series: Option<String>, Option "series" "NAME", "Which snapshots are its own [default: those of this host and source]";
    as_schedule: Option<String>, Option "as-schedule" "NAME", "Count its snapshot among those of this schedule";
    force: bool, Option "force" "", "Go on although the source has emptied, or the destination is not the one that it was";
    ssh: Option<String>, Option "ssh" "COMMAND", "How to reach a host, such as 'ssh -p 2222 -i key'";
    rsync_options: Vec<Bytes>, Option "rsync-option" "OPTION", "One more for rsync, such as --bwlimit=5M; may be repeated";
});

settings!(MirrorSite {
    url: Link, Operand "url" "URL", "Where to start. Links are followed within its folder";
    to: Option<PathBuf>, Option "to" "FOLDER", "Where the mirror goes [default: a folder named for the host]";
    hosts: Vec<Host>, Option "hosts" "HOST[:PORT]", "Another host that what a page needs, or a redirect, may be on";
    depth: Option<u32>, Option "depth" "N", "Follow at most N links in a row";
    max_pages: Option<u32>, Option "max-pages" "N", "Follow links to at most N addresses [default: 100000]";
    max_bytes: Option<Size>, Option "max-bytes" "SIZE", "Leave out what would make the mirror larger";
    concurrency: Option<u32>, Option "concurrency" "N", "How many requests at once, up to 32 [default: 4]";
    ignore_robots: bool, Option "ignore-robots" "", "Disregard robots.txt, on a site of your own";
});

settings!(Http {
    url: Link, Operand "url" "URL", "Where the request goes";
    method: Option<String>, Option "method" "METHOD", "By default POST with a body, and GET without";
    body: Option<Bytes>, Option "body" "TEXT", "What it sends; the same as --stdin";
    headers: Vec<Header>, Option "header" "'NAME: VALUE'", "A header; may be repeated";
    header_file: Option<PathBuf>, Option "header-file" "FILE", "Headers, one a line, read at each start and never stored";
});

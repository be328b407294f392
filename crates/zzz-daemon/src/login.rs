//! A clean login environment: who the user is, and nothing of whichever shell happened to start the daemon.

use std::sync::{Arc, LazyLock};

use zzz_core::object::Object;
use zzz_core::surroundings::{Inheritance, Surroundings};
use zzz_process::account::Account;

pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

static LOGIN: LazyLock<(Object, Arc<Inheritance>)> = LazyLock::new(|| {
    let Surroundings { umask, open_files, .. } = Surroundings::usual(Vec::new());
    let env = [Account::own().variables(), format!("PATH={PATH}\0LANG=C.UTF-8\0").as_bytes()].concat();
    let inheritance = Inheritance { env, umask, open_files };
    (inheritance.to_object(), Arc::new(inheritance))
});

pub fn object() -> &'static Object {
    &LOGIN.0
}

pub fn inheritance() -> Arc<Inheritance> {
    Arc::clone(&LOGIN.1)
}

pub fn name() -> String {
    String::from_utf8_lossy(LOGIN.1.variables().find_map(|it| it.strip_prefix(b"LOGNAME=")).unwrap_or_default()).into()
}

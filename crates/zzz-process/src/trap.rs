//! Lets a test hold the real program inside a crash window, or tell it the time or the load. Release builds have none of this.

/// If the file `$ZZZ_TRAPS/NAME` exists, it becomes `NAME.caught`, with this process's id in it, and this thread
/// waits until that is removed. It then panics, if `NAME.panic` exists.
#[cfg(debug_assertions)]
pub fn reach(name: &str) {
    let Some(folder) = std::env::var_os("ZZZ_TRAPS") else { return };
    let trap = std::path::Path::new(&folder).join(name);
    let caught = trap.with_extension("caught");
    if std::fs::rename(&trap, &caught).is_ok() && std::fs::write(&caught, std::process::id().to_string()).is_ok() {
        while caught.exists() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        assert!(!trap.with_extension("panic").exists(), "caught at {name}");
    }
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn reach(_name: &str) {}

/// The number in the file `$ZZZ_TRAPS/NAME`.
#[cfg(debug_assertions)]
pub fn number(name: &str) -> Option<i64> {
    std::fs::read_to_string(std::path::Path::new(&std::env::var_os("ZZZ_TRAPS")?).join(name)).ok()?.parse().ok()
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn number(_name: &str) -> Option<i64> {
    None
}

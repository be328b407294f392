//! Cron expressions, intervals, at's times, durations and sizes. The first line has a zone, and the time in seconds.
#![no_main]

use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};
use zzz_calendar::at::{self, Spec};
use zzz_calendar::{Exactly, MAX_DURATION, Timetable, When, parse_duration};
use zzz_core::units::{About, ExactSize, Size, parse_size};
use zzz_fuzz::Part;

/// Among them are gaps at midnight, of half an hour and of a whole day, and an offset with seconds.
const ZONES: [&str; 7] = [
    "UTC",
    "Europe/Berlin",
    "America/Sao_Paulo",
    "Australia/Lord_Howe",
    "Pacific/Apia",
    "Africa/Monrovia",
    "Antarctica/Troll",
];
const SECOND: SignedDuration = SignedDuration::from_secs(1);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(part) = Part::read(input) else { return };
    let Ok(text) = str::from_utf8(part.body) else { return };
    let zone = TimeZoneDatabase::bundled().get(ZONES[part.number(0) as usize % ZONES.len()]).unwrap();
    let now = Timestamp::from_second((part.number(1) % Timestamp::MAX.as_second() as u64) as i64).unwrap();
    if let Ok(when) = text.parse::<When>() {
        assert!(!when.to_string().is_empty());
        check_times(Timetable { when: &when, zone: &zone, origin: Timestamp::UNIX_EPOCH }, now);
    }
    check_moment(text, now, &zone);
    if let Ok(duration) = parse_duration(text) {
        assert!(duration <= MAX_DURATION && !About(duration).to_string().is_empty());
        assert_eq!(parse_duration(&Exactly(duration).to_string()), Ok(duration));
    }
    if let Ok(size) = parse_size(text) {
        assert!(parse_size(&Size(size).to_string()).is_ok());
        assert_eq!(parse_size(&ExactSize(size).to_string()), Ok(size));
    }
});

fn check_times(timetable: Timetable<'_>, mut after: Timestamp) {
    for next in timetable.after(after).take(3) {
        assert!(next > after && !timetable.when.is_never());
        // It is the same time from wherever it is looked for, so none is skipped.
        for from in [after + after.duration_until(next) / 2, next - SECOND] {
            assert_eq!(timetable.next(from), Some(next), "from {from}");
        }
        assert_eq!((timetable.last(after, next), timetable.last(after, next - SECOND)), (Some(next), None));
        after = next;
    }
}

fn check_moment(text: &str, now: Timestamp, zone: &TimeZone) {
    if let Ok(spec) = text.parse::<Spec>()
        && let Ok(time) = spec.resolve(now, zone)
    {
        assert!(spec.instant().map_or(time > now - 60 * SECOND, |instant| time == instant), "{time}");
        assert_eq!(time.to_string().parse::<Spec>().map(|spec| spec.instant()), Ok(Some(time)));
    }
    if let Some(time) = at::stamp(text, now, zone) {
        let shown = zone.to_datetime(time).strftime("%Y%m%d%H%M.%S").to_string();
        assert!(shown.contains(text), "{shown}");
    }
}

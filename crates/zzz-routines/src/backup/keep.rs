//! Which snapshots have had their day. Periods without a snapshot do not count, so a long pause costs none.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use zzz_core::routine::Backup;
use zzz_core::words::joined;

use super::Snapshot;

fn counts(backup: &Backup) -> [(&str, Option<u32>); 4] {
    [
        ("keep", backup.keep),
        ("keep-daily", backup.keep_daily),
        ("keep-weekly", backup.keep_weekly),
        ("keep-monthly", backup.keep_monthly),
    ]
}

pub fn has_rules(backup: &Backup) -> bool {
    counts(backup).iter().any(|(_, count)| count.is_some())
}

/// What tells an hourly backup from a monthly one of the same folders. It is stored, so its wording is fixed.
pub fn policy(backup: &Backup) -> String {
    let rules = counts(backup).into_iter().filter_map(|(name, count)| Some(format!("{name} {}", count?)));
    let all = (!has_rules(backup)).then(|| "keep all".into());
    joined(backup.as_schedule.iter().map(|name| format!("schedule {name}")).chain(rules).chain(all), ", ")
}

/// `series` is oldest first.
pub fn surplus<'a>(series: &'a [Snapshot], backup: &Backup, zone: &TimeZone) -> Vec<&'a Snapshot> {
    type Period = fn(Date, usize) -> (i16, i64);
    let rules: [(_, Period); 4] = [
        (backup.keep, |_, place| (0, place as i64)),
        (backup.keep_daily, |day, _| (day.year(), day.day_of_year().into())),
        (backup.keep_weekly, |day, _| (day.iso_week_date().year(), day.iso_week_date().week().into())),
        (backup.keep_monthly, |day, _| (day.year(), day.month().into())),
    ];
    let mut is_kept = vec![!has_rules(backup); series.len()];
    for (count, period) in rules {
        let mut lasts: Vec<_> = (0..series.len()).rev().collect();
        lasts.dedup_by_key(|&mut place| period(zone.to_datetime(series[place].time).date(), place));
        lasts.into_iter().take(count.unwrap_or(0) as usize).for_each(|place| is_kept[place] = true);
    }
    series.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept).map(|(snapshot, _)| snapshot).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_of_two_a_day_thins_out() {
        let backup = Backup {
            keep: Some(3),
            keep_daily: Some(3),
            keep_weekly: Some(2),
            keep_monthly: Some(3),
            ..Backup::default()
        };
        let mut series = Vec::new();
        for number in 0..730 {
            let time = jiff::Timestamp::from_second(1_893_456_000 + number * 43_200).unwrap();
            let name = time.strftime("%m-%d %H").to_string();
            series.push(Snapshot { name, time, number: number as u64, ..Snapshot::default() });
            assert!(surplus(&series, &Backup::default(), &TimeZone::UTC).is_empty());
            let gone: Vec<_> = surplus(&series, &backup, &TimeZone::UTC).iter().map(|it| it.number).collect();
            series.retain(|it| !gone.contains(&it.number));
        }
        // December 29, 2030 is a Sunday.
        let names: Vec<_> = series.iter().map(|it| it.name.as_str()).collect();
        assert_eq!(names, ["10-31 12", "11-30 12", "12-29 12", "12-30 12", "12-31 00", "12-31 12"]);
    }
}

//! The grammar: at most one time of day and one day, and any number of steps forward or back.

use jiff::SignedDuration;
use jiff::civil::{Date, Weekday};

use super::{Day, Parts};
use crate::{MONTHS, WEEKDAYS, named};

const EXAMPLES: &str = r#"times are like "9am tomorrow", "now + 3 days", "in 90m" or "2030-07-31 14:30""#;

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    /// Digits, perhaps in groups with one kind of mark between them.
    Number(&'a str),
    Mark(char),
}

use Token::{Mark, Number, Word};

/// `text` is in lower case.
pub fn parts(text: &str) -> Result<Parts, String> {
    let (tokens, mut parts) = (tokens(text), Parts::default());
    let mut rest = match &tokens[..] {
        [] => return Err(EXAMPLES.into()),
        [Word("now"), rest @ ..] => rest,
        all => all,
    };
    while !rest.is_empty() {
        rest = parts.take(rest)?;
    }
    Ok(parts)
}

fn tokens(mut text: &str) -> Vec<Token<'_>> {
    let run = |text: &str, holds: fn(&char) -> bool| text.find(|c| !holds(&c)).unwrap_or(text.len());
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let mut length = first.len_utf8();
        if first.is_ascii_alphabetic() {
            length = run(text, char::is_ascii_alphabetic);
            tokens.push(Word(&text[..length]));
        } else if first.is_ascii_digit() {
            length = run(text, char::is_ascii_digit);
            let mark = text[length..].chars().next().filter(|&mark| ":./-'".contains(mark));
            while let Some(more @ 1..) =
                mark.and_then(|mark| text[length..].strip_prefix(mark)).map(|rest| run(rest, char::is_ascii_digit))
            {
                length += 1 + more;
            }
            tokens.push(Number(&text[..length]));
        } else if !first.is_whitespace() {
            tokens.push(Mark(first));
        }
        text = &text[length..];
    }
    tokens
}

type Rest<'a> = Result<&'a [Token<'a>], String>;

impl Parts {
    /// Takes one part off the front.
    fn take<'a>(&mut self, tokens: &'a [Token<'a>]) -> Rest<'a> {
        match *tokens {
            [Word("noon"), ref rest @ ..] => self.set_time(12, 0, 0).map(|()| rest),
            [Word("teatime"), ref rest @ ..] => self.set_time(16, 0, 0).map(|()| rest),
            [Word("midnight"), ref rest @ ..] => self.set_time(0, 0, 0).map(|()| rest),
            [Word("today"), ref rest @ ..] => self.set_day(Day::Today).map(|()| rest),
            [Word("tomorrow"), ref rest @ ..] => self.set_day(Day::Tomorrow).map(|()| rest),
            [Word("utc" | "gmt" | "z"), Mark('+' | '-'), Number(_)] => {
                Err("give an offset as in 2030-07-31T14:30+02:00".into())
            }
            [Word("utc" | "gmt" | "z"), ref rest @ ..] => {
                self.is_utc = true;
                Ok(rest)
            }
            [Word("next"), Word(name), ref rest @ ..] | [Word(name), ref rest @ ..]
                if let Some(day) = weekday(name) =>
            {
                self.set_day(Day::Next(day)).map(|()| rest)
            }
            [Word("next"), Word(unit), ref rest @ ..] => {
                self.set_day(Day::Today).and(self.step(1, unit)).map(|()| rest)
            }
            [Mark('+') | Word("in"), ref rest @ ..] => self.take_steps(1, rest),
            [Mark('-'), ref rest @ ..] => self.take_steps(-1, rest),
            [Word(name), Number(day), ref rest @ ..] | [Number(day), Word(name), ref rest @ ..]
                if let (Some(month), ..=2) = (named(name, &MONTHS), day.len()) =>
            {
                self.take_year(month as i8 + 1, day, rest)
            }
            [Number(hour), Word("h") | Mark(','), Number(minute), ref rest @ ..] if hour.len() <= 2 => {
                self.take_time(&[hour, minute], rest)
            }
            [Number(number), ref rest @ ..] => self.take_number(number, rest),
            [Word("at" | "on" | "t") | Mark(','), ref rest @ ..] if !rest.is_empty() => Ok(rest),
            [Word(name), ..] if named(name, &MONTHS).is_some() => Err(format!("{name} needs its day")),
            [Word(word), ..] => Err(format!("{word:?} means nothing here; {EXAMPLES}")),
            [Mark(mark), ..] => Err(format!("{mark:?} means nothing here; {EXAMPLES}")),
            [] => Ok(tokens),
        }
    }

    fn take_number<'a>(&mut self, number: &str, rest: &'a [Token<'a>]) -> Rest<'a> {
        let mark = number.chars().find(|c| !c.is_ascii_digit());
        let groups: Vec<_> = number.split(|c| Some(c) == mark).collect();
        let (year, month, day) = match (mark, &groups[..]) {
            (None, _) if number.len() == 4 => return self.take_time(&[&number[..2], &number[2..]], rest),
            (None, _) if (5..=8).contains(&number.len()) => {
                let (month_and_day, year) = number.split_at(number.len() - if number.len() > 6 { 4 } else { 2 });
                let (month, day) = month_and_day.split_at(month_and_day.len() - 2);
                (year, month, day)
            }
            (None | Some(':' | '\''), _) | (Some('.'), [_, _]) => return self.take_time(&groups, rest),
            (Some(mark), &[year, month, day]) if mark == '-' || year.len() == 4 => (year, month, day),
            (Some('/'), &[month, day, year]) | (Some('.'), &[day, month, year]) => (year, month, day),
            _ => return Err(format!("{number} is not a date, such as 2030-07-31")),
        };
        if year.len() > 4 {
            return Err(format!("{number} is beyond the year 9999"));
        }
        let date = (|| Date::new(self::year(year)?, month.parse().ok()?, day.parse().ok()?).ok())();
        let date = date.ok_or_else(|| format!("there is no day {day} of month {month} in the year {year}"))?;
        self.set_day(Day::On(date)).map(|()| rest)
    }

    /// After a month's name and its day.
    fn take_year<'a>(&mut self, month: i8, day: &str, tokens: &'a [Token<'a>]) -> Rest<'a> {
        const LEAP_YEAR: i16 = 2000;
        let tokens = tokens.strip_prefix(&[Mark(',')]).unwrap_or(tokens);
        let (given, rest) = match *tokens {
            [Number(_), Word("am" | "pm" | "h"), ..] => (None, tokens),
            [Number(text), ref rest @ ..] if let Some(year @ 1969..) = year(text) => (Some(year), rest),
            _ => (None, tokens),
        };
        let date = day.parse().ok().and_then(|day| Date::new(given.unwrap_or(LEAP_YEAR), month, day).ok());
        let date = date.ok_or_else(|| format!("{} has no day {day}", MONTHS[month as usize - 1]))?;
        self.set_day(given.map_or(Day::Yearly { month, day: date.day() }, |_| Day::On(date))).map(|()| rest)
    }

    /// `groups` are the hour, and perhaps the minute and the second.
    fn take_time<'a>(&mut self, groups: &[&str], tokens: &'a [Token<'a>]) -> Rest<'a> {
        let (hour, smaller) = (groups[0], &groups[1..]);
        let unclear = || format!("{} is not a time of day, such as 9:30, 0930 or 5pm", groups.join(":"));
        if hour.len() > 2 || smaller.len() > 2 || smaller.iter().any(|group| group.len() != 2 || *group >= "60") {
            return Err(unclear());
        }
        let value = |index: usize| groups.get(index).and_then(|group| group.parse::<i64>().ok()).unwrap_or(0);
        let (hour, rest) = match (value(0), tokens) {
            (hour @ ..=12, [Word("am"), rest @ ..]) => (hour % 12, rest),
            (hour @ ..=12, [Word("pm"), rest @ ..]) => (hour % 12 + 12, rest),
            (_, [Word("am" | "pm"), ..]) => return Err("with am or pm, the hour is at most 12".into()),
            (hour, _) if !smaller.is_empty() && (hour, value(1), value(2)) <= (24, 0, 0) => (hour, tokens),
            _ => return Err(unclear()),
        };
        self.set_time(hour, value(1), value(2)).map(|()| rest)
    }

    /// As in `+ 2 days` or `+ 1h30m`.
    fn take_steps<'a>(&mut self, sign: i64, tokens: &'a [Token<'a>]) -> Rest<'a> {
        let unclear = || String::from("a step is a whole number and a unit, as in + 2 hours");
        let [Number(count), Word(unit), ref rest @ ..] = *tokens else { return Err(unclear()) };
        self.step(sign * i64::from(count.parse::<u32>().map_err(|_| unclear())?), unit)?;
        match rest {
            [Number(_), Word(unit), ..] if Self::default().step(0, unit).is_ok() => self.take_steps(sign, rest),
            _ => Ok(rest),
        }
    }

    fn step(&mut self, count: i64, unit: &str) -> Result<(), String> {
        match unit.strip_suffix('s').unwrap_or(unit) {
            "" | "sec" | "second" => (self.seconds, self.is_to_the_second) = (self.seconds + count, true),
            "m" | "min" | "minute" if unit != "ms" => self.seconds += count * 60,
            "h" | "hr" | "hour" => self.seconds += count * 3600,
            "d" | "day" => self.days += count,
            "w" | "week" => self.days += count * 7,
            "month" => self.months += count,
            "y" | "year" => self.months += count * 12,
            _ => return Err(format!("{unit:?} is not one of: seconds, minutes, hours, days, weeks, months, years")),
        }
        Ok(())
    }

    fn set_time(&mut self, hour: i64, minute: i64, second: i64) -> Result<(), String> {
        let time = SignedDuration::from_secs(hour * 3600 + minute * 60 + second);
        self.time.replace(time).map_or(Ok(()), |_| Err("it has two times of day".into()))
    }

    fn set_day(&mut self, day: Day) -> Result<(), String> {
        self.day.replace(day).map_or(Ok(()), |_| Err("it has two days".into()))
    }
}

fn weekday(name: &str) -> Option<Weekday> {
    Weekday::from_sunday_zero_offset(named(name, &WEEKDAYS)? as i8).ok()
}

/// Two digits are read as POSIX has it.
pub fn year(text: &str) -> Option<i16> {
    match (text.len(), text.parse().ok()?) {
        (2, year @ ..69) => Some(2000 + year),
        (2, year) => Some(1900 + year),
        (4, year) => Some(year),
        _ => None,
    }
}

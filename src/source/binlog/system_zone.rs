//! The time zone that a server calls `SYSTEM`, in which a statement may give a TIMESTAMP's default.
//!
//! The server names it only by an abbreviation, such as CST, so its clock changes are searched for.

use jiff::{civil::DateTime, tz::TimeZone};

use crate::{
    model::{Error, Result},
    mysql::Connection,
};

/// The shortest time between two changes since 1970 is an hour short of a week, in Recife in 2000.
const STRIDE_SECONDS: usize = 6 * 86_400;

/// Unix time, and the seconds by which the zone is ahead of UTC then.
type Reading = (i32, i32);

pub(super) fn learn(mut connection: Connection) -> Result<TimeZone> {
    connection.query("SET time_zone = 'SYSTEM'")?;
    let samples = read(&mut connection, (1..i32::MAX).step_by(STRIDE_SECONDS).chain([i32::MAX]))?;
    let changes = samples.windows(2).filter(|pair| pair[0].1 != pair[1].1);
    let mut changes = Vec::from_iter(changes.map(|pair| (pair[0], pair[1])));
    while changes.iter().any(|(before, after)| after.0 - before.0 > 1) {
        let middles = changes.iter().map(|(before, after)| before.0.midpoint(after.0));
        for (middle, (before, after)) in
            read(&mut connection, middles)?.into_iter().zip(&mut changes)
        {
            *(if middle.1 == before.1 { before } else { after }) = middle;
        }
    }
    zone_of(samples[0].1, &Vec::from_iter(changes.into_iter().map(|(_, after)| after)))
}

fn read(connection: &mut Connection, times: impl Iterator<Item = i32>) -> Result<Vec<Reading>> {
    let times = Vec::from_iter(times);
    let calls = Vec::from_iter(times.iter().map(|time| format!("FROM_UNIXTIME({time})")));
    let reply = connection.query(&format!("SELECT CONCAT_WS(',', {})", calls.join(",")))?.concat();
    let mut clocks = reply.first().and_then(Option::as_deref).unwrap_or_default().split(',');
    let reading = |time: i32| {
        let clock: DateTime = clocks.next()?.parse().ok()?;
        let as_utc = TimeZone::UTC.to_timestamp(clock).ok()?.as_second();
        Some((time, i32::try_from(as_utc - i64::from(time)).ok()?))
    };
    times.into_iter().map(reading).collect::<Option<_>>().ok_or_else(unknown)
}

/// By way of a TZif file of version 1 (RFC 8536), the only form in which jiff takes a list.
fn zone_of(first_offset: i32, changes: &[Reading]) -> Result<TimeZone> {
    let mut offsets = vec![first_offset];
    let mut kinds = Vec::new();
    for (_, offset) in changes {
        let known = offsets.iter().position(|known| known == offset);
        kinds.push(u8::try_from(known.unwrap_or(offsets.len())).map_err(|_| unknown())?);
        offsets.extend(known.is_none().then_some(offset));
    }
    const ABBREVIATION: &[u8] = b"SYS\0";
    let mut file = [&b"TZif"[..], &[0; 28]].concat();
    for count in [changes.len(), offsets.len(), ABBREVIATION.len()] {
        file.extend((count as u32).to_be_bytes());
    }
    file.extend(changes.iter().flat_map(|(time, _)| time.to_be_bytes()));
    file.extend(kinds);
    file.extend(offsets.iter().flat_map(|offset| offset.to_be_bytes().into_iter().chain([0, 0])));
    file.extend(ABBREVIATION);
    TimeZone::tzif("SYSTEM", &file).map_err(|_| unknown())
}

fn unknown() -> Error {
    Error::needs_person(
        "cannot learn the server's system time zone from FROM_UNIXTIME",
        "report this message, with the server's version and its system_time_zone",
    )
}

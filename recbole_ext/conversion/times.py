"""From the text in the column `time` to the number in the column `seconds`."""

import json
import math
from contextlib import suppress

import duckdb

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.dates import ORDERS, readings
from recbole_ext.conversion.rows import Rows
from recbole_ext.errors import UserError, quoted

_MAX_DAYS = 50_000
_UNITS = {
    "s": ("seconds", "number"),
    "ms": ("milliseconds", "number / 1e3"),
    "us": ("microseconds", "number / 1e6"),
    "ns": ("nanoseconds", "number / 1e9"),
    "serial": ("spreadsheet days", "round((number - 25569) * 86400)"),
}
# Between 1979 and 2128 the ranges of the units do not overlap, so a number there says its own unit.
_BY_SIZE = "CASE {} END".format(
    " ".join(f"WHEN number / 1e{power} BETWEEN 3e8 AND 5e9 THEN number / 1e{power}" for power in (0, 3, 6, 9))
)
_PACKED = """CASE WHEN number BETWEEN 19000101 AND 21001231 THEN epoch(try_strptime(time, '%Y%m%d'))
                  WHEN number BETWEEN 19e10 AND 21e10 THEN epoch(try_strptime(time, '%Y%m%d%H%M'))
                  WHEN number BETWEEN 19e12 AND 21e12 THEN epoch(try_strptime(time, '%Y%m%d%H%M%S')) END"""
# The clock starts two characters before the first colon.
_DAY = "CASE WHEN contains(time, ':') THEN rtrim(left(time, strpos(time, ':') - 3), ' T,') ELSE time END"
_CLOCK = "CASE WHEN contains(time, ':') THEN ltrim(substr(time, strpos(time, ':') - 2), ' T') ELSE '00:00:00' END"
_MOMENT = r"""CASE
    WHEN length(clock) = 8 AND NOT suffix(upper(clock), 'M') AND NOT contains(clock, ' ')
        THEN epoch(TRY_CAST(iso || ' ' || clock AS TIMESTAMP))
    WHEN suffix(upper(clock), 'M')
        THEN epoch(try_strptime(iso || ' ' || replace(clock, ' ', ''), ['%Y-%m-%d %I:%M:%S%p', '%Y-%m-%d %I:%M%p']))
    WHEN length(clock) <= 5 THEN epoch(TRY_CAST(iso || ' ' || clock || ':00' AS TIMESTAMP))
    ELSE epoch(TRY_CAST(iso || ' ' || replace(replace(replace(clock, ',', '.'), ' +', '+'), ' -', '-') AS TIMESTAMPTZ))
    END"""
_BELOW_A_MICROSECOND = r"\d{17}|[.,]\d{7}|\d{13}[.,]\d{4}"
# What orders times whose seconds are equal: the exact number, or the fraction of a clock's second.
_FINE = r"""coalesce(TRY_CAST(replace(time, ',', '.') AS DECIMAL(38, 12)),
                     TRY_CAST('0.0' || regexp_extract(time, ':\d\d[.,](\d+)', 1) AS DECIMAL(38, 12)))"""


def read_times(rows: Rows, time_format: str | None) -> None:
    """Add the column `seconds`: seconds since 1970, with UTC for times that name no zone."""
    if time_format and "%" in time_format:
        _read_pattern(rows, time_format)
    elif time_format is None or time_format in ORDERS:
        _read_any(rows, time_format)
    elif time_format in _UNITS:
        rows.rewrite(f"SELECT * EXCLUDE (number), {_UNITS[time_format][1]} AS seconds FROM {_numbered(rows)}")
    else:
        raise UserError(
            f"--time_format={time_format[:60]}: give one of {', '.join([*ORDERS, *_UNITS])}, or a pattern such as "
            "'%d/%m/%Y %H:%M'."
        )
    rows.reject(
        "the time cannot be read",
        "seconds IS NULL AND time IS NOT NULL",
        "time",
        "Give its pattern, such as --time_format='%d/%m/%Y %H:%M', name another --time_column",
    )
    _part_close_times(rows)


def _part_close_times(rows: Rows) -> None:
    """Seconds since 1970 hold no nanoseconds, so a user's times that they would merge are moved apart, in order."""
    if not rows.first(f"SELECT 1 FROM {rows.table} WHERE regexp_matches(time, '{_BELOW_A_MICROSECOND}') LIMIT 1"):
        return
    (largest,) = rows.first(f"SELECT max(abs(seconds)) FROM {rows.table}")
    rows.rewrite(
        f"""SELECT * EXCLUDE (lead) REPLACE (CASE WHEN seconds IS NOT NULL THEN greatest(
                seconds, lead + max(seconds - lead) OVER (PARTITION BY user_id ORDER BY lead)) END AS seconds)
            FROM (SELECT *, ? * dense_rank() OVER (PARTITION BY user_id ORDER BY seconds, {_FINE}) AS lead
                  FROM {rows.table})""",
        4 * math.ulp(largest or 1.0),  # about a microsecond, which survives being written and read
    )


def put_untimed_last(rows: Rows) -> None:
    """Rows with no time follow their user's latest event, a second apart, in the file's order."""
    if count := rows.first(f"SELECT count(*) FROM {rows.table} WHERE seconds IS NULL")[0]:
        rows.rewrite(
            f"""SELECT * REPLACE (coalesce(seconds,
                    coalesce(max(seconds) OVER (PARTITION BY user_id), max(seconds) OVER (), 0)
                    + row_number() OVER (PARTITION BY user_id, seconds ORDER BY line)) AS seconds)
                FROM {rows.table}"""
        )
        rows.account.notes.append(f"Put {counted(count, 'row')} with no time after the user's other rows.")


def join_clock(rows: Rows) -> None:
    """Time completes Date where it is a time of day, and replaces it where it is a whole timestamp."""
    rows.rewrite(
        rf"""SELECT * EXCLUDE (clock) REPLACE (CASE
                 WHEN regexp_matches(clock, '^\d\d?:\d\d') AND NOT contains(time, ':') THEN time || ' ' || clock
                 WHEN regexp_matches(clock, '^\d{{9}}|\d[ T]\d\d?:\d\d') THEN clock ELSE time END AS time)
             FROM {rows.table}"""
    )


def note_days(rows: Rows) -> None:
    """Keep the days of all rows, because one that is left out may still show whether the day or the month is first."""
    rows.db.execute(
        f"""CREATE TABLE all_days AS SELECT DISTINCT {_DAY} AS day FROM {rows.table}
            WHERE regexp_matches(time, '^\\D*\\d\\d?\\D') LIMIT {_MAX_DAYS}"""
    )


def format_fits(rows: Rows, time_format: str | None) -> bool:
    """Whether another file's format suits these times. Numbers that say their own unit need none."""
    if time_format in _UNITS:
        return bool(
            rows.first(f"SELECT 1 FROM {_numbered(rows)} WHERE number IS NOT NULL AND {_BY_SIZE} IS NULL LIMIT 1")
        )
    if time_format and "%" in time_format:
        with suppress(duckdb.InvalidInputException, duckdb.NotImplementedException):  # `read_times` reports these
            return bool(
                rows.first(f"SELECT 1 FROM {rows.table} WHERE try_strptime(time, ?) IS NOT NULL LIMIT 1", time_format)
            )
    return True


def runs_newest_first(rows: Rows) -> bool:
    """Whether time falls at nine steps in ten, down the whole file or down each user's run of rows."""
    falls, steps, own_falls, own_steps = rows.first(
        f"""SELECT count(*) FILTER (step < 0), count(*), count(*) FILTER (own AND step < 0), count(*) FILTER (own)
            FROM (SELECT seconds - lag(seconds) OVER file AS step, hash(user_id) = lag(hash(user_id)) OVER file AS own
                  FROM {rows.table} WINDOW file AS (ORDER BY line))
            WHERE step != 0"""
    )
    grouped_by_user = own_steps >= steps / 4
    return falls > 0.9 * steps or (grouped_by_user and own_falls > 0.9 * own_steps)


def _numbered(rows: Rows) -> str:
    return f"(SELECT *, CASE WHEN NOT contains(time, ':') THEN as_number(time) END AS number FROM {rows.table})"


def _read_pattern(rows: Rows, pattern: str) -> None:
    try:
        rows.rewrite(f"SELECT *, epoch(try_strptime(time, ?)) AS seconds FROM {rows.table}", pattern)
    except duckdb.InvalidInputException, duckdb.NotImplementedException:
        raise UserError(
            f"--time_format={pattern[:60]} has a code that is unknown, or that cannot be read. "
            "The usual ones are %Y, %y, %m, %b, %d, %H, %I, %p, %M, %S, %f and %z."
        ) from None


def _read_any(rows: Rows, order: str | None) -> None:
    dates = _read_dates(rows, order)
    if not dates:
        rows.rewrite(f"SELECT * EXCLUDE (number), {_number_as_seconds(rows)} AS seconds FROM {_numbered(rows)}")
        return
    rows.db.execute(
        "CREATE TABLE days AS SELECT pair[1] AS day, pair[2] AS iso FROM unnest(?::JSON::VARCHAR[][]) AS _(pair)",
        [json.dumps(list(dates.items()))],
    )
    rows.rewrite(
        f"""SELECT * EXCLUDE (number, day, clock, iso), CASE WHEN iso IS NULL THEN {_BY_SIZE} ELSE {_MOMENT} END
                AS seconds
            FROM (SELECT *, {_DAY} AS day, {_CLOCK} AS clock FROM {_numbered(rows)}) LEFT JOIN days USING (day)"""
    )


def _read_dates(rows: Rows, order: str | None) -> dict[str, str]:
    """The ISO date for each spelling of a day in the column."""
    first_lines = dict(
        rows.db.execute(
            f"""SELECT {_DAY} AS day, min(line) AS first FROM {_numbered(rows)}
                WHERE number IS NULL AND time IS NOT NULL GROUP BY day ORDER BY first LIMIT {_MAX_DAYS}"""
        ).fetchall()
    )
    found = readings(first_lines, order)
    if len(found) > 1 and "time" in rows.account.columns:
        others = [day for (day,) in rows.db.execute("FROM all_days").fetchall()]
        settled = readings([*first_lines, *others], order)
        if len(settled) == 1 and first_lines.keys() <= next(iter(settled.values())).keys():
            found = settled
    (name, dates), *rivals = found.items()
    if rivals:
        rival, other = rivals[0]
        day = next(day for day in first_lines if dates.get(day) != other.get(day))
        doubt = (
            f"may be {dates[day]} or {other[day]}, and no other date settles it"
            if day in dates and day in other
            else "has day and month in another order than later dates"
        )
        raise UserError(
            f"{rows.account.file}, {rows.unit} {first_lines[day]}: the date {quoted(day)} {doubt}. "
            f"Say --time_format={name} or --time_format={rival}."
        )
    return dates


def _number_as_seconds(rows: Rows) -> str:
    """The SQL that turns the column's numbers into seconds."""
    numbers = f"{_numbered(rows)} WHERE number IS NOT NULL"
    for reading in (_PACKED, _BY_SIZE):
        if not rows.first(f"SELECT 1 FROM {numbers} AND ({reading}) IS NULL LIMIT 1"):
            return reading
    middle, low, high, line, text = rows.first(
        f"SELECT median(abs(number)), min(number), max(number), min(line), arg_min(time, line) FROM {numbers}"
    )
    if low > 30_000 and high < 60_000:  # 1982 to 2064 in a spreadsheet
        raise UserError(
            f"{rows.account.file}, {rows.unit} {line}: the time {quoted(text)} may be a spreadsheet's date or a plain "
            "number. Say --time_format=serial for dates, or --time_format=s to keep the numbers."
        )
    unit, seconds = _UNITS[("s", "ms", "us", "ns")[sum(middle >= bound for bound in (1e11, 1e14, 1e17))]]
    rows.account.notes.append(f"Some times are not recent dates in any unit; all were read as {unit}.")
    return seconds

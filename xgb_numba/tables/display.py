"""A table's numbers as the user wrote them: labels, dates and durations."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from xgb_numba.tables.schema import Schema

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def show_category(schema: Schema, feature: int, code: int) -> str:
    labels = schema.labels.get(feature, ())
    return str(labels[code] if code < len(labels) else code)


def show_time(schema: Schema, feature: int, seconds: float) -> str:
    """A value of an instant or a duration column."""
    try:
        if schema.kinds[feature] == "duration":
            return _show_duration(seconds)
        return _show_instant(seconds, schema.time_zones.get(feature))
    except OverflowError:  # Python's dates cover only the years 1 to 9999.
        return f"{seconds:g} s"


def _show_duration(seconds: float) -> str:
    text = str(timedelta(seconds=abs(seconds))).removesuffix(", 0:00:00")
    return f"-{text}" if seconds < 0 else text


def _show_instant(seconds: float, zone: str | None) -> str:
    moment = _EPOCH + timedelta(seconds=seconds)
    if zone is not None:
        moment = moment.astimezone(_time_zone(zone))
    text = moment.replace(tzinfo=None).isoformat(" ")
    # Zero seconds are left out, and then a time of midnight.
    text = text.removesuffix(":00").removesuffix(" 00:00")
    return text if zone is None else f"{text} {moment.tzname()}"


def _time_zone(name: str) -> tzinfo | None:
    # pandas writes a fixed offset as "UTC+02:00", and Arrow as "+02:00".
    if offset := re.fullmatch(r"(?:UTC)?([+-]\d\d:\d\d)", name):
        return datetime.strptime(offset[1], "%z").tzinfo
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        return UTC  # The moment is still right, since the text names its zone.

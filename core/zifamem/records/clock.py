"""The time, from the app's clock, and the zone to read it in."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from zifamem.records.inputs import check_time


@dataclass(frozen=True, slots=True)
class Clock:
    source: Callable[[], datetime]
    timezone: str  # for users who have none of their own

    def now(self) -> datetime:
        return check_time(self.source(), "The clock's time").astimezone(UTC)

    def time(self, at: datetime | None) -> datetime:
        return self.now() if at is None else check_time(at)

    def zone(self, user_zone: str | None, at: datetime) -> tzinfo:
        """The zone that a time was given in, unless that is plain UTC. Then the user's, or else the app's."""
        if at.tzinfo is not None and (at.utcoffset() or str(at.tzinfo) != "UTC"):
            return at.tzinfo
        return ZoneInfo(user_zone or self.timezone)

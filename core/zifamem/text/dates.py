"""Resolve English time expressions against the day they were said on.

dateparser (1.5.1) does not serve here. Even when told the tense, its first match is right in only four of the eight
cases in `test_dates_resolve_against_the_turn`: it takes "We" for Wednesday and "the 2nd" for February, and guesses at
"04/05". Loading it would also add about 0.3 s to start-up.
"""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

from zifamem.text.numbers import NUMBER, number_of

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]

_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?"
_WORD_TOO = r"(?:(?<=on )|(?<=next )|(?<=this )|(?<=last ))(?:mon|wed|sat|sun)"
_WEEKDAY = rf"(?P<weekday>{'|'.join(WEEKDAYS)}|tues?|weds|thur?s?|fri|{_WORD_TOO})\b"
_ORDINALS = [
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh",
    "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth", "eighteenth", "nineteenth",
    "twentieth",
]  # fmt: skip
_ORDINALS += [f"twenty {word}" for word in _ORDINALS[:9]] + ["thirtieth", "thirty first"]
_SPELLED = "|".join(word.replace(" ", "[ -]") for word in reversed(_ORDINALS))
_DAY = rf"(?P<day>\d{{1,2}}(?:st|nd|rd|th)?|{_SPELLED})\b"
_YEAR = r"(?:,? ?(?P<year>(?:19|20)\d\d)\b)?"
_UNITS = "day|night|sleep|week|wk|fortnight|month|year|yr"
_AMOUNT = rf"(?P<amount>{NUMBER}|an?|(?:a )?couple(?: of)?|(?:a )?few) (?P<unit>{_UNITS})s?"
_SIDE = r"(?P<side>this past|this coming|last|next|this|coming|past)"
_LONG_UNITS = ("month", "year", "yr")
_HOLIDAYS = {
    "christmas eve": (12, 24), "christmas": (12, 25), "boxing day": (12, 26), "new years eve": (12, 31),
    "new years day": (1, 1), "halloween": (10, 31), "valentines day": (2, 14),
}  # fmt: skip
_NEAR_DAYS = {
    "day after tomorrow": 2, "day before yesterday": -2, "night before last": -2, "yesterday": -1, "last night": -1,
    "yday": -1, "tomorrow": 1, "tommorow": 1, "tomorow": 1, "tmrw": 1, "tmr": 1, "tmw": 1, "today": 0, "tonight": 0,
    "this morning": 0, "this afternoon": 0, "this evening": 0,
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class When:
    first: date
    last: date
    rough: bool  # "two years ago" names no exact day


_Days = tuple[date, date]
_Match = re.Match[str]


def find_when(text: str, today: date, *, future: bool | None = None) -> When | None:
    """The most exact time that the text names. `future` settles "on Friday"; with None, the nearer one is taken."""
    lowered = text.replace("İ", "I").lower()
    if not TIME_WORD.search(lowered):
        return None
    for pattern, resolve in _RULES:
        if match := pattern.search(lowered):
            try:
                return When(*resolve(match, today, future), resolve is _offset and match["unit"] in _LONG_UNITS)
            except (ValueError, OverflowError):  # no such day, or an ambiguous one
                continue
    return None


def _choose(options: list[date], today: date, future: bool | None) -> _Days:
    allowed = [day for day in options if future is None or day == today or (day > today) == future]
    day = min(allowed, key=lambda day: abs(day - today))
    return day, day


def _existing(year: int, month: int, day: int) -> list[date]:
    return [date(year, month, day)] if day <= calendar.monthrange(year, month)[1] else []


def _yearly(month: int, day: int, today: date, future: bool | None) -> _Days:
    years = range(today.year - 4, today.year + 5)
    return _choose([option for year in years for option in _existing(year, month, day)], today, future)


def _month_of(match: _Match) -> int:
    return next(number for number, name in enumerate(MONTHS, 1) if name.startswith(match["month"]))


def _day_of(match: _Match) -> int:
    word = match["day"].replace("-", " ")
    return _ORDINALS.index(word) + 1 if word in _ORDINALS else int(word.rstrip("stndrh"))


def _step(match: _Match) -> int:
    side = match["side"] or "this"
    return -1 if side.endswith(("last", "past")) else int(side == "next")


def _length(match: _Match) -> relativedelta:
    amount, unit = match["amount"], match["unit"]
    count = 1 if amount in ("a", "an") else 2 if "couple" in amount else 3 if "few" in amount else number_of(amount)
    if unit in _LONG_UNITS:
        return relativedelta(months=count * (1 if unit == "month" else 12))
    return relativedelta(days=count * {"week": 7, "wk": 7, "fortnight": 14}.get(unit, 1))


def _iso(match: _Match, today: date, future: bool | None) -> _Days:
    day = date.fromisoformat(match[0])
    return day, day


def _slashed(match: _Match, today: date, future: bool | None) -> _Days:
    month, day = sorted((int(match[1]), int(match[2])))
    if day <= 12 and day != month:
        raise ValueError("day and month could be either way round")
    if match[3]:
        return (date(int(match[3]) % 2000 + 2000 if len(match[3]) == 2 else int(match[3]), month, day),) * 2
    return _yearly(month, day, today, future)


def _calendar_day(match: _Match, today: date, future: bool | None) -> _Days:
    if match["year"]:
        return (date(int(match["year"]), _month_of(match), _day_of(match)),) * 2
    return _yearly(_month_of(match), _day_of(match), today, future)


def _day_of_month(match: _Match, today: date, future: bool | None) -> _Days:
    months = [today + relativedelta(months=step) for step in ([_step(match)] if match["side"] else range(-2, 3))]
    options = [option for month in months for option in _existing(month.year, month.month, _day_of(match))]
    return _choose(options, today, None if match["side"] else future)


def _offset(match: _Match, today: date, future: bool | None) -> _Days:
    anchor = today
    if (named := match.groupdict().get("anchor")) and (found := find_when(named, today, future="ago" not in match[0])):
        anchor = found.first
    backwards = re.search(r"\b(?:ago|back|been|since)\b", match[0])
    day = anchor - _length(match) if backwards else anchor + _length(match)
    return day, day


def _near_day(match: _Match, today: date, future: bool | None) -> _Days:
    return (today + timedelta(_NEAR_DAYS[match[0]]),) * 2


def _weekday(match: _Match, today: date, future: bool | None) -> _Days:
    weekday = next(number for number, name in enumerate(WEEKDAYS) if name.startswith(match["weekday"][:3]))
    if "week" in match[0]:
        return (today + timedelta(weekday - today.weekday() + 7 * _step(match)),) * 2
    if _step(match) or "coming" in match[0]:
        future = _step(match) >= 0
    ahead = (weekday - today.weekday()) % 7
    steps = [ahead, ahead - 7] if ahead else [0] if match["side"] == "this" or future is None else [7, -7]
    return _choose([today + timedelta(step) for step in steps], today, future)


def _holiday(match: _Match, today: date, future: bool | None) -> _Days:
    return _yearly(*_HOLIDAYS[re.sub("['’]", "", match["name"])], today, _step(match) > 0 if _step(match) else future)


def _period(match: _Match, today: date, future: bool | None) -> _Days:
    step, monday = _step(match), today - timedelta(today.weekday())
    if match["unit"] == "weekend":
        if not step and future is False and today.weekday() < 5:
            step = -1
        return monday + timedelta(5 + 7 * step), monday + timedelta(6 + 7 * step)
    if match["unit"] == "week":
        return monday + timedelta(7 * step), monday + timedelta(6 + 7 * step)
    if match["unit"] == "month":
        return today + relativedelta(months=step, day=1), today + relativedelta(months=step, day=31)
    return date(today.year + step, 1, 1), date(today.year + step, 12, 31)


def _whole_month(match: _Match, today: date, future: bool | None) -> _Days:
    month = _month_of(match)
    if match["year"]:
        first = date(int(match["year"]), month, 1)
    else:
        first, _ = _yearly(month, 1, today.replace(day=1), {"last": False, "next": True}.get(match[0][:4], future))
    return first, first + relativedelta(day=31)


def _whole_year(match: _Match, today: date, future: bool | None) -> _Days:
    return date(int(match[1]), 1, 1), date(int(match[1]), 12, 31)


_ANCHOR = rf"(?P<anchor>today|tomorrow|yesterday|{'|'.join(WEEKDAYS)})"
# "The 3rd" is a date only where a noun cannot follow: not in "the 3rd floor".
_NO_NOUN = r"(?=\s*(?:$|[^\w\s])|\s(?:and|but|so|at|in|for|to|i|im|we|which|then|if|btw|lol|with|is|was|this|after)\b)"
_RULES: list[tuple[re.Pattern[str], Callable[[_Match, date, bool | None], _Days]]] = [
    (re.compile(rf"\b{pattern}\b"), resolve)
    for pattern, resolve in [
        (r"\d{4}-\d\d-\d\d", _iso),
        (rf"(?:the )?{_DAY} (?:of )?{_MONTH}{_YEAR}", _calendar_day),
        (rf"{_MONTH} (?:the )?{_DAY}{_YEAR}", _calendar_day),
        (r"(?:(?<=on )|(?<=for )|(?<=by )|(?<=is ))(\d{1,2})/(\d{1,2})(?:/(\d{4}|\d\d))?", _slashed),
        (rf"(?:the )?{_DAY} (?:of )?{_SIDE} month", _day_of_month),
        (rf"{_SIDE} month,? on the {_DAY}", _day_of_month),
        (rf"the (?=\d+[a-z]|[a-z]+th\b|twenty|thirty|(?<=on the )){_DAY}{_NO_NOUN}(?P<side>)", _day_of_month),
        (rf"{_AMOUNT} (?:ago |from |on )?{_ANCHOR}", _offset),
        (rf"{_AMOUNT} (?:ago|back|from now|away|to go|until|till|til|since)", _offset),
        (rf"(?<!time )(?<!first )(?<!visit )in (?:about |like |exactly |just |only )?{_AMOUNT}", _offset),
        (rf"{_WEEKDAY} (?:of )?{_SIDE} week", _weekday),
        (rf"{_SIDE} week,? (?:on )?{_WEEKDAY}", _weekday),
        (f"(?:{'|'.join(_NEAR_DAYS)})", _near_day),
        (rf"(?<!every )(?<!each )(?:{_SIDE} )?{_WEEKDAY}", _weekday),
        (
            rf"(?:{_SIDE}|on|for|at) (?P<name>christmas(?: eve)?|boxing day|new year['’]?s (?:eve|day)|halloween"
            r"|valentine['’]?s day)",
            _holiday,
        ),
        (rf"(?:{_SIDE}|(?:on|at|over) the) (?P<unit>weekend|(?<!the )(?:week|month|year))", _period),
        (rf"(?:in|last|next|this|of|since|during|early|late|mid|(?=\w+,? \d{{4}})) ?{_MONTH}{_YEAR}", _whole_month),
        (r"(?:in|of|during) ((?:19|20)\d\d)", _whole_year),
    ]
]
TIME_WORD = re.compile(
    rf"\b(?:\d{{1,2}}(?:st|nd|rd|th)|\d{{4}}|\d\d?/\d\d?|(?:{_UNITS})s?|weekend|ago|recently"
    rf"|morning|afternoon|evening|christmas|halloween|eve|on the (?:{_SPELLED})|the \w+th|{'|'.join(_NEAR_DAYS)}"
    rf"|{_WEEKDAY}|{_MONTH})\b"
)

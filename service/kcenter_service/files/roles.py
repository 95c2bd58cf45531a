"""Which column plays which part in an event."""

import re
from collections.abc import Callable

from kcenter_service.config.columns import ROLES, ColumnChoice, role_of
from kcenter_service.files.errors import NAME_THE_POSITION, FileError
from kcenter_service.files.geometry import POINT

Names = dict[int, str]  # by column number
Roles = dict[str, list[int]]
Sample = Callable[[int], str]  # the first value in a column

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IDENTIFIER = re.compile(
    r"(?!(grid|centroid|mid)$).*id|idx|index|key|no|number|row|seq|unnamed|code|zip|name"
)
_TIME_OR_LABEL = re.compile(
    r".*(time|timestamp|date)|at|ts|epoch|year|month|day|hour|created|updated|expires|expiry"
    r"|duration|ttl|label|class|category|cluster|group|target|type"
)
_LON = re.compile("longitude|long|lng|lon")
_LAT = re.compile("latitude|lat")
_NOT_DEGREES = {"rad", "radians", "min", "minutes", "err", "error", "std", "delta", "diff"}
_AXIS = re.compile(r"([xyz]|(?:dim|axis|coord|pc|emb|embedding|feature)(?=\d))(\d{0,6})")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?$")
_DEGREES = re.compile(r"[+-]?([0-2]?\d?\d|3[0-5]\d)([.,]\d*)?$")  # below 360
_EAST = {"x", "easting"}
_NORTH = {"y", "northing"}
_LIST = re.compile(r'\[\s*(null\s*,\s*)*"?-?[\d.]')
_DATE = re.compile(r"(?!\d+\.\d+$).*(\d[-/.]\w+[-/.]\d|[A-Za-z]{3}.* \d{4}\b.*\d:\d\d)|1\d{9,18}$")
_TIME_OF_DAY = re.compile(r"(\d{1,6}(\.0*)?|\d\d?:\d\d.{0,16})$")


def fold(name: str) -> str:
    """A header name without the case and spacing that people vary."""
    return re.sub(r"[\s_-]", "", name).casefold()


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def assign_roles(
    names: Names, choice: ColumnChoice, sample: Sample, events: bool, axes_first: bool, mixed: bool
) -> Roles:
    """Columns that play no part are left out. `events` is false for the file of a batch job.

    Such a job takes the spare columns as features, unless `axes_first` finds x and y among them.
    With `mixed`, times and labels are features too.
    """
    roles = {
        role_of(option): [column for name in wanted for column in _find(option, name, names)]
        for option, wanted in choice.named().items()
    }
    _check_position(roles, names)
    free = _without(names, roles)
    settled = set(roles)
    if settled & {"coords", "geometry"}:
        settled |= {"coords", "lon", "lat"}
    elif settled & {"lon", "lat"}:
        settled.add("coords")
    roles.pop("ignore", None)
    for column, name in free.items():
        if (role := ROLES.get(fold(name))) is None or role in settled:
            continue
        if role in roles and (events or role not in ("timestamp", "expires_at", "ttl")):
            problem = f"columns {names[roles[role][0]]!r} and {name!r} both give the {role}"
            raise FileError(problem, "leave one out with {ignore}", {"ignore": name})
        roles[role] = [column]
    spare = {column: name for column, name in free.items() if fold(name) not in ROLES}
    for found, missing in ("lon", "lat"), ("lat", "lon"):
        if found in roles and missing not in roles:
            raise FileError(
                f"column {names[roles[found][0]]!r} has no {missing!r} column to go with it",
                "name one with {" + missing + "}, or the position's columns with {coords}",
            )
    if events and "timestamp" in roles and not choice.timestamp:
        _check_has_its_date(names, roles["timestamp"][0], spare, sample)
    if not roles.keys() & {"coords", "lon", "geometry"}:
        position = _plain_position(spare, sample)
        if not position and (events or axes_first):
            position = _axes(spare)
        if not position and not events:
            position = _features(spare, mixed)
        if not position and (spare or "op" not in roles):  # a delete or renewal needs none
            guess = _guess_position(spare, sample)
            _check_order_is_known(guess, spare, sample)
            if guess or "op" not in roles:
                if guess and events and "timestamp" not in roles:
                    guess |= guess_timestamp(spare, sample)
                raise FileError(
                    f"no position is plainly named among the columns {_listed(names)}",
                    "name it with {lon} and {lat}, {geometry} or {coords}",
                    guess,
                )
        roles |= position
    return roles


def _without(names: Names, roles: Roles) -> Names:
    taken = {column for columns in roles.values() for column in columns}
    return {column: name for column, name in names.items() if column not in taken}


def _listed(names: Names) -> str:
    return ", ".join(map(repr, names.values()))[:1000]


def _find(option: str, wanted: str, names: Names) -> list[int]:
    found = [column for column, name in names.items() if fold(name) == fold(wanted)]
    if not found and option == "timestamp" and "," in wanted:
        return [column for part in wanted.split(",") for column in _find(option, part, names)]
    if len(found) > 1:
        found = [column for column in found if names[column] == wanted] or found
    if len(found) != 1:
        raise FileError(
            f"{wanted!r} matches {len(found)} of the columns {_listed(names)}",
            "give {" + option + "} a name that appears once",
        )
    return found


def _check_position(roles: Roles, names: Names) -> None:
    """Of the position that the user has named."""
    if ("coords" in roles) + ("geometry" in roles) + bool(roles.keys() & {"lon", "lat"}) > 1:
        advice = "give either {coords}, or {geometry}, or {lon} and {lat}"
        raise FileError("the position is named twice", advice)
    named = roles.get("coords") or roles.get("lon", []) + roles.get("lat", [])
    if len(named) == 2 and _pairs({c: names[c] for c in named}) == [(named[1], named[0])]:
        raise FileError(
            f"a position has longitude first, but {names[named[0]]!r} is a latitude",
            "give that one to {lat} and the other to {lon}, with no {coords}",
        )


def _check_has_its_date(names: Names, time: int, spare: Names, sample: Sample) -> None:
    dates = [name for name in spare.values() if {"date", "day"} & set(words(name))]
    if dates and _TIME_OF_DAY.match(sample(time)):
        raise FileError(
            f"column {names[time]!r} may be only the time of day, beside the column {dates[0]!r}",
            "name both, or the one alone, with {timestamp}",
            {"timestamp": f"{dates[0]},{names[time]}"},
        )


def _pairs(names: Names) -> list[tuple[int, int]]:
    """Longitudes and latitudes whose names differ in that word alone."""
    lons, lats = (
        {axis.sub(" ", fold(name), 1): c for c, name in names.items() if axis.search(fold(name))}
        for axis in (_LON, _LAT)
    )
    pairs = [(lon, lats[rest]) for rest, lon in lons.items() if rest in lats]
    return [(lon, lat) for lon, lat in pairs if not _NOT_DEGREES & set(words(names[lon]))]


def _holding(pattern: re.Pattern[str], names: Names, sample: Sample) -> list[int]:
    return [column for column in names if pattern.match(sample(column))]


def _plain_position(spare: Names, sample: Sample) -> Roles:
    """From the one column of points, the one longitude and latitude, or the one column of lists."""
    points = _holding(POINT, spare, sample)
    pairs = _pairs(spare)
    shapes = [column for column, name in spare.items() if fold(name) == "geometry"]
    if shapes and (shapes[0] in points or not (points or pairs or _axes(spare))):
        return {"geometry": shapes[:1]}
    if len(pairs) == 1 and len(points) <= 1:
        return {"lon": [pairs[0][0]], "lat": [pairs[0][1]]}
    if points or pairs:
        return {"geometry": points} if len(points) == 1 and not pairs else {}
    lists = _holding(_LIST, spare, sample)
    return {"coords": lists} if len(lists) == 1 and not _axes(spare) else {}


def _axes(spare: Names) -> Roles:
    """x, y and z, or one numbered series such as x0, x1, …"""
    matches = {column: _AXIS.fullmatch(fold(name)) for column, name in spare.items()}
    axes = sorted((m[1], int(m[2] or -1), column) for column, m in matches.items() if m)
    stems = [stem for stem, _, _ in axes]
    numbers = [number for _, number, _ in axes]
    lettered = set(numbers) == {-1} and stems == ["x", "y", "z"][: len(axes)]
    series = len(set(stems)) == 1 and len(set(numbers) - {-1}) == len(axes)
    return {"coords": [c for *_, c in axes]} if (lettered or series) and not _pairs(spare) else {}


def _is_feature(name: str, mixed: bool = False) -> bool:
    unfit = [_IDENTIFIER] if mixed else [_IDENTIFIER, _TIME_OR_LABEL]
    return bool(name) and not any(kind.fullmatch(word) for kind in unfit for word in words(name))


def _features(spare: Names, mixed: bool) -> Roles:
    """A batch job clusters by all the other columns, but for a data frame's index."""
    features = {column: name for column, name in spare.items() if name or column}
    for column, name in features.items():
        if not _is_feature(name, mixed):
            problem = f"column {column + 1} ({name!r}) does not look like a coordinate"
            raise FileError(problem, NAME_THE_POSITION)
    return {"coords": list(features)} if features else {}


def _guess_position(spare: Names, sample: Sample) -> dict[str, str]:
    if pairs := _pairs(spare):
        return {"lon": spare[pairs[0][0]], "lat": spare[pairs[0][1]]}
    for option, pattern in ("geometry", POINT), ("coords", _LIST):
        if found := _holding(pattern, spare, sample):
            return {option: spare[found[0]]}
    numbers = [spare[c] for c in _holding(_NUMBER, spare, sample) if _is_feature(spare[c])]
    axes = list(filter(_is_axis, numbers))
    if len(axes) == 2:
        axes.sort(key=lambda name: _EAST.isdisjoint(words(name)))
    return {"coords": ",".join(axes or numbers)} if numbers else {}


def _is_axis(name: str) -> bool:
    return not (_EAST | _NORTH).isdisjoint(words(name))


def _check_order_is_known(guess: dict[str, str], spare: Names, sample: Sample) -> None:
    """Two columns that may be degrees are no guess, since the wrong order is a valid place too."""
    guessed = guess.get("coords", "").split(",")
    values = {name: sample(c) for c, name in spare.items() if name in guessed}
    degrees = [name for name, value in values.items() if _DEGREES.match(value)]
    if len(degrees) > 2:
        degrees = [name for name in degrees if not values[name].lstrip("+-").isdigit()]
    if len(degrees) == 2 and not any(map(_is_axis, degrees)):
        a, b = degrees
        raise FileError(
            f"no position is plainly named among the columns {_listed(spare)}; {a!r} and {b!r} "
            "may be degrees, but their names do not say which is the longitude",
            "name them with {lon} and {lat}, or with {coords} if they are not on a map",
            choices=[{"lon": a, "lat": b}, {"lon": b, "lat": a}],
        )


def guess_timestamp(names: Names, sample: Sample) -> dict[str, str]:
    """The first column of dates, with the next if that holds the time of day."""
    dates = [c for c in _holding(_DATE, names, sample) if not _is_id(names[c], sample(c))]
    for date in dates[:1]:
        clock = "time" in words(names.get(date + 1, "")) and _TIME_OF_DAY.match(sample(date + 1))
        return {"timestamp": f"{names[date]},{names[date + 1]}" if clock else names[date]}
    return {}


def _is_id(name: str, value: str) -> bool:
    return fold(name).endswith(("id", "url")) or value.startswith(("http", "{", "["))

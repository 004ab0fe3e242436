"""The resources in a JSON or NDJSON file, one at a time, however large a bundle is.

The text is given to ijson a line at a time, so that each resource and each fault has its line.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import ijson

from ckd_core.errors import Refused

DEEPEST_JSON = 64
LARGEST_RESOURCE_MB = 50

_STRETCH = 1 << 18


def streamed(name: str, file: TextIO) -> Iterator[tuple[int, object]]:
    """Each resource as a bundle entry, with its line if it stands alone.

    A long outermost bundle or array gives up its entries as they end. Its own fields follow them.
    """
    outermost: list[Any] = []
    unclosed: list[Any] = [outermost]
    holder: Any = outermost
    key, first_line, held = "", 0, 0
    for line, characters, events in _events(name, file, unclosed):
        first_line = first_line if outermost else line
        for event, value in events:
            if event == "map_key":
                key = value
            elif event == "end_map" or event == "end_array":
                unclosed.pop()
                holder = unclosed[-1]
            else:
                if opens := value is None and event != "null":
                    value = {} if event == "start_map" else []
                elif event == "number":
                    # Numbers stay as written, so that a code such as 585.60 keeps its zero.
                    value = str(value)
                if type(holder) is dict:
                    holder[key] = value
                else:
                    holder.append(value)
                if opens:
                    unclosed.append(holder := value)
                    if len(unclosed) > DEEPEST_JSON + 1:
                        raise Refused(
                            f"{name}, line {line}: the JSON is nested over the limit of {DEEPEST_JSON} levels. "
                            "Export it again as FHIR R4."
                        )
        held += characters
        if held > LARGEST_RESOURCE_MB * 1_000_000:
            raise Refused(
                f"{name}, line {line}: one resource is over the limit of {LARGEST_RESOURCE_MB} MB. "
                "Export it again without attachments."
            )
        if holder is outermost or held >= _STRETCH:
            for entry in _finished(unclosed, first_line):
                held = 0
                yield entry


def _finished(unclosed: list[Any], line: int) -> Iterator[tuple[int, object]]:
    """Take out what has ended, of the outermost values and of the entries of one that is still open."""
    for value in _take_ended(unclosed, 0):
        if isinstance(value, list):
            yield from ((0, {"resource": each}) for each in value)
        else:
            yield line, {"resource": value}
    if len(unclosed) > 1 and isinstance(unclosed[1], list):
        yield from ((0, {"resource": each}) for each in _take_ended(unclosed, 1))
    elif len(unclosed) > 2 and isinstance(unclosed[2], list) and unclosed[2] is _bundled(unclosed[1]):
        yield from ((0, each) for each in _take_ended(unclosed, 2))


def _bundled(resource: dict[str, Any]) -> object:
    # A List has entries too. A bundle's type may be yet to come.
    return resource.get("entry") if resource.get("resourceType", "Bundle") == "Bundle" else None


def _take_ended(unclosed: list[Any], depth: int) -> list[Any]:
    values: list[Any] = unclosed[depth]
    ended = values[:-1] if len(unclosed) > depth + 1 else values[:]
    del values[: len(ended)]
    return ended


def _events(name: str, file: TextIO, unclosed: list[Any]) -> Iterator[tuple[int, int, list[tuple[str, Any]]]]:
    """For each line, or stretch of a long one: its number, its length and what the parser found in it."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    line = sound_line = 1
    try:
        for text in iter(partial(file.readline, _STRETCH), ""):
            parser.send(text.encode())
            yield line, len(text), events
            if events:
                sound_line = line
                events.clear()
            line += text[-1] == "\n"
        parser.close()
    except UnicodeError:
        raise Refused(f"{name} is not in UTF-8, as JSON must be. Save it again as UTF-8.") from None
    except (ijson.JSONError, ValueError, ArithmeticError):
        # A line that stops short is noticed only where the next one starts.
        line = sound_line if len(unclosed) > 1 and not events else line
        raise Refused(
            f"{name}, line {line}: the JSON is broken or cut off. Export it again, and upload the whole file."
        ) from None


@dataclass(frozen=True)
class BundleEntry:
    number: int
    """The line of a resource that stands alone; otherwise its count among the file's bundle entries."""
    resource: Any
    url: Any = None
    request: Any = None
    response: Any = None
    search: Any = None


def read_entries(name: str, path: Path, closed: Callable[[Any], None] = lambda _: None) -> Iterator[BundleEntry]:
    """Whatever JSON the file holds comes as entries, which may have no resource.

    After a bundle's last entry, `closed` is given the bundle's own fields: its type, total and links.
    """
    number = 0
    with path.open(encoding="utf-8-sig") as file:
        for line, entry in streamed(name, file):
            for flat in _flattened(entry, closed):
                number = max(number + 1, line if flat is entry else 0)
                yield BundleEntry(number, *map(flat.get, ("resource", "fullUrl", "request", "response", "search")))


def _flattened(entry: object, closed: Callable[[Any], None]) -> Iterator[dict[str, Any]]:
    resource = entry.get("resource") if isinstance(entry, dict) else None
    if isinstance(resource, dict) and resource.get("resourceType") == "Bundle":
        inner = resource.get("entry") or []
        for each in inner if isinstance(inner, list) else [inner]:
            yield from _flattened(each, closed)
        closed(resource)
    else:
        yield entry if isinstance(entry, dict) else {}

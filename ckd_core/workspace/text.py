"""A column that takes any text that a user can send, on either database."""

import re

from sqlalchemy import Dialect, Text, TypeDecorator

# Half of a surrogate pair is no character, and could be neither stored nor shown.
_ENCODABLE = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")
# PostgreSQL cannot store NUL. Unicode reserves U+FFFF for a program's own use, such as this escape.
_ESCAPES = {"\0": "\uffff0", "\uffff": "\uffff1"}
_ESCAPED = _ENCODABLE | {ord(plain): escape for plain, escape in _ESCAPES.items()}
_PLAIN = {escape: plain for plain, escape in _ESCAPES.items()}


class AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else value.translate(_ESCAPED if dialect.name == "postgresql" else _ENCODABLE)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or dialect.name != "postgresql":
            return value
        return re.sub("\uffff[01]", lambda escape: _PLAIN[escape[0]], value)

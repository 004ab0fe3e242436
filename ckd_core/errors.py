"""The one kind of failure that users are meant to read."""


class Refused(Exception):
    """A request that cannot be met. The message says, in plain words, what is wrong and what to do.

    Pages show the message as text; the command line prints it and exits with 2.
    """


class Forbidden(Refused):
    """A refusal because of who is asking."""


class DiskFull(Refused):
    """The request was sound, and can be made again once there is room."""


class TooFewEvents(Refused):
    """A refusal because too few patients had the outcome. Its message may hold a small count."""


class Damaged(Refused):
    """A stored file that the request needs is missing or spoilt. The message names it."""

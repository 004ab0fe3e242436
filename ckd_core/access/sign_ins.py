"""From an OpenID Connect provider's claims to an actor, for as long as the sign-in lasts."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ckd_core.access.actors import Action, Actor, member, nobody
from ckd_core.errors import Refused
from ckd_core.workspace import people
from ckd_core.workspace.workspace import Workspace, open_workspace

LOOPBACK = ("localhost", "127.0.0.1")
_LEAST_SECRET_CHARACTERS = 32
_NEEDED = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")


class Rules(BaseModel):
    """The table `[team]` of the sign-in file. Groups are as of signing in, so no sign-in lasts very long."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    groups_claim: str = "groups"
    """A dot leads into a nested claim, as in Keycloak's `realm_access.roles`."""
    idle_minutes: float = Field(default=30, gt=0, le=24 * 60)
    longest_hours: float = Field(default=12, gt=0, le=7 * 24)


@dataclass(frozen=True)
class Team:
    address: str
    """Where browsers reach the server: a scheme, a host and any port."""
    rules: Rules


def team_of(settings: Mapping[str, Any], port: int) -> Team | None:
    """From Streamlit's secrets; None if they set up no sign-in. Refuses settings that would be unsafe."""
    if "auth" not in settings:
        return None
    auth = settings["auth"]
    if lacking := [name for name in _NEEDED if not (isinstance(auth.get(name), str) and auth[name])]:
        raise Refused(f"The sign-in settings lack, under [auth]: {', '.join(lacking)}.")
    if len(auth["cookie_secret"]) < _LEAST_SECRET_CHARACTERS:
        raise Refused(f"cookie_secret must be {_LEAST_SECRET_CHARACTERS} or more random characters.")
    redirect = urlsplit(auth["redirect_uri"].replace("{port}", str(port)))
    for name, url in (("redirect_uri", redirect), ("server_metadata_url", urlsplit(auth["server_metadata_url"]))):
        if url.scheme != "https" and url.hostname not in LOOPBACK:
            raise Refused(f"{name} must start with https://, or patients and sign-ins would cross the network openly.")
    if redirect.path != "/oauth2callback":
        raise Refused("redirect_uri must be the server's address followed by /oauth2callback.")
    try:
        return Team(f"{redirect.scheme}://{redirect.netloc.lower()}", Rules(**settings.get("team", {})))
    except ValidationError as error:
        fault = error.errors()[0]
        raise Refused(f"The sign-in setting team.{fault['loc'][0]} is not valid: {fault['msg']}.") from error


def asking_for_credentials(auth: Mapping[str, Any]) -> dict[str, Any]:
    """`[auth]` with a safer default. With Streamlit's, the provider lets anyone at an idle desk straight back in."""
    return {**auth, "client_kwargs": {"prompt": "login", **auth.get("client_kwargs", {})}}


def signed_in(claims: Mapping[str, Any], rules: Rules, root: Path | None = None) -> Actor:
    """Call at each click, which keeps the sign-in from going idle. `claims` are those that Streamlit has verified.

    Its cookie lasts for a month, so whether the sign-in still does is kept here.
    """
    workspace, now = open_workspace(root), datetime.now(UTC)
    if not (claims.get("is_logged_in") and claims.get("iss") and claims.get("sub") and claims.get("iat")):
        return nobody(workspace)
    key = hashlib.sha256(json.dumps([claims.get(name) for name in ("iss", "sub", "iat", "nonce")]).encode()).hexdigest()
    signed = people.sign_in(workspace.database, key) or _begin(workspace, key, claims, rules)
    if signed and now < signed.expires:
        idle = timedelta(minutes=rules.idle_minutes)
        expires = min(now + idle, signed.started + timedelta(hours=rules.longest_hours))
        # Most clicks then write nothing.
        if abs(expires - signed.expires) > idle / 100:
            people.set_expiry(workspace.database, key, signed.expires, expires)
    return member(workspace, key)


def has_lapsed(actor: Actor) -> bool:
    """Whether the actor's sign-in or roles have changed. Asking does not count as a click."""
    return actor.sign_in is not None and member(actor.workspace, actor.sign_in) != actor


def sign_out(actor: Actor) -> None:
    """A copy of the cookie is worth nothing afterwards."""
    database = actor.workspace.database
    with actor.recording(Action.SIGN_OUT):
        if actor.sign_in and (signed := people.sign_in(database, actor.sign_in)):
            people.set_expiry(database, signed.key, signed.expires, datetime.now(UTC))


def _begin(workspace: Workspace, key: str, claims: Mapping[str, Any], rules: Rules) -> people.SignIn | None:
    """The idle time runs from when the provider vouched for the person, so an old cookie cannot start afresh."""
    started = min(datetime.fromtimestamp(float(claims["iat"]), UTC), datetime.now(UTC))
    email = _trusted_email(claims)
    name = str(claims.get("name") or claims.get("preferred_username") or email or claims["sub"])
    with workspace.database.writing():
        # Two tabs can open at once.
        if people.sign_in(workspace.database, key) is None:
            people.begin(
                workspace.database,
                key,
                (str(claims["iss"]), str(claims["sub"])),
                {"name": name, "email": email},
                _groups(claims, rules.groups_claim),
                (started, started + timedelta(minutes=rules.idle_minutes)),
            )
            if (actor := member(workspace, key)).person is not None:
                actor.record(Action.SIGN_IN, f"Roles: {', '.join(sorted(actor.roles)) or 'none'}")
    return people.sign_in(workspace.database, key)


def _trusted_email(claims: Mapping[str, Any]) -> str:
    """Roles can be granted by address, so one that the provider doubts must not pass for its owner's.

    Some providers send `email_verified` as text, and some do not send it.
    """
    is_trusted = str(claims.get("email_verified", True)).strip().lower() == "true"
    return str(claims.get("email") or "") if is_trusted else ""


def _groups(claims: object, path: str) -> list[str]:
    """A claim's own name can hold dots too, as in `https://example.org/groups`, so that is tried first."""
    if not isinstance(claims, Mapping):
        return []
    if path in claims:
        listed = claims[path] if isinstance(claims[path], list | tuple | Mapping) else [claims[path]]
        return [str(each) for each in listed if isinstance(each, str | int) and each != ""]
    outer = [name for name in claims if path.startswith(f"{name}.")]
    return [group for name in outer for group in _groups(claims[name], path.removeprefix(f"{name}."))]

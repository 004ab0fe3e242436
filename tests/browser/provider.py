"""An OpenID Connect provider on loopback."""

from contextlib import contextmanager
from importlib.metadata import version
from operator import attrgetter

import pytest
from authlib.oauth2 import OAuth2Request
from oidc_provider_mock import User, _app, run_server_in_thread


@contextmanager
def provider_of(people):
    """Gives its address."""
    users = [User(sub=subject, claims=claims) for subject, claims in people.items()]
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(user_claims=users, require_nonce=True) as running:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        _adapt_to_authlib(patch)
        yield f"http://localhost:{running.server_port}"


def _adapt_to_authlib(patch):
    """The mock uses names that Authlib 1.10 has replaced. The dashboard is not patched."""
    for name in ("redirect_uri", "data"):
        patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    # The last release for Python 3.11 lacks two more.
    if not version("oidc-provider-mock").startswith("0.3."):
        return
    for name, method in {
        "get_client_claims": lambda code, _: {"iss": code.get_jwt_config(None)["iss"]},
        "resolve_client_private_key": lambda code, _: code.get_jwt_config(None)["key"],
    }.items():
        patch.setattr(_app.OpenIDCode, name, method, raising=False)

"""Sign-ins, and the roles that come with them."""

import json
import time
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from ckd_core.access import sign_ins
from ckd_core.access.actors import Permission, Role, holder_of, owner
from ckd_core.access.sign_ins import Rules, signed_in
from ckd_core.errors import Forbidden, Refused
from ckd_core.workflows.site import audit, people
from ckd_core.workflows.site.people import Roles
from tests.team import RULES, claims_of, set_roles, with_roles

AUTH = {
    "redirect_uri": "https://kidney.example/oauth2callback",
    "cookie_secret": "x" * 32,
    "client_id": "kidney",
    "client_secret": "secret",
    "server_metadata_url": "https://provider.example/.well-known/openid-configuration",
}


@pytest.fixture
def later(monkeypatch):
    """Move the clock that sign-ins go by."""

    def move(**span):
        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(UTC) + timedelta(**span)

        for module in ("sign_ins", "actors"):
            monkeypatch.setattr(f"ckd_core.access.{module}.datetime", Clock)

    return move


def test_a_new_person_has_no_role_and_a_cookie_that_streamlit_did_not_verify_is_nobody():
    assert (new := signed_in(claims_of("a"), RULES)).person and not new.permissions
    assert signed_in(claims_of("a", is_logged_in=False), RULES).person is None


def test_a_person_is_known_by_issuer_and_subject_never_by_address():
    with_roles("a", "administrator")
    assert signed_in(claims_of("a", email="new@example.org"), RULES).roles == {Role.ADMINISTRATOR}
    for impostor in (claims_of("a", sub="b"), claims_of("a", iss="https://other.example")):
        assert not signed_in(impostor, RULES).roles
    with pytest.raises(Refused, match="Several people"):
        people.find_person(owner(), "a@example.org")


def test_groups_carry_roles_until_the_mapping_goes_or_the_person_is_suspended():
    people.set_roles(owner(), "renal", Roles((Role.CLINICIAN,), ("North",)))
    claims = claims_of("a", teams=["renal", "other"])
    actor = signed_in(claims, Rules(groups_claim="teams"))
    assert (actor.roles, actor.clinics) == ({Role.CLINICIAN}, {"North"})
    set_roles(actor, "researcher", "clinician")
    assert (signed_in(claims, RULES).clinics, len(signed_in(claims, RULES).roles)) == (None, 2)
    people.set_suspended(owner(), people.find_person(owner(), "a@example.org"), True)
    assert not signed_in(claims, RULES).permissions


def test_an_actor_made_before_a_role_was_removed_or_a_sign_out_is_refused():
    first, second = with_roles("a", "administrator"), with_roles("b", "administrator")
    set_roles(first, "researcher")
    sign_ins.sign_out(second)
    for stale in (first, second):
        assert stale.may(Permission.MANAGE_PEOPLE) and sign_ins.has_lapsed(stale)
        with pytest.raises(Forbidden):
            people.list_people(stale)


def test_clicks_keep_a_sign_in_alive_but_not_for_ever(later):
    claims, rules = claims_of("a"), Rules(idle_minutes=30, longest_hours=1)
    for minutes, alive in ((0, True), (25, True), (50, True), (61, False)):
        later(minutes=minutes)
        assert (signed_in(claims, rules).person is not None) is alive


def test_an_idle_sign_in_expires_and_an_old_cookie_cannot_start_one(later):
    actor = signed_in(claims := claims_of("a"), RULES)
    assert signed_in(claims_of("a", iat=time.time() - 31 * 60), RULES).person is None
    later(minutes=29)
    assert not sign_ins.has_lapsed(actor)
    later(minutes=31)
    assert sign_ins.has_lapsed(actor) and signed_in(claims, RULES).person is None


def test_one_administrator_cannot_undo_anothers_change_unseen():
    people.set_roles(owner(), "renal", Roles((Role.CLINICIAN,)), seen=Roles())
    with pytest.raises(Refused, match="Someone else"):
        people.set_roles(owner(), "renal", Roles((Role.RESEARCHER,)), seen=Roles())


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"cookie_secret": "short"}, "32 or more"),
        ({"client_id": ""}, "lack.*client_id"),
        ({"redirect_uri": "http://kidney.example/oauth2callback"}, "https"),
        ({"server_metadata_url": "http://provider.example/"}, "https"),
        ({"redirect_uri": "https://kidney.example/"}, "oauth2callback"),
    ],
)
def test_unsafe_sign_in_settings_are_refused(change, said):
    assert sign_ins.team_of({"auth": AUTH}, 1).address == "https://kidney.example"
    with pytest.raises(Refused, match=said):
        sign_ins.team_of({"auth": AUTH | change}, 1)


def test_the_command_line_grants_roles_and_exports_the_log_with_names_as_text(ckd, tmp_path):
    actor = signed_in(claims_of("a") | {"name": "=1+1\x1b[2J"}, RULES)
    assert ckd("grant", "a@example.org", "--role", "clinician", "--clinic", "O'Neil").status == 0
    assert actor.require(Permission.REVIEW).clinics == {"O'Neil"}
    assert ckd("grant", "--group", "it", "--role", "administrator").status == 0
    assert [
        ckd("grant", *wrong).status for wrong in (["nobody"], ["1", "--role", "king"], ["1", "--clinic", "x"], [])
    ] == [2] * 4
    assert "\x1b" not in ckd("people").out and list(json.loads(ckd("people", "--json").out)["groups"]) == ["it"]
    assert ckd("audit", "--out", tmp_path / "log.csv").status == 0
    log = pd.read_csv(tmp_path / "log.csv")
    assert log["action"].tolist() == ["Changed a role", "Changed a role", "Signed in"]
    assert log["via"][0].startswith("command line") and log["actor"][2].startswith("'=1+1")
    assert audit.search_log(owner(), audit.Search("100%"))[0] == 0
    assert audit.search_log(owner(), audit.Search("o'neil"))[0] == 1


def test_the_provider_asks_for_credentials_unless_the_file_says_otherwise():
    scoped, silent = ({**AUTH, "client_kwargs": given} for given in ({"scope": "openid"}, {"prompt": "consent"}))
    assert sign_ins.asking_for_credentials(AUTH) == AUTH | {"client_kwargs": {"prompt": "login"}}
    assert sign_ins.asking_for_credentials(scoped)["client_kwargs"] == {"prompt": "login", "scope": "openid"}
    assert sign_ins.asking_for_credentials(silent) == silent


def test_an_address_that_the_provider_calls_unproven_finds_nobody():
    for number, said in enumerate((False, "false", "False", 0, "no", "", None)):
        signed_in(claims_of(f"impostor-{number}", email="chief@example.org", email_verified=said), RULES)
    with pytest.raises(Refused, match="Nobody"):
        people.find_person(owner(), "chief@example.org")
    for name, said in {"ann": True, "bo": "true", "cy": "True"}.items():
        actor = signed_in(claims_of(name, email_verified=said), RULES)
        assert people.find_person(owner(), f"{name}@example.org").id == actor.person


def test_groups_are_found_in_a_nested_claim_and_nowhere_else():
    people.set_roles(owner(), "renal", Roles((Role.CLINICIAN,)))

    def has_role(path, claims):
        return bool(signed_in(claims_of("a") | claims, Rules(groups_claim=path)).roles)

    assert has_role("realm_access.roles", {"realm_access": {"roles": ["other", "renal"]}})
    assert has_role("resource_access.kidney.app.roles", {"resource_access": {"kidney.app": {"roles": "renal"}}})
    assert has_role("https://example.org/groups", {"https://example.org/groups": ["renal"]})
    assert has_role("roles", {"roles": {"renal": {"1": "example.org"}}})
    for elsewhere in ({"other": ["renal"]}, {"roles": None}, {"roles": 7}, ["renal"], "renal"):
        assert not has_role("realm_access.roles", {"realm_access": elsewhere, "groups": ["renal"], "roles": ["renal"]})


def test_an_emptied_secret_lets_nobody_in(workspace_folder):
    owner().workspace.secret()
    (workspace_folder / "secret").write_text("")
    assert holder_of(None).is_guest
    assert not holder_of(owner().workspace.secret()).is_guest

"""A team cannot lock itself out of the People page."""

import pytest

from ckd_core.access.actors import Action, Permission, Role, owner
from ckd_core.access.sign_ins import signed_in
from ckd_core.errors import Refused
from ckd_core.workflows.site import audit, people
from ckd_core.workflows.site.people import Roles
from tests.team import RULES, claims_of, with_roles

ADMINISTRATOR = Roles((Role.ADMINISTRATOR,))


def person(actor):
    return people.find_person(owner(), str(actor.person))


def test_the_last_administrator_keeps_the_role_until_another_can_use_it():
    last, other = with_roles("last", "administrator"), with_roles("other", "administrator")
    people.set_suspended(last, person(other), True)
    people.set_roles(last, "nobody has signed in", ADMINISTRATOR)
    logged = audit.search_log(owner(), audit.Search(actions=(Action.ROLE,)))[0]
    with pytest.raises(Refused, match="no administrator"):
        people.set_roles(last, person(last), Roles((Role.CLINICIAN,)))
    with pytest.raises(Refused, match="cannot suspend yourself"):
        people.set_suspended(last, person(last), True)
    assert last.require(Permission.MANAGE_PEOPLE).roles == {Role.ADMINISTRATOR}
    assert audit.search_log(owner(), audit.Search(actions=(Action.ROLE,)))[0] == logged
    people.set_suspended(last, person(other), False)
    people.set_roles(last, person(last), Roles((Role.CLINICIAN,)))
    assert last.require(Permission.SEE_PATIENTS).roles == {Role.CLINICIAN}


def test_the_group_that_holds_the_last_administrator_keeps_the_role():
    people.set_roles(owner(), "it", ADMINISTRATOR)
    last = signed_in(claims_of("last", groups=["it"]), RULES)
    with pytest.raises(Refused, match="no administrator"):
        people.set_roles(last, "it", Roles())
    people.set_roles(last, person(last), ADMINISTRATOR)
    people.set_roles(last, "it", Roles())
    assert people.list_groups(last) == {}


def test_the_command_line_can_remove_the_last_administrator_and_is_the_way_back(ckd):
    last = with_roles("last", "administrator")
    removed = ckd("grant", "last@example.org")
    assert removed.status == 0 and "--role administrator" in removed.err
    assert ckd("grant", "last@example.org", "--role", "administrator").err == ""
    assert last.require(Permission.MANAGE_PEOPLE).roles == {Role.ADMINISTRATOR}

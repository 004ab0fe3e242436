"""Members of a team, made as a sign-in would make them."""

import time
from itertools import count

from ckd_core.access import sign_ins
from ckd_core.access.actors import Role, member, owner
from ckd_core.workflows.site import people
from ckd_core.workflows.site.people import Roles

RULES = sign_ins.Rules()
_NONCES = count()


def claims_of(name, **more):
    own = {"iss": "https://provider.example", "sub": name, "name": name, "email": f"{name}@example.org"}
    return {"is_logged_in": True, "iat": int(time.time()), "nonce": str(next(_NONCES)), **own, **more}


def with_roles(name, *roles, clinics=(), root=None):
    actor = sign_ins.signed_in(claims_of(name), RULES, root)
    set_roles(actor, *roles, clinics=clinics)
    return member(actor.workspace, actor.sign_in)


def set_roles(actor, *roles, clinics=()):
    admin = owner(actor.workspace.root)
    people.set_roles(admin, people.find_person(admin, str(actor.person)), Roles(tuple(map(Role, roles)), clinics))

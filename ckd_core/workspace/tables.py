"""The database's tables. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import JSON, Boolean, Column, Float, Integer, MetaData, Table, Text, UniqueConstraint

REVISION = "0002"

metadata = MetaData()

settings = Table(
    "settings",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

policies = Table(
    "policies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("synthetic", Boolean, nullable=False),
    Column("model", Text, nullable=False),
    Column("horizon", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("cutoffs", JSON, nullable=False),
    Column("names", JSON, nullable=False),
    Column("local", JSON, nullable=False),
    Column("reason", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("created", Text, nullable=False),
    UniqueConstraint("synthetic", "model", "horizon", "version", name="one_policy_a_version"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("synthetic", Boolean, nullable=False),
    Column("actor", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("fraction", Float, nullable=False),
    Column("message", Text, nullable=False),
    Column("process", JSON, nullable=False),
    Column("created", Text, nullable=False),
)

# `only_in` is the id of the one version in which the patient's id means them, or "" for all.
reviews = Table(
    "reviews",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("dataset", Text, nullable=False, index=True),
    Column("only_in", Text, nullable=False),
    Column("patient_id", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("until", Text),
    Column("actor", Text, nullable=False),
    Column("created", Text, nullable=False),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("dataset", Text, nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("patient_id", Text, nullable=False),
    Column("provider", Text, nullable=False),
    Column("question", Text, nullable=False),
    Column("tier", Text, nullable=False),
    Column("reached", Boolean, nullable=False),
    Column("risk", Float, nullable=False),
    Column("earlier_risk", Float),
    Column("model", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("closed_because", Text),
    Column("mailed", Boolean, nullable=False),
    Column("created", Text, nullable=False),
)

services = Table(
    "services",
    metadata,
    Column("id", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("dataset", "outcome", "action", "label", "cutoffs")),
    *(Column(name, Text, nullable=False) for name in ("reason", "actor", "created")),
    *(Column(name, Text) for name in ("model", "replaced")),
    Column("version", Integer, nullable=False),
    UniqueConstraint("dataset", "outcome", "version", name="one_decision_a_version"),
)

people = Table(
    "people",
    metadata,
    Column("id", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("issuer", "subject", "name", "email")),
    Column("suspended", Boolean, nullable=False),
    UniqueConstraint("issuer", "subject", name="one_person_a_subject"),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("key", Text, primary_key=True),
    Column("person", Integer, nullable=False, index=True),
    Column("groups", JSON, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("started", "expires")),
)

# `holder` is "person:ID" or "group:NAME". A clinician's `clinic` is "" for all.
grants = Table(
    "grants",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("holder", "role", "clinic")),
)

# Triggers refuse to change or delete a row. `patient` is a pseudonym, never an id.
audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Text, nullable=False, index=True),
    Column("person", Integer),
    *(Column(name, Text, nullable=False) for name in ("actor", "via", "action", "dataset", "patient", "detail")),
)

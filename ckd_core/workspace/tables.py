"""The database's tables. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import JSON, Boolean, Column, Float, Index, Integer, MetaData, Table, UniqueConstraint

from ckd_core.workspace.text import AnyText

metadata = MetaData()

settings = Table(
    "settings",
    metadata,
    Column("key", AnyText, primary_key=True),
    Column("value", JSON, nullable=False),
)

policies = Table(
    "policies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("dataset", AnyText, nullable=False),
    Column("model", AnyText, nullable=False),
    Column("horizon", AnyText, nullable=False),
    Column("version", Integer, nullable=False),
    Column("cutoffs", JSON, nullable=False),
    Column("names", JSON, nullable=False),
    Column("local", JSON, nullable=False),
    Column("reason", AnyText, nullable=False),
    Column("actor", AnyText, nullable=False),
    Column("created", AnyText, nullable=False),
    UniqueConstraint("dataset", "model", "horizon", "version", name="one_policy_a_version"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", AnyText, nullable=False),
    Column("subject", AnyText, nullable=False),
    Column("request", JSON, nullable=False),
    Column("synthetic", Boolean, nullable=False),
    Column("actor", AnyText, nullable=False),
    Column("state", AnyText, nullable=False),
    Column("fraction", Float, nullable=False),
    Column("message", AnyText, nullable=False),
    Column("process", JSON, nullable=False),
    Column("created", AnyText, nullable=False),
)

# `only_in` is the id of the one version in which the patient's id means them, or "" for all.
marks = Table(
    "marks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("dataset", AnyText, nullable=False),
    *(Column(name, AnyText, nullable=False) for name in ("only_in", "patient_id", "task", "rule", "action")),
    *(Column(name, AnyText, nullable=False) for name in ("state", "note", "given_to", "actor", "created")),
    *(Column(name, Integer) for name in ("version", "given_to_person")),
    *(Column(name, JSON) for name in ("covers", "seen")),
    Column("due", AnyText),
    Index("marks_in_order", "dataset", "id"),
    Index("marks_of_a_patient", "dataset", "patient_id"),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("dataset", AnyText, nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("patient_id", AnyText, nullable=False),
    Column("provider", AnyText, nullable=False),
    *(Column(name, AnyText) for name in ("urgency", "action", "question", "tier", "model")),
    Column("reached", Boolean),
    Column("risk", Float),
    Column("earlier_risk", Float),
    Column("state", AnyText, nullable=False),
    Column("closed_because", AnyText),
    Column("mailed", Boolean, nullable=False),
    Column("created", AnyText, nullable=False),
)

services = Table(
    "services",
    metadata,
    Column("id", Integer, primary_key=True),
    *(Column(name, AnyText, nullable=False) for name in ("dataset", "outcome", "action", "label", "cutoffs")),
    *(Column(name, AnyText, nullable=False) for name in ("reason", "actor", "created")),
    *(Column(name, AnyText) for name in ("model", "replaced")),
    Column("version", Integer, nullable=False),
    UniqueConstraint("dataset", "outcome", "version", name="one_decision_a_version"),
)

site_codes = Table(
    "site_codes",
    metadata,
    Column("id", Integer, primary_key=True),
    *(Column(name, JSON, nullable=False) for name in ("term", "meaning")),
    Column("rare", Boolean, nullable=False),
    *(Column(name, AnyText, nullable=False) for name in ("reason", "actor", "created")),
)

people = Table(
    "people",
    metadata,
    Column("id", Integer, primary_key=True),
    *(Column(name, AnyText, nullable=False) for name in ("issuer", "subject", "name", "email")),
    Column("suspended", Boolean, nullable=False),
    UniqueConstraint("issuer", "subject", name="one_person_a_subject"),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("key", AnyText, primary_key=True),
    Column("person", Integer, nullable=False, index=True),
    Column("groups", JSON, nullable=False),
    *(Column(name, AnyText, nullable=False) for name in ("started", "expires")),
)

# `holder` is "person:ID" or "group:NAME". A clinician's `clinic` is "" for all.
grants = Table(
    "grants",
    metadata,
    *(Column(name, AnyText, primary_key=True) for name in ("holder", "role", "clinic")),
)

# Triggers refuse to change or delete a row. `patient` holds pseudonyms, never an id: `audit.py` gives its forms.
audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", AnyText, nullable=False, index=True),
    Column("person", Integer),
    *(Column(name, AnyText, nullable=False) for name in ("actor", "via", "action", "dataset", "patient", "detail")),
)

# In PostgreSQL, one row: the id that the workspace's folder also holds. It is not backed up.
pairing = Table("pairing", metadata, Column("id", AnyText, primary_key=True))

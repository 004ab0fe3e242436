import json
import tarfile

import pandas as pd

from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.source import Source
from ckd_core.features.blocks.registry import event_features
from ckd_core.studies.files import load_study
from ckd_core.studies.study import Features
from ckd_core.workspace.models import read_card
from tests.record_tables import INDEX, Diagnosis, day, imported
from tests.workspace.stored.make import HERE


def test_stage_3_codes_are_left_out_only_by_a_study_that_says_so(tmp_path):
    dataset = imported(tmp_path, [Diagnosis("a", day(-3), code) for code in ("N18.31", "I10")])
    paper = load_study("disease-embedding").varied({"features": {"blocks": ["all-codes"]}}).features
    with Source(dataset, INDEX) as source:
        cohort = Cohort(source.patients.assign(index_date=pd.Timestamp(INDEX)))
        own, papers = (event_features(source, cohort, each) for each in (Features(blocks=("all-codes",)), paper))
    assert (len(own.features), len(papers.features)) == (2, 1)
    assert "I10" in papers.features[0].name


def test_a_model_from_the_first_release_still_leaves_out_stage_3_codes(tmp_path):
    with tarfile.open(HERE / "release-5bdddf0.tar.xz") as archive:
        cards = (json.load(archive.extractfile(each)) for each in archive if each.name.endswith("/card.json"))
        card = next(card for card in cards if card["study"])

    def ignored(**features):
        study = card["study"] | {"features": card["study"]["features"] | features}
        (tmp_path / "card.json").write_text(json.dumps(card | {"study": study}))
        return read_card(tmp_path).study.features.ignored_codes

    assert ignored(blocks=["clusters"]) == ("ckd-stage-3",)
    assert ignored(blocks=["clusters"], ignored_codes=[]) == ignored(blocks=["clinical"]) == ()

from datetime import date

import pytest

from ckd_core.charts.cohort import attrition, monthly_volume
from ckd_core.cohorts.cohort import Step


def test_attrition_shows_who_remains_and_who_left_at_each_rule():
    figure = attrition([Step("Everyone", 0, 1500), Step("<b>Alive", 200, 1300)])
    assert [bar.x for bar in figure.data] == [(1500, 1300), (0, 200)]
    assert figure.layout.yaxis.ticktext == ("Everyone", "&lt;b&gt;Alive")
    assert "1,300 of 1,500 patients" in figure.layout.title.text


@pytest.mark.parametrize(
    ("through", "incomplete"), [(date(2010, 2, 27), (2, 3)), (date(2010, 2, 28), (3,)), (date(2010, 3, 31), ())]
)
def test_a_month_is_shaded_unless_its_last_day_is_complete(through, incomplete):
    figure = monthly_volume([(date(2010, month, 1), month) for month in (1, 2, 3)], through)
    assert figure.data[1].y == incomplete
    shaded = [(date(2010, month, 1), date(2010, 4, 1)) for month in incomplete[:1]]
    assert [(shape.x0, shape.x1) for shape in figure.layout.shapes] == shaded

import html

import plotly.graph_objects as go

from ckd_core.charts.theme import plain, tier_colours, titled


def test_the_lowest_and_top_tiers_keep_their_colours():
    assert len({(tier_colours(count)[0], tier_colours(count)[-1]) for count in range(2, 6)}) == 1
    assert [len(set(tier_colours(count))) for count in range(2, 6)] == [2, 3, 4, 5]


def test_users_text_is_never_markup():
    text = "<b>R&D</b> $x$ %{y}"
    assert not set("<>${") & set(plain(text))
    assert html.unescape(plain(plain(text))) == text
    assert titled(go.Figure(), text, text).layout.title.text.count(plain(text)) == 2

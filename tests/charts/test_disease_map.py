from itertools import combinations
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage

from ckd_core.charts.clusters import dendrogram
from ckd_core.charts.disease_map import disease_map, k_curve
from ckd_core.charts.map_colours import BEHIND, by_chapter, by_cluster, by_hazard_ratio, by_prevalence
from ckd_core.charts.svg import map_svg
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.tree import davies_bouldin_curve, grow_tree
from ckd_core.reports.research import map_words


def embedding_at(places, description="Condition"):
    """Four families of ten codes, each family around one of the places."""
    random = np.random.default_rng(0)
    family = np.arange(40) % 4
    vectors = np.eye(8)[family] + random.normal(0, 0.02, (40, 8))
    x, y = (np.array(places)[family] + random.normal(0, 0.01, (40, 2))).T
    codes = pd.DataFrame({"system": "UNKNOWN", "code": [f"C{row}" for row in range(40)], "x": x, "y": y})
    codes = codes.assign(description=description, chapter="Unclassified", records=range(45, 5, -1))
    tree = grow_tree(vectors, codes.records.to_numpy(), [])
    return Embedding(codes, vectors, 1200, 3, tree, davies_bouldin_curve(tree, vectors))


@pytest.fixture(scope="module")
def embedding():
    return embedding_at([(0, 0), (0, 9), (9, 0), (9, 9)])


def planted(places, clusters, stability=0.8):
    """Stands in for a map with just these clusters. The codes are ICD-9's 580.0, 580.1 and so on."""
    codes = pd.DataFrame(places, columns=["x", "y"]).assign(system="ICD9CM", description="Condition", records=20)
    codes = codes.assign(code=(5800 + codes.index).astype(str), chapter="Genitourinary")
    sizes = np.bincount(clusters)[1:]
    table = pd.DataFrame({"cluster": range(1, len(sizes) + 1), "codes": sizes, "records": 30, "stability": stability})
    table["name"] = [f"A long name that takes up two lines, number {number}" for number in table.cluster]
    counts = {"records": 900, "codes_left_out": 0, "codes_over_cap": 0}
    return SimpleNamespace(codes=codes, clusters=lambda _=None: clusters, cluster_table=lambda _=None: table, **counts)


@pytest.fixture(scope="module")
def crowded():
    """Sixty-four clusters of ten codes on a grid, and then 100 codes in none."""
    random, cluster = np.random.default_rng(0), np.arange(640) // 10
    places = np.c_[cluster % 8, cluster // 8] + random.uniform(-0.45, 0.45, (640, 2))
    return planted(np.r_[places, random.uniform(0, 7, (100, 2))], np.r_[cluster + 1, np.zeros(100, int)])


def test_six_colours_tell_each_cluster_from_those_beside_it(crowded):
    colouring = by_cluster(crowded, crowded.clusters())
    grid = colouring.shades[:640:10].reshape(8, 8)
    assert len(colouring.colours) == len(set(grid.flat)) == 6
    assert (grid[1:] != grid[:-1]).all()
    assert (grid[:, 1:] != grid[:, :-1]).all()


def test_codes_in_no_cluster_are_grey_and_behind(crowded):
    figure = disease_map(crowded)
    loose, clustered = figure.data
    assert (list(loose.customdata), list(clustered.customdata)) == (list(range(640, 740)), list(range(640)))
    assert {loose.marker.colorscale[shade][1] for shade in loose.marker.color} == {"#8A8F98"}
    assert loose.hovertext[0].endswith("In no cluster")
    assert clustered.hovertext[53].startswith("585.3 Condition")
    assert clustered.hovertext[53].endswith("Stability 0.80")
    assert "640 codes in 64 clusters and 100 in none" in figure.layout.meta
    assert set(by_hazard_ratio(crowded.clusters(), pd.Series({1: 2.0}), "death").shades[640:]) == {BEHIND}


def test_the_names_in_the_svg_never_overlap(crowded):
    svg = ElementTree.fromstring(map_svg(disease_map(crowded)))
    frames = [
        group.find("{*}g/{*}path") for group in svg.iterfind(".//{*}g[@id]") if group.get("id").startswith("text")
    ]
    outlines = [
        [word for word in frame.get("d").split() if not word.isalpha()] for frame in frames if frame is not None
    ]
    corners = [np.array(outline, float).reshape(-1, 2) for outline in outlines]
    assert len(corners) >= 12
    for one, other in combinations(corners, 2):
        assert (one.max(axis=0) < other.min(axis=0)).any() or (other.max(axis=0) < one.min(axis=0)).any()


def test_the_selected_codes_cluster_is_named_however_small(crowded):
    def names(selected):
        return " ".join(label.hovertext for label in disease_map(crowded, selected=selected).layout.annotations[1:-1])

    assert "Cluster 64:" in names(639)
    assert "Cluster 64:" not in names(0)


def test_a_map_with_no_clusters_says_so():
    figure = disease_map(planted(np.arange(40).reshape(20, 2), np.zeros(20, int)))
    assert "20 codes and no clusters" in map_svg(figure)
    assert not figure.layout.annotations


def test_a_found_code_is_told_with_its_cluster(crowded):
    table = crowded.cluster_table().assign(name="Kidney")
    code = crowded.codes.loc[[53]]
    assert (
        map_words.whereabouts(code, 6, table) == "585.3 Condition is in cluster 6, “Kidney” (10 codes; stable, 0.80)."
    )
    assert map_words.whereabouts(code, 6, table.assign(stability=np.nan)).endswith("(10 codes).")
    assert map_words.whereabouts(code, 0, table) == "585.3 Condition is in no cluster."


@pytest.mark.parametrize("synthetic", [True, False])
def test_downloads_say_whether_they_are_synthetic(embedding, synthetic):
    assert ("synthetic data" in map_svg(disease_map(embedding, synthetic=synthetic))) == synthetic
    members = embedding.codes.assign(cluster=embedding.clusters())
    assert (
        "Synthetic data" in map_words.code_file(members, embedding.cluster_table(), synthetic).to_csv()
    ) == synthetic


def test_each_code_is_a_point_that_knows_its_row(embedding):
    figure = disease_map(embedding)
    (points,) = figure.data
    assert points.type == "scattergl"
    assert len(points.x) == 40
    assert "C7 Condition" in points.hovertext[7]
    common = (embedding.codes.records > 10).to_numpy()
    assert (np.diff(points.marker.size[common]) < 0).all()
    assert len(set(points.marker.size[~common])) == 1, "a size would give a small count away"
    assert len(set(points.marker.color)) == len(set(zip(points.marker.color, embedding.clusters(), strict=True))) == 4
    assert "40 codes in 4 clusters, from 1,200 records. Rare or lone codes left out: 3" in figure.layout.title.text


def test_the_selected_code_and_its_neighbours_stand_out_with_labels(embedding):
    figure = disease_map(embedding, selected=0, highlight=[4, 0, 8], patient=[5])
    everything, *marks, targets = figure.data
    assert list(targets.customdata) == [0, 4, 5, 8]
    assert [(mark.marker.symbol, list(mark.x)) for mark in marks] == [
        ("circle", list(everything.x[[4, 8]])),
        ("diamond", list(everything.x[[5]])),
        ("star", list(everything.x[[0]])),
    ]
    assert {"<b>C0 Condition</b>", "C4 Condition", "C8 Condition"} <= {
        label.text for label in figure.layout.annotations
    }


def test_the_whole_star_answers_the_pointer_with_its_own_code(embedding):
    figure = disease_map(embedding, selected=4, highlight=[0, 8])
    star, over = figure.data[-2], figure.layout.annotations[-1]
    assert (over.x, over.y, over.width) == pytest.approx((star.x[0], star.y[0], star.marker.size[0]))
    assert over.hovertext.startswith("C4 Condition")


def test_clusters_in_one_place_are_both_named():
    labels = disease_map(embedding_at([(0, 0), (0, 0), (9, 0), (9, 9)])).layout.annotations
    assert len({(label.ax, label.ay) for label in labels}) == 4


def test_markup_in_a_code_stays_text():
    figure = disease_map(embedding_at([(0, 0), (0, 9), (9, 0), (9, 9)], "<i>x</i>"), selected=1)
    texts = [*figure.data[0].hovertext, *(label.text for label in figure.layout.annotations if label.name)]
    assert all("<i>" not in text and "&lt;i&gt;" in text for text in texts)


def test_the_curve_marks_the_suggested_and_the_shown_k(embedding):
    curve, suggested, shown = k_curve(embedding, 9).data
    assert (list(curve.x), list(suggested.x), list(shown.x)) == (list(range(2, 14)), [4], [9])


def test_each_colour_is_the_one_that_its_legend_says(embedding):
    def said(colouring):
        return np.array(colouring.legend)[colouring.shades]

    clusters = embedding.clusters()
    hazard = said(by_hazard_ratio(clusters, pd.Series({1: 2.5, 2: np.nan, 3: 0.6}), "death"))
    expected = {1: "2 or more", 2: "Not estimable", 3: "0.5 to 0.8", 4: "Not estimable"}
    assert list(hazard) == [expected[cluster] for cluster in clusters]
    assert list(said(by_prevalence(embedding))[[0, -1]]) == ["1% to 5%", "0.1% to 1%"]
    assert set(said(by_chapter(embedding))) == {"Unclassified"}


# What normal sight, protanopia, deuteranopia and tritanopia make of linear red, green and blue.
SIGHTS = [
    np.eye(3),
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
]


def seen(colour, sight):
    linear = (np.array(list(bytes.fromhex(colour[1:]))) / 255) ** 2.2
    return 255 * np.clip(np.dot(sight, linear), 0, 1) ** (1 / 2.2)


def test_a_colour_blind_reader_can_tell_every_entry_of_a_legend_from_the_others(crowded):
    every_chapter = SimpleNamespace(
        **vars(crowded) | {"codes": crowded.codes.assign(chapter=(crowded.codes.index % 23).astype(str))}
    )
    ratios = by_hazard_ratio(crowded.clusters(), pd.Series({1: 0.3, 2: 1.0, 3: 3.0}), "death")
    for colouring, entries in ((by_chapter(every_chapter), 23), (ratios, 6)):
        figure = disease_map(every_chapter, colouring=colouring)
        legend = [(trace.marker.symbol, trace.marker.color) for trace in figure.data if trace.showlegend]
        assert len(legend) == entries
        for (shape, colour), (other_shape, other) in combinations(legend, 2):
            apart = min(np.linalg.norm(seen(colour, sight) - seen(other, sight)) for sight in SIGHTS)
            assert shape != other_shape or apart > 35, (colour, other)
        for trace in figure.select_traces({"type": "scattergl"}):
            shades = [shade for shade in colouring.shades[trace.customdata] if shade != BEHIND]
            assert {legend[shade][0] for shade in shades} <= {trace.marker.symbol}
        assert "<svg" in map_svg(figure)


def test_the_svg_is_shapes_and_text_as_typed(embedding):
    table = embedding.cluster_table().assign(name=["<b>$x^$ & y", "b", "c", "d"])
    svg = ElementTree.fromstring(map_svg(disease_map(embedding, table=table, colouring=by_chapter(embedding))))
    assert not svg.findall(".//{*}image")
    assert len(svg.find(".//{*}g[@id='PathCollection_1']")) == 40
    assert {"<b>$x^$ & y", "Unclassified"} <= set(svg.itertext())


def test_a_dendrogram_joins_a_clusters_codes_where_scipy_does(embedding):
    figure = dendrogram(embedding, 4, 2)
    members = embedding.clusters(4) == 2
    assert {text.split()[0] for text in figure.layout.yaxis.ticktext} == set(embedding.codes.code[members])
    assert figure.data[0].x[1::5] == pytest.approx(linkage(embedding.vectors[members], "average", "cosine")[:, 2])
    assert len(dendrogram(embedding, 40, 7).layout.yaxis.ticktext) == 1

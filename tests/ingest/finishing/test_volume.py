from datetime import date, timedelta

from ckd_core.ingest.finishing.volume import measure_volume


def daily(first, last, count):
    return {first + timedelta(days): count for days in range((last - first).days + 1)}


STEADY = daily(date(2018, 1, 1), date(2020, 12, 31), 100)


def test_a_month_under_four_fifths_of_the_usual_volume_is_incomplete():
    late = daily(date(2021, 1, 1), date(2021, 1, 31), 80) | daily(date(2021, 2, 1), date(2021, 2, 28), 79)
    assert measure_volume(STEADY | late).complete_through == date(2021, 1, 31)


def test_a_dip_that_recovers_does_not_end_the_records():
    assert measure_volume(STEADY | daily(date(2020, 4, 1), date(2020, 5, 31), 10)).complete_through == max(STEADY)


def test_a_long_trickle_never_counts_as_complete():
    assert measure_volume(STEADY | daily(date(2021, 1, 1), date(2022, 6, 30), 5)).complete_through == max(STEADY)


def test_stray_dates_do_not_stretch_the_span():
    volume = measure_volume(STEADY | {date(1970, 1, 1): 500, date(2021, 3, 1): 1, date(2099, 1, 1): 1})
    assert (volume.first_date, volume.last_date, volume.strays) == (min(STEADY), max(STEADY), 502)
    assert (len(volume.monthly), volume.monthly[1]) == (36, (date(2018, 2, 1), 2800))


def test_one_event_is_its_own_span():
    volume = measure_volume({date(2020, 5, 4): 1})
    assert volume.first_date == volume.last_date == volume.complete_through == date(2020, 5, 4)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.nodes.identify.files import read_table
from wakeline.nodes.identify.library import Library
from wakeline.pipeline.errors import InputError

NAMES = ("length", "width", "speed", "turn")
CENTRES = {
    "own": [(0, 0, 0, 0)],
    "near": [(5, 5, 0, 0)],
    "far": [(12, 12, 0, 0)],
    "split": [(0, 0, 9, 0), (0, 0, -9, 0)],
}


def cloud(seed, centres, rows=20, spread=1):
    return np.resize(centres, (rows, 4)) + spread * np.random.default_rng(seed).standard_normal((rows, 4))


def library_of(classes, names=NAMES):
    labels = [label for label, rows in classes.items() for _ in rows]
    return Library.of(names, np.concatenate(list(classes.values())), labels, "own")


@pytest.fixture(scope="module")
def library():
    return library_of({label: cloud(seed, centres) for seed, (label, centres) in enumerate(CENTRES.items())})


@pytest.mark.parametrize(("label", "features"), [("near", {"length", "width"}), ("far", {"length", "width"})])
def test_classes_that_differ_on_the_same_features_are_told_apart(library, label, features):
    answer = library.identify(cloud(10, CENTRES[label]))
    assert (answer.label, answer.reference, set(answer.features)) == (label, False, features)
    assert answer.membership < 0.5


def test_the_reference_is_named_as_such(library):
    answer = library.identify(cloud(10, CENTRES["own"]))
    assert (answer.label, answer.reference, answer.outliers) == ("own", True, [])
    assert answer.membership > 0.6


@pytest.mark.parametrize("modes", [slice(0, 1), slice(1, 2), slice(0, 2)])
def test_a_class_with_two_modes_around_another_is_known_by_either(library, modes):
    assert library.matcher.modes == {"own": 1, "near": 1, "far": 1, "split": 2}
    answer = library.identify(cloud(11, CENTRES["split"][modes]))
    assert (answer.label, answer.outliers) == ("split", [])


def test_a_batch_that_fits_no_class_is_unknown(library):
    answer = library.identify(cloud(12, [(0, 0, 0, 7)]))
    assert (answer.label, answer.unknown, answer.reference, answer.features) == (None, True, False, ["turn"])
    assert answer.membership < 0.5 and not answer.outliers


def test_a_batch_among_a_class_that_is_no_sample_of_it_is_unknown_and_may_be_the_reference(library):
    shifted = [library.identify(cloud(seed, [(1, -1, 0, 1)])) for seed in range(20, 40)]
    assert sum(one.unknown for one in shifted) >= 16
    assert sum(one.reference is None for one in shifted) >= 12
    assert sum(library.identify(cloud(seed, CENTRES["own"])).unknown for seed in range(20, 40)) <= 1


def test_one_member_of_a_broad_class_is_known(library):
    assert library.identify(cloud(19, [library.rows[25]], spread=0.2)).label == "near"


def test_a_class_of_few_batches_may_drift_as_they_do():
    rows = np.concatenate([cloud(seed, [(seed % 2, 0, 0, 0)], 10) for seed in range(4)])
    library = Library.of(NAMES, rows, ["own"] * 40, "own", batches=np.repeat(list("abcd"), 10))
    assert library.identify(cloud(5, [(1.5, 0, 0, 0)], spread=0.7)).label == "own"


def test_classes_that_differ_only_in_spread_are_told_apart():
    library = library_of({"own": cloud(0, [0]), "wide": cloud(1, [0], spread=4)})
    assert [library.identify(cloud(2, [0], spread=spread)).label for spread in (1, 4)] == ["own", "wide"]


def test_one_class_is_told_from_all_else():
    library = library_of({"own": cloud(0, [0])})
    assert [library.identify(cloud(1, [centre])).label for centre in (0, 4)] == ["own", None]


@given(wild=st.sets(st.integers(0, 19), max_size=4), size=st.sampled_from([30, 1e300, np.inf]))
def test_wild_rows_are_flagged_and_change_nothing(library, wild, size):
    rows = cloud(13, CENTRES["near"])
    rows[sorted(wild)] = size * np.random.default_rng(0).standard_normal((len(wild), 4))
    answer = library.identify(rows)
    assert (answer.label, answer.outliers) == ("near", sorted(wild))


@pytest.mark.parametrize("rows", [1, 2, 1200])
def test_a_batch_may_be_of_any_length(library, rows):
    assert library.identify(cloud(14, CENTRES["far"], rows, spread=0.8)).label == "far"


def test_batches_of_any_shapes_get_the_same_answers_together_as_alone(library):
    rng = np.random.default_rng(0)
    batches = [cloud(seed, CENTRES[label], rng.choice([1, 4, 20, 30])) for seed, label in enumerate([*CENTRES] * 8)]
    batches[1][:, 2] = batches[2][0] = batches[3][:] = np.nan
    batches[4][0] += 50
    for together, rows in zip(library.identify_all(batches), batches, strict=True):
        alone = library.identify(rows)
        assert together.candidates == pytest.approx(alone.candidates, abs=1e-6)
        assert (together.label, together.details()) == (alone.label, alone.details())


def test_units_column_order_and_a_constant_feature_change_nothing(library):
    units, batch = np.array([1e-6, 1, 1e6, 3]), cloud(15, CENTRES["near"], spread=2)
    rows = np.c_[library.rows * units + 7, np.ones(80)]
    other = Library.of([*NAMES, "draught"], rows, library.labels, "own")
    answer = other.identify((batch * units + 7)[:, ::-1], [name.upper() for name in NAMES[::-1]])
    assert answer.candidates == pytest.approx(library.identify(batch).candidates, rel=1e-3)


def test_missing_values_are_borne(library):
    rows = cloud(16, CENTRES["far"])
    rows[::3, 0] = rows[:, 3] = rows[7] = np.nan
    answer = library.identify(rows)
    assert (answer.label, answer.outliers) == ("far", [7])
    assert library.identify(rows[7:8]).unknown


def test_a_class_is_added_once_and_kept_in_the_file(library, tmp_path):
    rows = cloud(17, [(0, 0, 0, 9)])
    library.enrol("new", NAMES, [rows]).enrol("new", NAMES, [rows]).save(tmp_path / "library")
    grown = Library.load(tmp_path / "library")
    assert (len(grown.rows), grown.identify(cloud(18, [(0, 0, 0, 9)])).label) == (100, "new")


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ({"Own": cloud(0, [0])}, "no row has the reference label 'own'; the labels are Own"),
        ({"own": cloud(0, [0]), "rare": cloud(0, [0], 2)}, "class rare has 2 of the 5 rows"),
        ({"own": np.ones((9, 4))}, "no feature varies"),
    ],
)
def test_what_makes_no_library_is_refused(classes, cause):
    with pytest.raises(InputError, match=cause):
        library_of(classes)


def test_a_class_with_too_few_rows_is_left_out():
    library = library_of({"own": cloud(0, [0]), "rare": cloud(1, [3], 2), "tug": cloud(2, [9])})
    assert list(library.identify(cloud(3, [9])).candidates) == ["tug", "own"]


def test_classes_with_no_spread_at_all_work():
    library = library_of({"own": np.zeros((5, 4)), "other": np.ones((5, 4))})
    assert [library.identify(np.full((3, 4), value)).label for value in (0, 1, 5)] == ["own", "other", None]


@pytest.mark.realdata
@pytest.mark.parametrize("name", ["ais_vessels.csv", "vehicle_silhouettes.csv"])
def test_real_batches_have_half_the_errors_of_the_nearest_median(real_data, name):
    names, rows, _, labels = read_table(real_data / "tables" / name, labelled=True)
    rng, labels, ours, theirs = np.random.default_rng(0), np.array(labels), 0, 0
    for _ in range(4):
        pools = {label: rng.permutation(rows[labels == label]) for label in np.unique(labels).tolist()}
        known = np.stack([pool[:20] for pool in pools.values()])
        library = Library.of(names, np.concatenate(known), np.repeat(list(pools), 20), labels[0])
        for label in 10 * list(pools):
            batch = rng.choice(pools[label][20:], 20, replace=False)
            apart = (np.median(known, 1) - np.median(batch, 0)) / np.concatenate(known).std(0)
            ours += next(iter(library.identify(batch).candidates)) != label
            theirs += list(pools)[np.linalg.norm(apart, axis=1).argmin()] != label
    assert ours <= theirs / 2


@pytest.fixture(scope="module")
def overlapping():
    return library_of({"own": cloud(0, [0]), "other": cloud(1, [(1.5, 1.5, 0, 0)])})


def sureness(answer):
    return max(answer.candidates.values())


def test_one_row_twenty_times_is_no_surer_than_that_row_once(overlapping):
    for row in cloud(2, [0], 10):
        assert sureness(overlapping.identify(cloud(3, [row], spread=0.005))) == pytest.approx(
            sureness(overlapping.identify(row[None])), abs=0.02
        )
    assert sureness(overlapping.identify(cloud(2, [0]))) > 0.95


def test_a_batch_whose_size_is_fixed_is_one_object_though_its_speed_varies(overlapping):
    rows = cloud(4, [0])
    rows[:, :2] = 0.7
    answer = overlapping.identify(rows)
    assert sureness(answer) < 0.8 and not answer.unknown


def test_a_blank_column_is_no_evidence(library):
    rows = cloud(5, CENTRES["far"])
    rows[:, :2] = np.nan
    without = Library.of(NAMES[2:], library.rows[:, 2:], library.labels, "own").identify(rows[:, 2:])
    answer = library.identify(rows)
    assert answer.candidates == pytest.approx(without.candidates)
    assert answer.label is None and not {"length", "width"} & {*answer.features}


def test_a_column_that_one_class_lacks_does_not_mark_that_class():
    classes = {"own": cloud(0, [0]), "other": cloud(1, [0])}
    classes["other"][:, 0] = np.nan
    rows = cloud(2, [0])
    rows[:, 0] = classes["own"][:, 0].mean()
    assert library_of(classes).identify(rows).label != "other"

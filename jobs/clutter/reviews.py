"""Teaching the classifier from the verdicts that people gave a station's passages."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wakeline.nodes.store import Filter, Store
from wakeline.nodes.tracker.classifier import Classifier
from wakeline.numerics.jit import Floats
from wakeline.pipeline.errors import InputError

FOLDS = 5
# The cost of each later look grows with the number of reviews.
MOST_REVIEWS = 2000


class Review(NamedTuple):
    """A passage that a person has judged."""

    time: float
    looks: Floats
    """(looks, features)"""
    vessel: bool


def reviews_in(folders: Iterable[Path]) -> list[Review]:
    """The latest `MOST_REVIEWS` in these result stores, oldest first."""
    features, reviews = len(Classifier.load().mean), []
    for folder in folders:
        with Store(folder) as store:
            for passage in store.passages(Filter(review="any")):
                looks = (store.arrays(passage["id"]) or {}).get("looks")
                verdict = passage["review"]["verdict"]
                if verdict != "noted" and looks is not None and looks.shape[1] == features:
                    reviews.append(Review(passage["time"], looks, verdict != "rejected"))
    if all(review.vessel for review in reviews):
        raise InputError(
            "there is nothing to learn: reject a false passage in the console first. "
            "It must have been heard by its propeller, and by a release after 0.2.0"
        )
    return sorted(reviews, key=lambda review: review.time)[-MOST_REVIEWS:]


def teach(reviews: Sequence[Review]) -> Classifier:
    """The classifier that ships, corrected by these reviews."""
    shipped = Classifier.load()
    if not reviews:
        return shipped
    vessel = np.repeat([review.vessel for review in reviews], [len(review.looks) for review in reviews])
    return shipped.taught(np.concatenate([review.looks for review in reviews]), vessel)


def scores(reviews: Sequence[Review]) -> Iterator[dict[str, Any]]:
    """How many of each verdict are judged so, before teaching and after.

    Each run of reviews in time is judged by a classifier that was taught only the others.
    """
    after = []
    for run in np.array_split(np.arange(len(reviews)), min(FOLDS, len(reviews))):
        taught = teach([*reviews[: run[0]], *reviews[run[-1] + 1 :]])
        after += [_passes(taught, reviews[at]) for at in run]
    vessel = np.array([review.vessel for review in reviews])
    before = [_passes(Classifier.load(), review) for review in reviews]
    for name, passed in ("shipped", before), ("taught, cross-validated", after):
        right = np.array(passed) == vessel
        counts = {"vessels": vessel, "vessels_kept": right & vessel, "rejected": ~vessel, "removed": right & ~vessel}
        yield {"type": "score", "model": name} | {key: int(chosen.sum()) for key, chosen in counts.items()}


def _passes(classifier: Classifier, review: Review) -> bool:
    return bool(classifier.log_odds(review.looks).max() > 0)

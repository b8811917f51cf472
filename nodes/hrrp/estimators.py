"""Range profiles behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from wakeline.nodes.hrrp.frames import FrameSet, frame_set
from wakeline.nodes.hrrp.model import ProfileModel
from wakeline.nodes.hrrp.profiles import ELM_GAIN, FLOORS, Form, Profiles, centred, log_levels, magnitudes
from wakeline.nodes.hrrp.scores import Method
from wakeline.numerics.calibration import softmax


class ProfileAligner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Takes gain and the place in the range gate out of raw profiles, for `DCDELM` or any other classifier.

    Args:
        form: `profile` for magnitudes or complex profiles, `db` for decibels, `stepped` for stepped-frequency returns.
        floor: What is added before the logarithm, in root mean squares. Speckled profiles want 0.3 to 1.5.

    Example:
        >>> import numpy as np
        >>> from sklearn.pipeline import make_pipeline
        >>> from wakeline.nodes.hrrp.elm import DCDELM
        >>> short, long = np.r_[np.ones(4), np.zeros(28)], np.r_[np.ones(12), np.zeros(20)]
        >>> machine = make_pipeline(ProfileAligner(), DCDELM()).fit([short, long], ["tug", "tanker"])
        >>> machine.predict([50 * np.roll(long, 9)]).tolist()
        ['tanker']
    """

    def __init__(self, form: Form = "profile", floor: float = FLOORS[0]) -> None:
        self.form, self.floor = form, floor

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Note the count of bins of `X` (frames, bins). Nothing is learned."""
        self.n_features_in_ = magnitudes(np.asarray(X), self.form).shape[1]
        return self

    def transform(self, X: ArrayLike) -> Profiles:
        """(frames, bins): log magnitudes around their mean, with each frame's centre of power in the middle."""
        profiles = magnitudes(np.asarray(X), self.form)
        result: Profiles = ELM_GAIN * log_levels(centred(profiles), self.floor, 0)
        return result


class ProfileClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The classifier of `wakeline hrrp`, on raw profiles (frames, bins). It needs the `radar` extra.

    Args:
        method: As in `wakeline hrrp train`.
        form: `profile` for magnitudes or complex profiles, `db` for decibels, `stepped` for stepped-frequency returns.
        random_state: The same seed gives the same model.

    Attributes:
        model_: The `ProfileModel`. Its `save(path)` writes a file for the commands and the `hrrp` node.

    Example:
        >>> import numpy as np
        >>> from wakeline.replay.scatterers import ship_track, ship_training
        >>> rng = np.random.default_rng(0)
        >>> frames = ship_training(rng, ["tanker", "tug"])
        >>> classifier = ProfileClassifier("kernel").fit(frames.profiles, frames.labels, tracks=frames.tracks)
        >>> classifier.predict(ship_track("tanker", "7", [0, 1], 20, rng).profiles).tolist()
        ['tanker', 'tanker']
        >>> classifier.unknown(rng.rayleigh(size=(1, 128))).tolist()
        [True]
    """

    def __init__(self, method: Method = "hybrid", form: Form = "profile", random_state: int = 0) -> None:
        self.method, self.form, self.random_state = method, form, random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, tracks: ArrayLike | None = None, aspects: ArrayLike | None = None
    ) -> Self:
        """Learn from `X` (frames, bins). The labels `y`, `tracks` and `aspects` in degrees are each (frames,)."""
        frames = self._frames(X, labels=y, tracks=tracks, aspects=aspects)
        self.model_ = ProfileModel.train(frames, self.method, seed=self.random_state)
        self.classes_, first = np.unique(y, return_index=True)
        # The model sorts labels as text, where 10 comes before 2.
        self._columns = [self.model_.labels.index(label) for label in frames.truth[first]]
        self.n_features_in_ = frames.profiles.shape[1]
        return self

    def predict_proba(self, X: ArrayLike, aspects: ArrayLike | None = None) -> NDArray[np.float64]:
        """(frames, classes) in the order of `classes_`, on the assumption that each frame is of one of them."""
        check_is_fitted(self)
        return softmax(self.model_.read(self._frames(X, aspects=aspects)).logits[:, self._columns])

    def predict(self, X: ArrayLike, aspects: ArrayLike | None = None) -> NDArray[Any]:
        """(frames,): the likeliest label, even of a frame that is `unknown`."""
        best = self.predict_proba(X, aspects).argmax(1)
        return np.asarray(self.classes_[best])

    def unknown(self, X: ArrayLike, aspects: ArrayLike | None = None) -> NDArray[np.bool_]:
        """(frames,): whether each is noise, or like no class that was learned."""
        check_is_fitted(self)
        return self.model_.read(self._frames(X, aspects=aspects)).familiarity < 0

    def _frames(self, X: ArrayLike, **columns: ArrayLike | None) -> FrameSet:
        given = {name: np.asarray(column) for name, column in columns.items() if column is not None}
        return frame_set({"profiles": np.asarray(X), **given}, self.form)

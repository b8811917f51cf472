"""The covariance between hydrophones, in a form that no click, call or hydrophone's gain can rule."""

import numpy as np

from wakeline.numerics.frames import Spectra
from wakeline.numerics.jit import Floats, kernel
from wakeline.numerics.lanes import LANES, greatest, load, root, spread, store, total


def covariances(spectra: Spectra, knee: float, *, keep: bool = False) -> tuple[Spectra, Floats]:
    """(frequencies, hydrophones, hydrophones) from (frequencies, hydrophones, times), and the sound that they are of.

    Each hydrophone is scaled to a mean power of 1. A moment whose power over all of them is above `knee` is then scaled
    down to it. The sound is (frequencies, hydrophones, real and imaginary, times and zeros to fill the lanes). Unless
    `keep`, it is that of the last frequency only.
    """
    frequencies, count, times = spectra.shape
    matrices = np.empty((frequencies, count, count), np.complex64)
    sound = np.zeros((frequencies if keep else 1, count, 2, times + -times % LANES), np.float32)
    _covariances(spectra.view(np.float32), np.float32(knee), matrices.view(np.float32), sound)
    return matrices, sound


@kernel
def _covariances(pairs: Floats, knee: np.float32, matrices: Floats, sounds: Floats) -> None:
    """Each complex number is a pair of floats."""
    count, times, width = pairs.shape[1], pairs.shape[2] // 2, sounds.shape[3]
    gains = np.empty(count, np.float32)
    for row in range(len(pairs)):
        sound = sounds[row % len(sounds)]
        for one in range(count):
            energy = np.float32(1e-30)
            for t in range(times):
                real, imaginary = pairs[row, one, 2 * t], pairs[row, one, 2 * t + 1]
                sound[one, 0, t], sound[one, 1, t] = real, imaginary
                energy += real * real + imaginary * imaginary
            gains[one] = np.sqrt(times / energy)
        for t in range(0, width, LANES):
            power = spread(0)
            for plane in range(2 * count):
                scaled = load(sound, plane * width + t) * gains[plane >> 1]
                power += scaled * scaled
            weight = 1 / root(greatest(power / (knee * count), 1))
            for plane in range(2 * count):
                store(sound, plane * width + t, load(sound, plane * width + t) * gains[plane >> 1] * weight)
        for one in range(count):
            for other in range(one + 1):
                along = across = spread(0)
                for t in range(0, width, LANES):
                    ar, ai = load(sound, 2 * one * width + t), load(sound, (2 * one + 1) * width + t)
                    br, bi = load(sound, 2 * other * width + t), load(sound, (2 * other + 1) * width + t)
                    along, across = along + (ar * br + ai * bi), across + (ai * br - ar * bi)
                real, imaginary = total(along) / np.float32(times), total(across) / np.float32(times)
                matrices[row, one, 2 * other], matrices[row, one, 2 * other + 1] = real, imaginary
                matrices[row, other, 2 * one], matrices[row, other, 2 * one + 1] = real, -imaginary

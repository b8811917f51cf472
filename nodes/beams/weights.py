"""A beam's weights: full gain toward one arrival, and nulls toward the others."""

from collections.abc import Sequence

import numpy as np

from wakeline.formats.arrays import Array, Values
from wakeline.nodes.beams.tracks import Arrival
from wakeline.numerics.frames import Spectra

# A deeper null than this, 30 dB, is spoilt by errors in the geometry, and only lets in more noise.
STRONGEST_SNR = 1000.0


def beam_weights(
    array: Array, hz: Values, bearing_deg: float, elevation_deg: float, others: Sequence[Arrival]
) -> Spectra:
    """(frequencies, hydrophones): w ∝ R⁻¹a, for R = I + Σ snr b bᴴ over the `others`' steering vectors b.

    This is the minimum variance beamformer, on a covariance that is built from the arrivals and leaves the wanted one
    out. So it cannot cancel that one, however loud it is. With no others it is delay-and-sum.
    """
    wanted = weights = array.steering(hz, bearing_deg, elevation_deg)
    if others:
        bearings_deg, elevations_deg, _, snr = np.array(others).T
        unwanted = array.steering(hz, bearings_deg, elevations_deg)
        # By Woodbury's identity the matrix to invert has a row for each arrival, and not for each hydrophone.
        inner = unwanted.conj() @ unwanted.transpose(0, 2, 1) + np.diag(1 / np.clip(snr, 1e-6, STRONGEST_SNR))
        shares = np.linalg.solve(inner, unwanted.conj() @ wanted[..., None])
        weights = wanted - (unwanted * shares).sum(1)
    # Scaled to pass noise unchanged, so that the beam's level does not jump as nulls come and go.
    return np.asarray(weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-6), np.complex64)

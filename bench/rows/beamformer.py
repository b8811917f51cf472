"""The baseline for an array: a plain delay-and-sum beamformer that feeds a textbook DEMON. It uses none of Wakeline.

Run with a recording and a sensors file, it prints the bearing, shaft rate and score of the two loudest directions in
each half minute. It is as lean as such a script gets: float32, frames that do not overlap, and delays of whole samples.
"""

import sys
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy import ndimage, signal

WINDOW_S, FRAME, BEAMS, SOUND_M_S = 30, 1024, 2, 1500
BAND_HZ, ENVELOPE_RATE_HZ = (1000, 10_000), 500
SHAFTS_HZ, HARMONICS = np.geomspace(0.7, 60, 2000), np.arange(1, 11)


def loudest_bearings(block: NDArray[Any], band: NDArray[np.bool_], steering: NDArray[Any]) -> NDArray[Any]:
    """The highest peaks of the beams' power, in whole degrees. `steering` is (bins in the band, 360, hydrophones)."""
    frames = block[: len(block) // FRAME * FRAME].T.reshape(block.shape[1], -1, FRAME) * np.hanning(FRAME).astype("f4")
    spectra = np.ascontiguousarray(np.fft.rfft(frames)[..., band].transpose(2, 0, 1))
    covariance = spectra @ spectra.conj().transpose(0, 2, 1)
    covariance /= np.trace(covariance, axis1=1, axis2=2)[:, None, None]
    power = ((steering.conj() @ covariance) * steering).real.sum((0, 2))
    peaks = np.flatnonzero((power >= np.roll(power, 1)) & (power >= np.roll(power, -1)))
    return peaks[np.argsort(-power[peaks])[:BEAMS]]


def shaft_rate(beam: NDArray[Any], rate_hz: int) -> tuple[float, float]:
    """The spacing whose harmonics stand highest in the spectrum of the beam's envelope, and their summed ln height."""
    sections = signal.butter(4, BAND_HZ, "bandpass", fs=rate_hz, output="sos").astype(np.float32)
    envelope = signal.resample_poly(np.square(signal.sosfilt(sections, beam)), 1, rate_hz // ENVELOPE_RATE_HZ)
    hz, power = signal.welch(envelope, ENVELOPE_RATE_HZ, nperseg=min(10 * ENVELOPE_RATE_HZ, len(envelope)))
    heights = np.log(power / ndimage.median_filter(power, 31))
    sums = np.interp(SHAFTS_HZ[:, None] * HARMONICS, hz, heights, right=0).sum(1)
    return float(SHAFTS_HZ[sums.argmax()]), float(sums.max())


def main(recording: str, sensors: str) -> None:
    places_m, angles = np.array(tomllib.loads(Path(sensors).read_text())["*"]["elements_m"]), np.radians(range(360))
    leads_s = np.column_stack([np.sin(angles), np.cos(angles)]) @ places_m[:, :2].T / SOUND_M_S
    rate_hz = soundfile.info(recording).samplerate
    hz = np.fft.rfftfreq(FRAME, 1 / rate_hz)
    band = (hz > BAND_HZ[0]) & (hz < BAND_HZ[1])
    steering = np.exp(2j * np.pi * np.multiply.outer(hz[band], leads_s)).astype(np.complex64)
    for block in soundfile.blocks(recording, WINDOW_S * rate_hz, dtype="float32"):
        for bearing_deg in loudest_bearings(block, band, steering):
            delays = np.rint(leads_s[bearing_deg] * rate_hz).astype(int)
            beam = np.sum([np.roll(sound, delay) for sound, delay in zip(block.T, delays, strict=True)], 0)
            print(bearing_deg, *shaft_rate(beam, rate_hz))


if __name__ == "__main__":
    main(*sys.argv[1:])

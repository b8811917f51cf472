"""A tone from ffmpeg, and the pitch of what a feed made of it."""

import numpy as np


def tone(ffmpeg, *words, rate_hz=16_000, seconds=6, hz=1000, **options):
    return ffmpeg("-f", "lavfi", "-i", f"sine={hz}:r={rate_hz}:d={seconds}", *words, **options)


def pitch_hz(audio):
    samples = np.concatenate([block.samples[:, 0] for block in audio])
    return np.abs(np.fft.rfft(samples)).argmax() * audio[0].rate_hz / len(samples)

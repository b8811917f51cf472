"""The tracker's settings, apart from its kernels so that checking a graph stays quick."""

from pydantic import Field, FilePath

from wakeline.pipeline.node import Settings

# Less sound than this holds too few turns of a merchant shaft to judge.
SHORTEST_S = 3.0
# The search looks back this far, for a vessel too faint to show sooner.
HISTORY_S = 120


class TrackerSettings(Settings):
    false_per_day: float = Field(default=0.2, ge=1e-6, le=100)
    """The false passages a day on each channel, of which the propeller cue may give half. Fewer costs some range."""
    hold_s: float = Field(default=90, ge=10, le=3600)
    """A passage ends once its vessel has not been heard for this long. A shorter fade is bridged."""
    stationary_s: float = Field(default=3600, gt=0)
    """A passage that lasts this long is marked stationary."""
    model: FilePath | None = None
    """A classifier from `wakeline clutter train`. By default the one that ships, which knows only simulation."""
    explain: bool = False
    """Also send each candidate that was rejected, with the reason."""
    spectra: bool = True
    """Send a waterfall row for each channel every five seconds, for the console."""
    features: bool = True
    """Send each passage's 33 features every ten seconds, for `identify`."""
    details: bool = True
    """Give open passages their spectra, and keep a second look for training. Only a store or a viewer needs these."""

"""The names of the 33 features of Dai et al. (2015)."""

FEATURE_HARMONICS = 15
FEATURE_NAMES = (
    *(f"amplitude_{order}" for order in range(1, FEATURE_HARMONICS + 1)),
    *(f"width_{order}" for order in range(1, FEATURE_HARMONICS + 1)),
    "shaft_variance",
    "amplitude_variance",
    "prominence_db",
)

"""The settings that each kind of node has gained since its checkpoints and recordings were of format 1."""

_SENSOR = (
    *("calibration", "full_scale_v", "gain_db", "depth_m", "range_sd_m", "bearing_sd_deg"),
    *("elements_m", "heading_deg", "sound_speed_m_s", "reference_channel"),
)
GAINED = {
    "tracker": ("explain",),
    "levels": ("sensors",),
    "clips": ("sensors",),
    "radar": ("position", "bin_m"),
    **dict.fromkeys(("audio", "feed", "loudness", "ais-match"), _SENSOR),
}

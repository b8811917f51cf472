"""Which tracks are of one object. The answer is a function of the set of tracks alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, product

from wakeline.nodes.fusion.geometry import APART, SLACK_S, same_name, same_source
from wakeline.nodes.fusion.sensor_tracks import SensorTrack

# One owner is clear of another where it fits for more than this many times as long.
CLEAR = 2
# No contact grows longer than this, so that each can be forgotten in the end.
LONGEST_S = 12 * 3600

Fit = Callable[[SensorTrack, SensorTrack], float]


@dataclass(eq=False)
class Group:
    """The tracks of one object, in order of their starts."""

    tracks: list[SensorTrack]
    could_be: list["Group"] = field(default_factory=list)
    """The groups that it may be one with."""
    unassigned: bool = False
    """Whether it is no object of its own, but a report that two objects could own."""

    @property
    def located(self) -> bool:
        return any(track.fixes for track in self.tracks)


def fitting_pairs(tracks: Iterable[SensorTrack], fit: Fit) -> Iterator[tuple[SensorTrack, SensorTrack]]:
    """The pairs that could be of one object, in a fixed order."""
    present: defaultdict[tuple[str, int | None], list[SensorTrack]] = defaultdict(list)
    for track in sorted(tracks, key=lambda track: track.key):
        if track.fixes or track.reach:
            own = track.sensor, track.passage.get("channel")
            for source, others in present.items():
                if source != own:
                    others[:] = [other for other in others if other.end + 2 * SLACK_S > track.start]
                    yield from ((other, track) for other in others if fit(other, track) > 0)
            present[own].append(track)


def associate(tracks: Iterable[SensorTrack], pairs: list[tuple[SensorTrack, SensorTrack]], fit: Fit) -> list[Group]:
    """Join tracks along those of the `pairs` that have no rival.

    The surest joins come first: position with position, then position with reach, then reach with reach.
    """
    owner = _with_continuations(tracks)
    doubts: list[tuple[SensorTrack, SensorTrack, SensorTrack]] = []
    for located in (2, 1, 0):
        doubted = {track for doubt in doubts for track in doubt}
        links: defaultdict[Group, dict[Group, float]] = defaultdict(dict)
        for a, b in pairs:
            g, h = owner[a], owner[b]
            if g is not h and g.located + h.located == located and (located or not {a, b} & doubted):
                links[g][h] = links[h][g] = max(links[g].get(h, 0), fit(a, b))
        doubts += _join(links, owner, fit)

    groups = list(dict.fromkeys(owner.values()))
    choices = [(owner[a], owner[b], owner[c]) for a, b, c in doubts if len({owner[a], owner[b], owner[c]}) == 3]
    torn = {g for g, _, _ in choices}
    for g, *owners in choices:
        for h in owners:
            if h not in g.could_be:
                g.could_be.append(h)
                h.could_be.append(g)
        one_report = len({(track.sensor, track.first_name) for track in g.tracks}) == 1
        if one_report and all(h not in torn or _vagueness(h) < _vagueness(g) for h in owners):
            g.unassigned = True
    return groups


def _with_continuations(tracks: Iterable[SensorTrack]) -> dict[SensorTrack, Group]:
    """Each track's group: one of its own, or that of the passage that it carries on."""
    owner: dict[SensorTrack, Group] = {}
    latest: dict[tuple[str, str], Group] = {}
    for track in sorted(tracks, key=lambda track: track.key):
        name = track.sensor, track.first_name
        carries_on = track.first_name != track.name and name in latest
        if not carries_on or track.end - latest[name].tracks[0].start > LONGEST_S:
            latest[name] = Group([])
        latest[name].tracks.append(track)
        owner[track] = latest[name]
    return owner


def _join(
    links: dict[Group, dict[Group, float]], owner: dict[SensorTrack, Group], fit: Fit
) -> list[tuple[SensorTrack, SensorTrack, SensorTrack]]:
    """Merge along the links that stand. Returns a track of each group that has two possible owners, and of those."""
    links = {g: {h: fit_s for h, fit_s in near.items() if not _apart(g, h, fit)} for g, near in links.items()}
    # Two that are linked are no rivals. Among the channels of an array, that is nearly every two.
    unlinked = ((g, b, c) for g in links for b, c in combinations(links[g], 2) if c not in links[b])
    rivals = [(g, b, c) for g, b, c in unlinked if _rivals(g, b, c, fit)]
    beaten = set()
    for g, b, c in rivals:
        weak, strong = sorted((b, c), key=links[g].__getitem__)
        if links[g][strong] > CLEAR * links[g][weak]:
            beaten |= {(g, weak), (weak, g)}
    rivals = [(g, b, c) for g, b, c in rivals if (g, b) not in beaten and (g, c) not in beaten]
    barred = beaten | {link for g, b, c in rivals for link in ((g, b), (b, g), (g, c), (c, g))}

    standing = [(g.tracks[0], h.tracks[0], links[g][h]) for g in links for h in links[g] if (g, h) not in barred]
    for one, other, _ in sorted(standing, key=lambda link: (-link[2], link[0].key, link[1].key)):
        if owner[one] is not owner[other] and not _apart(owner[one], owner[other], fit):
            tracks = sorted(owner[one].tracks + owner[other].tracks, key=lambda track: track.key)
            if max(track.end for track in tracks) - tracks[0].start <= LONGEST_S:
                owner.update(dict.fromkeys(tracks, Group(tracks)))
    return [(g.tracks[0], b.tracks[0], c.tracks[0]) for g, b, c in rivals]


def _apart(g: Group, h: Group, fit: Fit) -> bool:
    return any(fit(a, b) == APART for a, b in product(g.tracks, h.tracks))


def _rivals(g: Group, b: Group, c: Group, fit: Fit) -> bool:
    """Whether `g` can be one with `b` or with `c`, but not with both."""
    if _apart(b, c, fit):
        return True
    pairs = list(product(b.tracks, c.tracks))
    # Only a track with positions can vouch that two visits, one after the other, are of the same object.
    if g.located or any(same_name(*pair) for pair in pairs):
        return False
    return b.located or any(same_source(*pair) for pair in pairs)


def _vagueness(group: Group) -> tuple[float, str, int]:
    """Where two sensors or channels each saw two objects and cannot pair them, the less vague has the contacts."""
    return min(
        (0 if track.fixes or not track.reach else track.reach.radius_m, track.sensor, track.passage.get("channel", 0))
        for track in group.tracks
    )

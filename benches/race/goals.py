"""Goals: each turns a race into a figure, and says whether that figure is good enough."""

from collections.abc import Callable

from .model import MIB, Finding, Goal, Race, Run, fastest_peer


def _against(rival: str, judge: Callable[[Run, Run], Finding]) -> Goal:
    def goal(race: Race) -> Finding:
        theirs = race.rival(rival)
        return judge(race.ours, theirs) if theirs else Finding(f"no result from {rival}", None)

    return goal


def faster(times: float, floor: str | None = None) -> Goal:
    """So many times the fastest peer's speed, or else within 15% of the baseline that bounds them both."""

    def goal(race: Race) -> Finding:
        peer = fastest_peer(race.rivals)
        if not peer:
            return Finding("no peer finished", None)
        ratio = peer[1].seconds / race.ours.seconds
        text = f"**{ratio:.2f}x** {peer[0].name} (goal {times:g}x)"
        if floor and (bound := race.rival(floor)):
            share = race.ours.seconds / bound.seconds
            return Finding(f"{text} or {share:.2f} of {floor} (goal 1.15)", ratio >= times or share <= 1.15)
        return Finding(text, ratio >= times)

    return goal


def time_at_most(times: float, *baselines: str) -> Goal:
    """At most so many times as long as the slowest of these baselines."""

    def goal(race: Race) -> Finding:
        known = [(run.seconds, name) for name in baselines if (run := race.rival(name))]
        if len(known) < len(baselines):
            return Finding("a baseline failed", None)
        seconds, name = max(known)
        ratio = race.ours.seconds / seconds
        return Finding(f"{ratio:.2f} times as long as {name} (goal {times:g})", ratio <= times)

    return goal


def keeps_speed(baseline: str, share: float | None) -> Goal:
    def judge(ours: Run, theirs: Run) -> Finding:
        kept = theirs.seconds / ours.seconds
        text = f"{kept:.0%} of the speed of {baseline}"
        return Finding(f"{text} (goal {share:.0%})", kept >= share) if share else Finding(text, None)

    return _against(baseline, judge)


def scales_to_two(one_thread: str) -> Goal:
    """The serial share is what Amdahl's law makes of the two times, so it includes contention."""

    def judge(two: Run, one: Run) -> Finding:
        gain = one.seconds / two.seconds
        serial = min(max(2 / gain - 1, 0), 1)
        return Finding(f"{gain:.2f}x (goal 1.7x), serial share {serial:.0%}", gain >= 1.7)

    return _against(one_thread, judge)


def memory_within(mib: int) -> Goal:
    """Speaks up only when it is missed, as the peak has a column of its own."""
    return lambda race: (
        Finding(f"memory over {mib} MiB", False) if race.ours.memory > mib * MIB else Finding("", None)
    )


def disk_at_most(share: float, rival: str) -> Goal:
    def judge(ours: Run, theirs: Run) -> Finding:
        if theirs.disk < MIB:
            return Finding(f"{rival} did not spill", None)
        used = ours.disk / theirs.disk
        return Finding(f"{used:.0%} of {rival}'s disk (goal {share:.0%})", used <= share)

    return _against(rival, judge)


def spill_per_record(most: float) -> Goal:
    def goal(race: Race) -> Finding:
        each = race.ours.disk / race.ours.stats["counted"]
        return Finding(f"{each:.2f} bytes a record (goal {most:g})", each <= most)

    return goal


def spills(race: Race) -> Finding:
    """Speaks up when a job that is meant to spill did not."""
    return Finding("" if race.ours.disk else "no spill was seen", None)


def no_disk(race: Race) -> Finding:
    return Finding(
        f"{race.ours.disk} bytes of disk in {race.ours.stats['passes']} passes", not race.ours.disk
    )


def reads_at_most(share: float, whole: str) -> Goal:
    """Reads no more than this share of what the baseline reads, start-up included."""

    def judge(ours: Run, theirs: Run) -> Finding:
        read = ours.read / theirs.read
        return Finding(f"reads {read:.2%} of {theirs.read / MIB:.0f} MiB (goal {share:.0%})", read < share)

    return _against(whole, judge)

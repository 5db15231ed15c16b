"""Concludes a search. A family whose final fit fails, or breaks a limit, drops out, and the rest move up."""

from dataclasses import replace

from harness.fitting.results import Trial
from harness.question.constraints import Footprint
from harness.stats.importance import Importance
from harness.stats.ranking import Ranking, Standing
from harness.store import models
from harness.store.conclusion import Conclusion
from harness.store.folder import Folder
from harness.store.manifest import Manifest
from harness.store.verdicts import allowed_trials, rank_allowed, rank_unconstrained
from harness.train.diagnosing import diagnose
from harness.train.final_fits import FinalFitter
from harness.train.shuffled import score_shuffled


def conclude(
    fitter: FinalFitter,
    successes: dict[str, list[Trial]],
    unblended: set[str],
    searched: bool,
    shuffled_seconds: float,
) -> Conclusion:
    """Return the final ranking, with its diagnosis. `searched` says whether this command added a trial."""
    stored, conclusion = fitter.stored, Conclusion()
    earlier = stored.earlier or Conclusion()
    trials = {trial.key: trial for family in successes.values() for trial in family}
    while True:
        usable = {
            name: [trials[each.key] for each in family]
            for name, family in successes.items()
            if name not in conclusion.failures
        }
        is_unchanged = not searched and _is_of(earlier.ranking, usable)
        conclusion.ranking = (
            earlier.ranking if is_unchanged else rank_allowed(usable, stored.rows, stored.manifest, unblended)
        )
        failures = len(conclusion.failures)
        standings = conclusion.ranking.standings if conclusion.ranking else []
        wanted = {key: trials[key] for standing in standings for key in standing.members}
        if conclusion.ranking and shuffled_seconds:
            if is_unchanged:
                conclusion.shuffled = earlier.shuffled
            elif not conclusion.shuffled or conclusion.shuffled.model not in {
                each.name for each in standings
            }:
                conclusion.shuffled = score_shuffled(fitter, conclusion.ranking, trials, shuffled_seconds)
        if standings:
            conclusion.importance = _still_holding(earlier.importance, standings[0], fitter.is_timed)
            fitter.fit(conclusion, standings[0], wanted)
        measured = _past_a_limit(fitter.folder, stored.manifest, standings, wanted)
        if measured:
            trials, searched = trials | measured, True
        elif len(conclusion.failures) == failures:
            break
    models.drop_models_except(fitter.folder, stored.manifest, set(wanted))
    if is_unchanged:
        conclusion.curve, conclusion.unconstrained = earlier.curve, earlier.unconstrained
    else:
        conclusion.unconstrained = rank_unconstrained(
            usable, stored.rows, stored.manifest, conclusion.ranking
        )
    if standings:
        diagnose(conclusion, stored, fitter.folder, wanted)
    return conclusion


def _is_of(ranking: Ranking | None, usable: dict[str, list[Trial]]) -> bool:
    """Whether it ranks these trials. It is then kept, so that an upgrade changes no submission or score."""
    if not ranking:
        return False
    names = {name for name, allowed in allowed_trials(usable).items() if allowed}
    keys = {trial.key for name in names for trial in usable[name]}
    has_same_rows = {each.name for each in ranking.standings} - {"ensemble"} == names
    return has_same_rows and all(each.members.keys() <= keys for each in ranking.standings)


def _still_holding(earlier: Importance | None, first: Standing, is_timed: bool) -> Importance | None:
    """Return it if it describes this row, unless a budget that no longer applies may have cut it short."""
    holds = earlier and earlier.of == first.members and (is_timed or not earlier.is_timed)
    return earlier if holds else None


def _past_a_limit(
    folder: Folder, manifest: Manifest, standings: list[Standing], trials: dict[str, Trial]
) -> dict[str, Trial]:
    """Return the members of the rows whose final models are too large or slow, as they were measured."""
    found: dict[str, Trial] = {}
    for standing in (each for each in standings if manifest.room and each.name != "baseline"):
        fits = {key: models.load_final_fit(folder, manifest, key) for key in standing.members}
        sizes = {key: Footprint(*each.footprint) for key, each in fits.items() if each and each.footprint}
        if not Footprint(0, 0).plus(*sizes.values()).fits_in(manifest.room):
            found |= {
                key: replace(trials[key], footprint=size, is_allowed=size.fits_in(manifest.room))
                for key, size in sizes.items()
                if size != trials[key].footprint
            }
    return found

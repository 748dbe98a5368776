"""Each module makes one section from a chapter, or None if there is nothing to show."""

from learner.jobs.report.sections.adaptation import adaptation
from learner.jobs.report.sections.latents import latents
from learner.jobs.report.sections.league import league
from learner.jobs.report.sections.learning import learning
from learner.jobs.report.sections.opponents import opponents
from learner.jobs.report.sections.overview import other_tests, overview, settings
from learner.jobs.report.sections.recovery import recovery
from learner.jobs.report.sections.timing import timing

SECTIONS = (
    overview,
    learning,
    adaptation,
    opponents,
    recovery,
    latents,
    league,
    timing,
    other_tests,
    settings,
)

"""The study's one answer over all its primary tests, then the exploratory findings, with their people."""

from collections.abc import Callable

import pandas as pd

from tsbids.reports.charts import grid, grid_height
from tsbids.reports.group.findings import TITLES, Words, evidence, results_table
from tsbids.reports.group.individuals import Individuals, draw_points, small_pictures
from tsbids.reports.page import Cell, Fold, Heading, Headline, Section, Table
from tsbids.reports.style import short
from tsbids.reports.wording import capitalised, fixed, number
from tsbids.stats.analysis import NEAREST
from tsbids.stats.measures import KEYS
from tsbids.stats.study_wide import MEDIUM_EFFECT
from tsbids.wording import counted, listing, p_statement

_MOST_PANELS = 9


def add_findings(words: Words, section: Section, ranked: pd.DataFrame) -> None:
    """`ranked` holds the tests, strongest first, without those of single sparsities."""
    summary = words.results.table("study_wide")
    section.add(Heading("The study-wide answer"))
    _answer(words, section, ranked[ranked.primary], summary)
    section.add(Fold("What the study could find", [_summary_table(summary)]), Heading("Findings"))
    _exploratory(words, section, ranked)
    individuals, found = Individuals(words.results), ranked[ranked.significant]
    shown = found.drop_duplicates(KEYS).head(_MOST_PANELS) if len(found) else ranked.head(NEAREST)
    _draw_people(words, section, individuals, shown)
    if len(found):
        contrasts = map(words.contrasts.__getitem__, found.contrast)
        plots = small_pictures(
            found, map(individuals.points, contrasts, individuals.values(found), strict=True)
        )
        section.add(results_table(words, "Study-wide and exploratory findings", found, plots))


def _answer(words: Words, section: Section, primary: pd.DataFrame, summary: pd.DataFrame) -> None:
    found, tests = primary[primary.study_wide], counted(len(primary), "primary test")
    if len(found):
        text = f"Of {tests}, {len(found):,} survived correction for all of them together"
        if len(words.contrasts) > 1:
            counts = found.contrast.value_counts().reindex(list(words.contrasts), fill_value=0)
            each = [f"{count or 'none'} for {name}" for name, count in counts.items()]
            text += f" ({listing(each)})"
        text += f". {'The strongest' if len(found) > 1 else 'This'} was {words.finding(found.iloc[0])}."
    else:
        nearest = p_statement(primary.study_wide_p.min(), "study-wide p")
        text = f"None of {tests} survived correction for all of them together (smallest {nearest})."
    sensitivity = _sensitivity(summary)
    status = counted(len(found), "finding") if len(found) else "No finding"
    shown = text if len(found) else f"{text} {sensitivity}".strip()
    section.headlines.append(
        Headline("Study-wide", shown, section.here, status, "good" if len(found) else "neutral")
    )
    section.add(f"{text} {sensitivity}".strip())
    section.state(text, sensitivity)


def _sensitivity(summary: pd.DataFrame) -> str:
    known = summary.dropna(subset="people_needed")
    if known.empty:
        return ""
    effects = known.smallest_effect.dropna()
    reach = "was too small to find any effect"
    if len(effects):
        reach = f"could find an effect of d = {_span(effects, lambda each: fixed(each, 1))}"
    some = " in some of its tests" if 0 < len(effects) < len(known) else ""
    needed = _span(known.people_needed, lambda each: number(float(f"{each:.2g}"), 2))
    return (
        f"After that correction, the study {reach} four times in five{some}; an effect of d = "
        f"{MEDIUM_EFFECT} would need about {needed} people."
    )


def _span(values: pd.Series, written: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys(map(written, (values.min(), values.max()))))


def _summary_table(summary: pd.DataFrame) -> Table:
    header: list[str | Cell] = [
        *("Contrast", "Measures", "People", "Primary tests", "Study-wide findings"),
        Cell("Smallest d found 4 times in 5", detail="smallest_effect"),
        Cell(f"People needed for d = {MEDIUM_EFFECT}", detail="people_needed"),
    ]
    rows = [
        [
            *(row.contrast, row.measures, f"{row.n:,}", f"{row.tests:,}", f"{row.findings:,}"),
            *(fixed(row.smallest_effect), number(row.people_needed, 1)),
        ]
        for row in summary.itertuples()
    ]
    return Table("", header, rows, "", "group/study_wide.tsv", (0, 1))


def _exploratory(words: Words, section: Section, ranked: pd.DataFrame) -> None:
    others = ranked[ranked.significant & ~ranked.study_wide]
    further = "further " * bool(ranked.study_wide.any())
    families = counted(ranked.groupby(["contrast", "family"]).ngroups, "family", "families")
    passed = counted(len(others), f"{further}test") if len(others) else f"no {further}test"
    text = (
        f"With each of {families} of tests corrected apart, {passed} passed a false discovery rate of "
        f"{words.results.settings.stats.alpha:g}."
    )
    if len(others):
        text += " Chance often gives such results, so they are exploratory."
    section.summarise("Exploratory", text)
    section.state(text)


def _draw_people(words: Words, section: Section, individuals: Individuals, tests: pd.DataFrame) -> None:
    found = tests.significant.any()
    title = "The people behind the strongest " + ("findings" if found else "tests, none of them significant")
    caption = (
        "Each point is a person, before any adjustment; lines are medians or trends. These were picked from "
        "many tests, so they look stronger than they would in a new sample."
    )
    with words.results.figure(
        section, "individuals", 0.2 + grid_height(len(tests), 2.2), title, caption
    ) as figure:
        panels = grid(figure, len(tests))
        for axes, test, values in zip(panels, tests.itertuples(), individuals.values(tests), strict=True):
            points = individuals.points(words.contrasts[test.contrast], values)
            draw_points(axes, points)
            outcome = evidence(test) if test.significant else "not significant"
            measure = f"change in {TITLES[test.metric]}" if points.is_change else TITLES[test.metric]
            axes.set(
                title=f"{words.short_place(test)}\n{outcome}",
                ylabel=f"{short(capitalised(measure), 30)}\n{words.short_network(test)}",
            )
            if len(words.contrasts) > 1:
                axes.set_xlabel(short(test.contrast, 30))
        if not points.strips and len(points.groups) > 1:
            figure.legend(
                *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(points.groups)
            )

"""The report's text and layout. It has no script, and loads nothing."""

import html
import os
from collections.abc import Iterator
from importlib import resources

import numpy as np

from nbstream.atomic import replacing
from nbstream.counting.scorecard import Scorecard
from nbstream.io.metrics import figures, order_figures, order_notes
from nbstream.io.report import charts
from nbstream.models.overview import MOST_CLASSES, Overview, html_table, ranking_table


def _section(title: str, note: str, content: str, style: str = "") -> str:
    return f'<section class="{style}"><h2>{title}</h2><p>{note}</p><div>{content}</div></section>'


def _headlines(overview: Overview) -> Iterator[tuple[str, str]]:
    yield f"{overview.records:,}", "records learnt"
    yield f"{overview.ranking['active'].sum():,} of {len(overview.ranking):,}", "features active"
    found = figures(overview.card, overview.classes) if overview.card else {}
    for key, style in (
        ("error", ".2%"),
        ("balanced_accuracy", ".1%"),
        ("auc", ".3f"),
        ("log_loss", ".3f"),
    ):
        if found.get(key) is not None:
            yield (
                format(found[key], style),
                {"auc": "AUC", "log_loss": "log-loss"}.get(key, key.replace("_", " ")),
            )


def _confusion(card: Scorecard, overview: Overview) -> str:
    shown = np.sort(np.argsort(-card.confusion.sum(1), kind="stable")[:MOST_CLASSES])
    names = [overview.classes[place] for place in shown]
    rows = (
        [
            name,
            *(f"{count:,}" for count in card.confusion[place, shown]),
            f"{card.confusion[place, place] / max(1, card.confusion[place].sum()):.1%}",
        ]
        for name, place in zip(names, shown, strict=True)
    )
    return html_table(["", *names, "Recall"], rows)


def _sections(overview: Overview) -> Iterator[str]:
    card, cuts = overview.card, overview.cuts
    card = card if card and card.totals["scored"][0] else None
    if card and overview.is_a_stream:
        note = "Each record was predicted before it was learnt. The thin lines need no model."
        yield _section("Error over time", note, charts.error_over_time(card))
    if cuts and len(cuts.curve):
        note = "Features by how strongly they go with the class. Those before the cut are active."
        yield _section("The ranking and its cuts", note, charts.sorted_scores(cuts))
        note = "Each cut, judged on records that the ranking never saw. The chosen one is red."
        if overview.is_a_stream:
            note += " A cut must be clearly better to replace the line of statistical significance."
        yield _section("Candidate subsets", note, charts.candidates(cuts))
    if card:
        note = "On the dotted line, a stated probability can be taken at its word."
        yield _section("Calibration", note, charts.calibration(card))
    if overview.activity and overview.activity.features:
        note = (
            "Blue while active. Today's best features come first, and then some that came and went."
        )
        yield _section("Which features were active when", note, charts.activity(overview.activity))
    yield _section(
        "Best features",
        "z makes χ² comparable between features with few and many values.",
        ranking_table(overview.ranking, 15),
    )
    if card:
        note = "Rows are the true classes, and columns the answers."
        note += f" These are the {MOST_CLASSES} commonest." * (len(overview.classes) > MOST_CLASSES)
        yield _section("Confusion matrix", note, _confusion(card, overview), "wide")
    tables = (
        html_table(
            [label, "Share", "Records"],
            ((v.words, f"{v.share:.0%}", f"{v.records:,.0f}") for v in values),
        )
        for label, values in overview.strongest.items()
    )
    note = "Share is how many of the records with that value belong to the class."
    yield _section("Strongest values for each class", note, "".join(tables), "wide tables")


def report_page(overview: Overview, subject: object) -> bytes:
    """The whole page, in UTF-8. `subject` is what its title calls the data or the model."""
    title = html.escape(f"{overview.title}: {subject}")
    headlines = "".join(f"<li><b>{value}</b>{name}</li>" for value, name in _headlines(overview))
    order = order_figures(overview.card, overview.estimate) if overview.is_a_stream else None
    notes = (
        "".join(f"<p><b>{name}:</b> {note}.</p>" for name, note in order_notes(order))
        if order
        else ""
    )
    style = resources.files(__package__).joinpath("style.css").read_text()
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style>
<h1>{title}</h1><ul>{headlines}</ul>{notes}<main>{"".join(_sections(overview))}</main></html>"""
    return page.encode(errors="replace")


def write_report(overview: Overview, subject: object, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        file.write(report_page(overview, subject))

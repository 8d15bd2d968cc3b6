"""Showing how a model did."""

from typing import Any

from nbstream.cli.terminal import show_table
from nbstream.io.metrics import order_notes

_MOST_CLASSES = 20


def _shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def figure_rows(figures: dict[str, Any]) -> list[tuple[str, str]]:
    if not figures["scored"]:
        return []
    return [
        ("Error", f"{figures['error']:.2%}, each row predicted before it was learnt"),
        *(order_notes(figures) if "flattered_by_order" in figures else ()),
        ("Balanced accuracy", _shown(figures["balanced_accuracy"], ".2%")),
        ("AUC", _shown(figures["auc"], ".4f")),
        ("Log-loss", f"{figures['log_loss']:.4f}"),
    ]


def show_classes(figures: dict[str, Any]) -> None:
    if not figures["scored"]:
        return
    commonest = sorted(figures["per_class"], key=lambda own: -own["rows"])[:_MOST_CLASSES]
    rows = [
        (
            own["label"],
            f"{own['rows']:,}",
            _shown(own["precision"], ".1%"),
            _shown(own["recall"], ".1%"),
        )
        for own in commonest
    ]
    print()
    show_table(rows, ["Class", "Rows", "Precision", "Recall"])


def show_ranking(ranking: Any, top: int) -> None:
    rows = ranking[["feature", "chi2", "df", "z", "active"]].head(top).itertuples(index=False)
    print()
    show_table(
        (
            (name, f"{chi2:,.1f}", df, f"{z:.1f}", "yes" if active else "no")
            for name, chi2, df, z, active in rows
        ),
        ["Feature", "χ²", "df", "z", "Active"],
    )

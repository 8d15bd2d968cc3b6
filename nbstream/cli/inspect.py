"""`nbstream inspect`."""

import json
from pathlib import Path

from nbstream.cli.checks import require_writable
from nbstream.cli.summary import show_ranking
from nbstream.cli.terminal import announce_compiling, listed, show_table
from nbstream.io.metrics import order_figures, order_notes
from nbstream.models.loading import load
from nbstream.models.reporting import overview_of
from nbstream.selection.selector import Swap

_SWAPS_SHOWN = 5


def _swap_row(swap: Swap) -> tuple[str, ...]:
    changes = [
        f"{count:,}: {', '.join(map(str, names[:3]))}{', …' * (count > 3)}" if count else ""
        for names, count in ((swap.added, swap.added_count), (swap.removed, swap.removed_count))
    ]
    verdict = f"{swap.log_loss[swap.cut]:.3f} on {swap.judged_on}"
    return f"{swap.record:,}", swap.reason, *changes, verdict


def inspect_model(path: Path, report: Path | None, top: int, as_json: bool) -> None:
    require_writable([report], [path])
    announce_compiling()
    model = load(path)
    if report:
        from nbstream.io.report.page import write_report

        write_report(overview_of(model), path.name, report)
    ranking, expected = model.ranking(), order_figures(None, model.estimate())
    if as_json:
        summary = {
            "records": model.records,
            "classes": model.classes,
            "options": model._get_params(),
            "label": model.label_column,
            "columns": {str(name): role for name, role in model.column_roles.items()},
            "selected": ranking["feature"][ranking["active"]].tolist(),
            "ranking": ranking.head(top).to_dict("records"),
            "estimated_error": expected["estimated_error"],
            "estimated_log_loss": expected["estimated_log_loss"],
            "swaps": [swap._asdict() for swap in model.swaps],
        }
        print(json.dumps(summary, default=str))
        return
    show_table(
        [
            ("Records", f"{model.records:,}"),
            ("Classes", listed(model.classes)),
            ("Active", f"{ranking['active'].sum():,} of {len(ranking):,} features"),
            *order_notes(expected),
        ]
    )
    show_ranking(ranking, top)
    if model.swaps:
        print()
        headers = ["Swap at", "Why", "Added", "Removed", "Held-out log-loss"]
        show_table(map(_swap_row, model.swaps[-_SWAPS_SHOWN:]), headers)

"""Filling the report's template from result.json."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedsilo_cli.report import tables


def render_report(result: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("fedsilo_cli.report"), autoescape=True, undefined=StrictUndefined
    )
    runs = tables.scored_runs(result["scores"])
    return environment.get_template("report.html").render(result=result, runs=runs, tables=tables)

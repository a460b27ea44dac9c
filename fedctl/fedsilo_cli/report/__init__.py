"""A run's result as one self-contained HTML page."""

from fedsilo_cli.report.page import render_report

__all__ = ["render_report"]

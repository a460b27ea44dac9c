"""The BreakHis paper's recipe: its accuracy over seeds, against pooled and lone training.

Usage: python benchmarks/recipe.py BREAKHIS_FOLDER [--seeds N]
"""

from experiments import Experiment, parser, percent, print_row

RUNS = ("centralized", "federated", "independent")

arguments = parser(__doc__, "recipe", seeds=20).parse_args()
results = Experiment("breakhis.yaml").but("--silos", 11, "--compare").results(arguments)
accuracies = {run: [result["scores"][run]["accuracy"] for result in results] for run in RUNS}
print_row("Centralised", "Federated", "Independent", is_header=True)
print_row(*map(percent, accuracies.values()))
print_row(*(f"{percent([min(each)])} to {percent([max(each)])}" for each in accuracies.values()))

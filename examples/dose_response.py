"""Two drugs' dose-response curves in one fit: each EC50 with its interval, their ratio, and the figure."""

import numpy as np

import lossmap
from lossmap.plots import save_plot

drug = np.repeat(["reference", "candidate"], 30)
dose = np.tile(np.geomspace(0.1, 10_000, 10).repeat(3), 2)
expected = 4 + 92 / (1 + (np.where(drug == "reference", 120, 9) / dose) ** 1.1)
sem = 1.5 + 0.03 * expected
wells = {
    "drug": drug,
    "dose (nM)": dose,
    "response": np.random.default_rng(3).normal(expected, sem),
    "sem": sem,
}

# Each drug has its own EC50. The plateaus and the slope are shared.
land = lossmap.compute(
    wells,
    "response ~ bottom + (top - bottom)/(1 + (ec50[drug]/`dose (nM)`)^hill)",
    loss="chi2",
    sigma="sem",
    bounds={"ec50": (0, None), "hill": (0, None)},
    derived={"potency": "ec50[reference]/ec50[candidate]"},
    intervals=0.95,
    descent=[],
)
print(land)
low, high = land.optimum.intervals["ec50[candidate]"]
print(
    f"\nThe candidate's EC50 is {land.best_params['ec50[candidate]']:.1f} nM (95%: {low:.1f} to {high:.1f})."
)

save_plot(land, "dose_response.png", "fit", title="Dose and response")

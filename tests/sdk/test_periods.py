"""Finding a period in unevenly spaced rows with error bars, at Julian dates."""

import numpy as np
import pytest

import lossmap

SINE = "m + a*sin(2*pi*t/P + phi)"


def observed(rows, period, strength, days=1000, harmonic=0.0, seed=0):
    """On the nights of three seasons. `strength` is the amplitude over its standard error."""
    random = np.random.default_rng(seed)
    nights = np.flatnonzero(np.arange(days) % 365 < 220)
    t = np.sort(random.choice(nights, rows, replace=rows > len(nights)) + random.uniform(-0.15, 0.15, rows))
    dy, angle = 0.02 * np.exp(random.normal(0, 0.7, rows)), 2 * np.pi * t / period
    wave = strength * np.sqrt(2 / np.sum(dy**-2)) * (np.sin(angle + 1) + harmonic * np.sin(2 * angle))
    return {"t": t + 2_458_000.6, "y": random.normal(14 + wave, dy), "dy": dy}


def fit(data, model=SINE, **fields):
    return lossmap.compute(data, model, sigma="dy", loss="chi2", descent=[], **fields)


def chi2_at(data, period, harmonics=1):
    angles = np.outer(2 * np.pi * (data["t"] - data["t"][0]) / period, np.arange(1, harmonics + 1))
    design = np.column_stack([np.ones(len(angles)), np.sin(angles), np.cos(angles)]) / data["dy"][:, None]
    return np.linalg.lstsq(design, data["y"] / data["dy"])[1][0]


def test_a_wave_too_faint_for_a_sample_is_found_and_is_the_only_axis():
    data = observed(30_000, period=0.0713, strength=11, days=400)
    land = fit(data)
    assert list(land.axes) == ["P"] and land.notes == []
    assert land.optimum.params["P"] == pytest.approx(0.0713, abs=4 * land.optimum.stderr["P"])
    assert land.optimum.loss == pytest.approx(chi2_at(data, land.optimum.params["P"]), abs=1e-3)


def test_the_range_of_a_fast_wave_is_its_confidence_region():
    data = observed(2000, period=0.0213, strength=300, days=200)
    data["t"] += 1e8  # So that the phase's rounding counts as it does among a million rows.
    land = fit(data, grid={"P": {"num": 5}}, profile="rest")
    assert np.ptp(land.axes["P"]) == pytest.approx(7.2 * land.optimum.stderr["P"], rel=0.2)


def test_one_row_a_night_shows_a_period_of_under_a_day():
    land = fit(observed(200, period=0.5731, strength=30), grid={"P": {"num": 5}}, profile="rest")
    assert land.optimum.params["P"] == pytest.approx(0.5731, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_uneven_rows_are_not_fitted_by_a_fast_wave(seed):
    random = np.random.default_rng(seed)
    t = np.arange(7) + random.uniform(-0.3, 0.3, 7)
    data = {"t": t, "y": random.normal(np.sin(2 * np.pi * t / 6), 0.2), "dy": np.full(7, 0.2)}
    assert fit(data, grid={"P": {"num": 3}}, profile="rest").optimum.params["P"] == pytest.approx(6, rel=0.3)


def test_a_phase_near_half_a_turn_is_no_runaway():
    random = np.random.default_rng(1)
    t = 2_459_000 + random.choice(900, 300, replace=False) + random.uniform(0.6, 0.9, 300)
    data = {"t": t, "y": random.normal(14 + 0.2 * np.sin(2 * np.pi * t / 0.5731), 0.05), "dy": [0.05] * 300}
    assert fit(data, grid={"P": {"num": 3}}, profile="rest").notes == []


def test_a_second_harmonic_that_outshines_the_first():
    data = observed(4000, period=3.217, strength=7, harmonic=2)
    model = f"{SINE} + b*sin(4*pi*t/P + psi)"
    land = fit(data, model, grid={"P": {"num": 5}}, profile="rest", bounds={"P": (1, 10)})
    assert land.optimum.loss <= chi2_at(data, 3.217, harmonics=2)
    assert land.optimum.params["P"] == pytest.approx(3.217, rel=1e-3)


def test_the_best_wave_in_noise_is_called_a_false_alarm():
    land = fit(observed(300, period=1, strength=0), grid={"P": {"num": 5}}, profile="rest")
    assert "false_alarm" in [note.code for note in land.notes]
